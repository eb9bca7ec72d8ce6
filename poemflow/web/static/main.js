import { drawTiles, latestTime } from "./charts.js";
import { find, request } from "./dom.js";
import { offerFilters, refreshFeed } from "./feed.js";
import { drawPanels } from "./panels.js";

async function refreshOverview() {
  const overview = await (await request(`dashboard/overview?after=${latestTime()}`)).json();
  drawTiles(overview.status, overview.points);
  drawPanels(overview.status, overview.alarms);
  offerFilters(overview.classes, overview.status.drift.sources);
}

const failures = new Map();

/** Each part has a loop of its own, so that a feed that hangs cannot hide the troubles. */
async function repeat(refresh) {
  if (!document.hidden) {
    await refresh().then(() => failures.delete(refresh), (error) => failures.set(refresh, error));
    const [failure] = failures.values();
    find("#connection").textContent = failure ? `Not live: ${failure.message}` : "Live";
    find("#connection").classList.toggle("up", !failure);
  }
  setTimeout(repeat, 1000, refresh);
}

repeat(refreshOverview);
repeat(refreshFeed);
