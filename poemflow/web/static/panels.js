import { fill, find, make, picture, tag, whole } from "./dom.js";

export function drawPanels(status, alarms) {
  const { counters, drift } = status;
  const totals = {
    Images: whole(status.images),
    Explained: whole(status.explained),
    Rejected: whole(status.rejected),
    Workers: whole(status.workers.length),
    Bundle: drift.bundle ?? "–",
  };
  fill(find("#totals"), Object.entries(totals), (rows) =>
    rows.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
  fill(find("#troubles"), status.troubles, (troubles) => troubles.map((text) => make("li", {}, text)));

  const judged = drift.sources.length > 0;
  const more = drift.current.length - alarms.length;
  fill(find("#drift"), [alarms, more, judged, drift.alarms], () => {
    if (!alarms.length) return [calm(judged, drift.alarms)];
    return [...alarms.map(banner), ...(more > 0 ? [make("p", {}, `And ${more} more, marked under Sources.`)] : [])];
  });
  document.title = drift.active ? "Drift · poemflow" : "poemflow";

  fill(find("#sources"), [drift.sources, drift.current], () =>
    drift.sources.map((source) => row(source.name ?? "(no source)", whole(source.images + source.repeats), verdict(source, drift.current))));

  const each = (counts, words) => Object.entries(counts).map(([name, count]) => [`${words}: ${name}`, count]);
  const rare = [["Lost to retention", counters.expired], ["Corrupt entries", counters.corrupt_entries]];
  const counted = [
    ["Hits on fitted entries", counters.fitted_hits],
    ["Hits on learned entries", counters.learned_hits],
    ...each(counters.misses_by_reason, "Missed"),
    ...each(counters.rejected_by_code, "Rejected"),
    ["Second opinion disagrees", counters.disagreements],
    ["Entries in the base", status.base_entries],
    ["Of them learned", status.learned_entries],
    ...rare.filter(([, count]) => count),
  ];
  fill(find("#counters"), counted, (rows) => rows.map(([name, count]) => row(name, whole(count))));
}

const row = (name, ...cells) => make("tr", {}, make("th", {}, name), ...cells.map((cell) => make("td", {}, cell)));
const isStuck = (event) => event.signals[0] === "stuck";

function verdict(source, alarms) {
  const own = alarms.filter((event) => event.source === source.name);
  if (own.length && source.name !== null) return tag(own.some(isStuck) ? "stuck" : "drift", "bad");
  return source.baseline_images ? tag("own baseline") : "";
}

function calm(judged, earlier) {
  const past = earlier ? ` ${earlier === 1 ? "One earlier alarm has" : `${earlier} earlier alarms have`} ended.` : "";
  const words = judged ? `No change from the reference has been found.${past}` : "Waiting for images.";
  return make("article", { class: "calm" }, make("h2", {}, "No drift"), make("p", {}, words));
}

function banner({ started, pictures }) {
  const title = `${isStuck(started) ? "Stuck" : "Drift"}: ${started.source ?? "the whole stream"}`;
  const signals = isStuck(started) ? [] : started.signals.map((name) => tag(name.replace("_", " "), "bad"));
  return make("article", {},
    make("div", { class: "words" }, make("h2", {}, title, " ", ...signals), make("p", {}, started.message)),
    make("div", { class: "examples" }, ...Object.entries(pictures).map(([id, png]) => picture(png, id))));
}
