// The job page: ties the websocket to the grid, the timeline and the rank panel.

import { control } from "./controls.js";
import { need, on, recall, remember, update } from "./dom.js";
import { Grid } from "./grid.js";
import { Live, unpack } from "./live.js";
import { Panel } from "./panel.js";
import { Refresher } from "./refresh.js";

const { base, first = "" } = need("ranks", HTMLElement).dataset;
const mode = need("mode", HTMLSelectElement);
const grid = new Grid();
const panel = new Panel(grid, address);
const timeline = new Refresher(2);

/** @param {string} path Below the job's own. */
function address(path) {
  const query = new URLSearchParams({ launch: recall("launch"), incident: recall("incident"), at: recall("at") });
  return `${base}/${path}?${query}`;
}

const start = await unpack(Uint8Array.from(atob(first), (letter) => letter.charCodeAt(0)).buffer);
grid.show(start.header, start.cells);

const live = new Live(
  `${base}/live`,
  () => ({ query: location.search.slice(1) }),
  (header, cells) => {
    grid.show(header, cells);
    if (header.html) update(header.html);
  },
);

document.addEventListener("remembered", () => live.choose());
mode.addEventListener("change", () => {
  remember("pick", "");
  remember("mode", mode.value === "state" ? "" : mode.value);
});
control(grid, (rank) => panel.open(rank));

// The server puts the reader's choices into the tabs' links, but a click may come before its answer.
on("click", "#views a:not([aria-current])", (link) => {
  if (!(link instanceof HTMLAnchorElement)) return;
  const query = new URLSearchParams(location.search);
  query.delete("rank");
  link.search = String(query);
});

// The charts' library is loaded only when there is one to draw.
document.addEventListener("updated", async () => {
  if (!document.querySelector("figure[data-series]")) return;
  const charts = await import("./charts.js").catch(() => undefined); // the page is being left, or says that it is cut off
  charts?.drawCharts();
});

// A moment belongs to one launch, which the address must then name. Afterwards the page follows the job again.
const chosenLaunch = recall("launch");

/** @param {string} at Seconds since 1970, or empty for the latest. */
function replay(at) {
  // A shorter verdict would move the timeline from under the pointer.
  const verdict = need("verdict", HTMLElement);
  verdict.style.minHeight = at ? `${verdict.offsetHeight}px` : "";
  remember("launch", at ? recall("launch") || (need("timeline", HTMLElement).dataset.launch ?? "") : chosenLaunch);
  remember("at", at);
  timeline.follow(address("timeline"), 300);
  panel.follow(300);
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
panel.follow();
