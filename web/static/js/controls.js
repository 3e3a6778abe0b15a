// The pointer, the keyboard and the buttons that work the grid.

import { need, on, recall, remember } from "./dom.js";
import { holds } from "./ranges.js";

// In the order of api.RankState.
const states = ["missing", "starting", "running", "stuck", "waiting", "silent", "stopped", "lost", "exited", "failed", "idle"];
const zoomStep = 1.6;

/** @import { Grid } from "./grid.js" */

/**
 * @param {Grid} grid
 * @param {(rank: number) => void} open Shows a rank's panel.
 */
export function control(grid, open) {
  controlPointer(grid, open);
  controlKeys(grid, open);
  controlJump(grid, open);
  controlLegend(grid);

  on("click", "[data-zoom]", (button) => grid.zoom({ in: zoomStep, out: 1 / zoomStep }[button.dataset.zoom ?? ""] ?? 0));
  on("click", "[data-group]", (button) => {
    for (const other of document.querySelectorAll("[data-group]")) other.ariaPressed = String(other === button);
    remember("group", button.dataset.group ?? "");
    grid.groupByNode(button.dataset.group === "node");
  });
  const zoom = Number(recall("zoom"));
  grid.groupByNode(recall("group") === "node");
  if (zoom > 1) grid.zoom(zoom);
  grid.onZoom = (factor) => remember("zoom", factor > 1 ? String(Number(factor.toPrecision(3))) : "");

  on("pointerover", "[data-ranks]", (row) => grid.light(row.dataset.ranks ?? ""));
  on("pointerout", "[data-ranks]", () => grid.light(""));
}

/** @type {typeof control} */
function controlPointer(grid, open) {
  const { canvas } = grid;
  canvas.addEventListener("pointermove", (event) => showTip(grid, grid.rankAt(event)));
  canvas.addEventListener("pointerleave", () => showTip(grid, -1));
  canvas.addEventListener("click", (event) => {
    const rank = grid.rankAt(event);
    if (rank >= 0) open(rank);
  });
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const rank = grid.rankAt(event);
    if (rank >= 0) grid.cursor = rank;
    grid.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2);
  }, { passive: false });
}

/** @type {typeof control} */
function controlKeys(grid, open) {
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => grid.step(-1, 0),
    ArrowRight: () => grid.step(1, 0),
    ArrowUp: () => grid.step(0, -1),
    ArrowDown: () => grid.step(0, 1),
    Home: () => grid.moveTo(0),
    End: () => grid.moveTo(grid.cells.length - 1),
    Enter: () => open(Math.max(0, grid.cursor)),
    c: () => grid.moveTo(grid.culprits.find((rank) => rank > grid.cursor) ?? grid.culprits[0] ?? grid.cursor),
    g: () => Object.assign(need("jump", HTMLInputElement), { value: "" }).focus(),
    "+": () => grid.zoom(zoomStep),
    "=": () => grid.zoom(zoomStep),
    "-": () => grid.zoom(1 / zoomStep),
    0: () => grid.zoom(0),
  };
  grid.canvas.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || !grid.cells.length) return;
    event.preventDefault();
    action();
    showTip(grid, document.activeElement === grid.canvas ? grid.cursor : -1);
  });
  grid.canvas.addEventListener("blur", () => showTip(grid, -1));
}

/** @type {typeof control} */
function controlJump(grid, open) {
  const jump = need("jump", HTMLInputElement);
  jump.addEventListener("input", () => (jump.max = String(grid.cells.length - 1)));
  jump.form?.addEventListener("submit", (event) => {
    event.preventDefault();
    open(jump.valueAsNumber);
    jump.value = "";
  });
}

/** @param {Grid} grid */
function controlLegend(grid) {
  const buttons = () => [...document.querySelectorAll("#legend button")];
  const nameOf = (/** @type {Element} */ button) => button.id.replace(/^key-(s-)?/, "");
  const pressed = () => buttons().filter((button) => button.ariaPressed === "true");
  const apply = () => {
    const picks = recall("pick").split(",");
    for (const button of buttons()) button.ariaPressed = String(picks.includes(nameOf(button)));
    const codes = pressed().flatMap((button) => button.getAttribute("data-code") ?? []);
    grid.pick(codes.map(Number), document.getElementById("key-culprit")?.ariaPressed === "true");
  };
  on("click", "#legend button", (button) => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    remember("pick", pressed().map(nameOf).join(","));
  });
  // An entry leaves the legend with its last rank, and dims nothing while it is away.
  for (const type of ["updated", "remembered"]) document.addEventListener(type, apply);
  apply();
}

/**
 * Describes a rank beside its cell, and to screen readers.
 * @param {Grid} grid
 * @param {number} rank -1 hides the tip.
 */
function showTip(grid, rank) {
  const tip = need("tip", HTMLElement);
  tip.hidden = rank < 0;
  if (rank < 0) return;

  const cell = grid.cells[rank];
  const key = grid.legend.find(({ code }) => code === cell >> 4);
  const group = [...document.querySelectorAll("[data-ranks]")].find((row) => holds(row.getAttribute("data-ranks") ?? "", rank));
  const lines = [
    [`Rank ${rank}`, states[cell & 15], grid.culprits.includes(rank) && "culprit"].filter(Boolean).join(" · "),
    `Node ${grid.hostOf(rank) ?? "not known"}`,
    key?.mark ? key.label : group?.querySelector(".doing")?.textContent,
  ];
  tip.textContent = lines.filter(Boolean).join("\n");

  const [x, y] = grid.corner(rank);
  tip.style.left = `${Math.max(4, Math.min(x + 8, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${y + 12 + tip.offsetHeight < innerHeight ? y + 8 : y - tip.offsetHeight - 24}px`;
}
