// The charts of a launch's progress and of a rank's panel. The server puts their data in the page.

import uPlot from "../vendor/uplot/uPlot.esm.js";
import { colour } from "./palette.js";

/** @type {Map<HTMLElement, uPlot>} */
const plots = new Map();

/** Draws every chart on the page, and lets go of those that have left it. */
export function drawCharts() {
  for (const [figure, plot] of plots) {
    if (figure.isConnected) continue;
    plot.destroy();
    plots.delete(figure);
  }
  for (const figure of document.querySelectorAll("figure[data-series]")) {
    const holder = figure.querySelector(".chart");
    if (!(figure instanceof HTMLElement && holder instanceof HTMLElement)) continue;
    const data = JSON.parse(figure.dataset.series ?? "");
    const plot = plots.get(figure) ?? new uPlot(options(figure, data.length - 1), data, holder);
    plots.set(figure, plot);
    plot.setSize({ width: holder.clientWidth, height: holder.clientHeight });
    plot.setData(data);
  }
}

document.addEventListener("theme", drawCharts);

/**
 * @param {HTMLElement} figure
 * @param {number} lines A second line is dashed.
 * @returns {uPlot.Options}
 */
function options(figure, lines) {
  const font = `10px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { font, stroke: () => colour("--muted"), ticks: { show: false }, gap: 3 };
  const series = [
    { stroke: () => colour("--accent"), fill: "#4f8fd622", width: 1.5, points: { show: false } },
    { stroke: () => colour("--warning"), dash: [4, 3], width: 1.5, points: { show: false } },
  ];
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  return {
    width: 160,
    height: 96,
    padding: [8, 2, 8, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: figure.parentElement?.closest("[id]")?.id ?? "" } },
    scales: { y: { range: (_, _low, high) => [0, (Math.max(figure.dataset.unit === "%" ? 100 : 0, high) || 2) * 1.1] } },
    series: [{}, ...series.slice(0, lines)],
    axes: [
      { show: false },
      { ...axis, size: 38, space: 22, grid: { stroke: () => colour("--line"), width: 1 }, values: (_, ticks) => ticks.map(compact.format) },
    ],
    hooks: { setCursor: [(plot) => readOut(figure, plot)], setData: [(plot) => readOut(figure, plot)] },
  };
}

/**
 * Shows the values under the pointer, or else the latest.
 * @param {HTMLElement} figure
 * @param {uPlot} plot
 */
function readOut(figure, plot) {
  const [times, ...lines] = plot.data;
  const values = lines.map((line) => line[plot.cursor.idx ?? times.length - 1]?.toLocaleString("en", { maximumSignificantDigits: 15 }) ?? "–");
  const output = figure.querySelector("output");
  if (output) output.textContent = `${values.join(" / ")}${figure.dataset.unit}`;
}
