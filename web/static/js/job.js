// The job page: ties the websocket to the grid, the timeline and the rank panel.

import { control } from "./controls.js";
import { need, on, recall, remember, update } from "./dom.js";
import { Grid } from "./grid.js";
import { Live, unpack } from "./live.js";
import { Refresher } from "./refresh.js";

const { base, first = "" } = need("ranks", HTMLElement).dataset;
const mode = need("mode", HTMLSelectElement);
const grid = new Grid();
const panel = new Refresher(2);
const timeline = new Refresher(2);

/** @param {string} path Below the job's own. */
function address(path) {
  const query = new URLSearchParams({ launch: recall("launch"), incident: recall("incident"), at: recall("at") });
  return `${base}/${path}?${query}`;
}

const start = await unpack(Uint8Array.from(atob(first), (letter) => letter.charCodeAt(0)).buffer);
grid.show(start.header, start.cells);

const live = new Live(
  address("live"),
  () => ({ mode: mode.value, at: recall("at") }),
  (header, cells) => {
    grid.show(header, cells);
    if (header.html) update(header.html);
  },
);

mode.addEventListener("change", () => {
  remember("mode", mode.value === "state" ? "" : mode.value);
  live.choose();
});

/** @param {number} rank */
function openPanel(rank) {
  remember("rank", String(rank));
  grid.moveTo(rank);
  panel.follow(address(`ranks/${rank}`));
}

function closePanel() {
  remember("rank", "");
  panel.stop();
  need("panel", HTMLElement).replaceChildren();
  grid.cursor = -1;
  grid.repaint();
}

control(grid, openPanel);
on("click", "a[data-rank]", (link, event) => {
  event.preventDefault();
  if (link.dataset.rank) openPanel(Number(link.dataset.rank));
  else closePanel();
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && recall("rank")) closePanel();
});

// The charts' library is loaded only when there is one to draw.
document.addEventListener("updated", async () => {
  if (document.querySelector("figure[data-series]")) (await import("./charts.js")).drawCharts();
});

/** @param {string} at Seconds since 1970, or empty for the latest. */
function replay(at) {
  // A shorter verdict would move the timeline from under the pointer.
  const verdict = need("verdict", HTMLElement);
  verdict.style.minHeight = at ? `${verdict.offsetHeight}px` : "";
  remember("at", at);
  live.choose();
  timeline.follow(address("timeline"), 300);
  if (recall("rank")) panel.follow(address(`ranks/${recall("rank")}`), 300);
}

on("input", "#scrubber", () => {
  const { value, max } = need("scrubber", HTMLInputElement);
  replay(value === max ? "" : value);
});
on("click", "a[data-at]", (link, event) => {
  event.preventDefault();
  replay(link.dataset.at ?? "");
});
// An update that was on its way must not pull the scrubber back.
document.addEventListener("updated", () => {
  const scrubber = document.getElementById("scrubber");
  if (scrubber instanceof HTMLInputElement) scrubber.value = recall("at") || scrubber.defaultValue;
});

timeline.follow(address("timeline"), 200);
if (recall("rank")) openPanel(Number(recall("rank")));
