import { fill, find, make, percent, picture, request, tag } from "./dom.js";
import { view } from "./viewer.js";

const CARDS = 24;
const [feed, filters, pause] = [find("#feed"), find("#filters"), find("#pause")];
let cursor = 0;
let paused = false;
let latestRequest = 0;

filters.onsubmit = (event) => event.preventDefault();
filters.oninput = () => {
  cursor = 0;
  feed.replaceChildren();
  load();
};
pause.onclick = () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
};

export function offerFilters(classes, sources) {
  const labels = filters.elements.label;
  if (labels.length === 1) labels.append(...classes.map((name) => new Option(name, name)));
  const names = sources.map((source) => source.name).filter(Boolean);
  fill(find("#source-names"), names, () => names.map((name) => new Option(name, name)));
}

export async function refreshFeed() {
  // Cards must not move from under the pointer or the keyboard.
  const held = feed.querySelector(":focus-visible") || (matchMedia("(hover)").matches && feed.querySelector(":hover"));
  if (!paused && !held && !find("#viewer").open) await load();
}

async function load() {
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  const mine = ++latestRequest;
  const page = await (await request(`dashboard/feed?after=${cursor}&${query}`)).json();
  if (mine !== latestRequest) return;
  cursor = page.cursor;
  if (!page.explanations.length) return;
  // A partition that is read late must not push newer cards out.
  const cards = [...page.explanations.reverse().map(card), ...feed.children];
  feed.replaceChildren(...cards.sort((a, b) => b.dataset.at - a.dataset.at).slice(0, CARDS));
}

function card(explanation) {
  const { id, input, match, prediction, properties, source } = explanation;
  const nearest = explanation.counterexemplars[0];
  const flags = [
    !match.hit && tag("miss"),
    explanation.novelty_percentile >= 0.99 && tag("novel", "bad"),
    properties?.agrees === false && tag("disputed", "warn"),
  ].filter(Boolean);
  const button = make("button", { class: "card", title: explanation.summary, "data-at": Date.parse(explanation.explained_at) },
    input.image && picture(input.image, id),
    make("span", {},
      make("span", {}, make("b", {}, prediction.label), prediction.confidence >= 0.995 ? ">99%" : percent(prediction.confidence)),
      make("span", {}, source || id),
      make("span", {}, ...(flags.length ? flags : [nearest && `could become ${nearest.label}`]))));
  button.onclick = () => view(JSON.stringify(explanation));
  return button;
}
