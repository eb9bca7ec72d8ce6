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

async function refresh() {
  if (!document.hidden) {
    const outcomes = await Promise.allSettled([refreshOverview(), refreshFeed()]);
    const failure = outcomes.find((outcome) => outcome.status === "rejected")?.reason;
    find("#connection").textContent = failure ? `Not live: ${failure.message}` : "Live";
    find("#connection").classList.toggle("up", !failure);
  }
  setTimeout(refresh, 1000);
}

refresh();
