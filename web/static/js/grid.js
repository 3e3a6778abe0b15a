// The grid of ranks: what it holds, how it is arranged, and what is picked out.

import { need } from "./dom.js";
import { fittingPitch, largestPitch, Layout } from "./layout.js";
import { inset, Painter } from "./painter.js";
import { expand } from "./ranges.js";

const tallest = 540;
const culpritBit = 1 << 16; // beyond the codes of the legend

/** One cell a rank, on a canvas that shows only the part scrolled into view. */
export class Grid {
  canvas = need("grid", HTMLCanvasElement);
  /** @type {Uint8Array} */
  cells = new Uint8Array();
  /** @type {import("./live.js").Key[]} */
  legend = [];
  /** @type {number[]} */
  culprits = [];
  /** The rank that the reader is on, or -1. */
  cursor = -1;
  /** @type {(factor: number) => void} */
  onZoom = () => {};

  #view = need("grid-view", HTMLElement);
  #space = need("grid-space", HTMLElement);
  #painter = new Painter(this.canvas);
  #layout = new Layout([], 1, 1, 0);
  /** @type {{name: string, ranks: number[]}[]} */
  #hosts = [];
  #byNode = false;
  #zoom = 1;
  #width = 0;
  /** A bit for each entry of the legend that is picked; 0 shows all. */
  #picked = 0;
  /** @type {Uint8Array | undefined} */
  #lit;
  #frame = 0;
  #painted = false;

  constructor() {
    const restyle = () => {
      this.#painter = new Painter(this.canvas);
      this.repaint();
    };
    document.addEventListener("theme", restyle);
    document.fonts.ready.then(restyle);
    this.#view.addEventListener("scroll", () => this.repaint());
    new ResizeObserver(() => {
      if (this.#view.clientWidth !== this.#width) requestAnimationFrame(() => this.#arrange());
    }).observe(this.#view);
  }

  /**
   * @param {import("./live.js").Header} header
   * @param {Uint8Array} cells
   */
  show({ legend, culprits, hosts }, cells) {
    const resized = cells.length !== this.cells.length;
    this.cells = cells;
    this.legend = legend;
    if (culprits !== undefined) this.culprits = expand(culprits);
    if (hosts) this.#hosts = hosts.map(({ name, ranks }) => ({ name, ranks: expand(ranks) }));
    if (this.cursor >= cells.length) this.cursor = -1;
    if (resized || (hosts && this.#byNode)) this.#arrange();
    this.repaint();
  }

  /** @param {boolean} byNode */
  groupByNode(byNode) {
    this.#byNode = byNode;
    this.#zoom = 1;
    this.#arrange();
    this.onZoom(1);
  }

  /**
   * Zooms, keeping the cursor or the culprit in view.
   * @param {number} factor 0 fits all ranks.
   */
  zoom(factor) {
    if (factor > 1 && this.#layout.pitch >= largestPitch * devicePixelRatio) return;
    const anchor = this.cursor >= 0 ? this.cursor : (this.culprits[0] ?? this.#layout.rankAt(0, this.#top() + this.#layout.label));
    this.#zoom = Math.max(1, this.#zoom * factor);
    this.#arrange();
    this.#centre(anchor);
    this.onZoom(this.#zoom);
  }

  /**
   * Dims all but the given entries of the legend.
   * @param {number[]} codes
   * @param {boolean} culprits
   */
  pick(codes, culprits) {
    const picked = codes.reduce((bits, code) => bits | (1 << code), culprits ? culpritBit : 0);
    if (picked !== this.#picked) this.repaint();
    this.#picked = picked;
  }

  /**
   * Dims all but the given ranks.
   * @param {string} ranks Empty to dim none.
   */
  light(ranks) {
    this.#lit = ranks ? new Uint8Array(this.cells.length) : undefined;
    for (const rank of expand(ranks)) this.#lit?.fill(1, rank, rank + 1);
    this.repaint();
  }

  /**
   * Puts the cursor on a rank and scrolls it into view.
   * @param {number} rank
   */
  moveTo(rank) {
    this.cursor = rank;
    const y = this.#layout.y[rank] - this.#top();
    if (y < 0 || y + this.#layout.pitch > this.canvas.height) this.#centre(rank);
    this.repaint();
  }

  /**
   * @param {number} dx
   * @param {number} dy
   */
  step(dx, dy) {
    this.moveTo(this.cursor < 0 ? (this.culprits[0] ?? 0) : this.#layout.neighbour(this.cursor, dx, dy));
  }

  /**
   * Returns the rank under the pointer, or -1. A pinned rank is larger than its cell.
   * @param {MouseEvent} event
   */
  rankAt({ offsetX, offsetY }) {
    const x = (offsetX - inset) * devicePixelRatio;
    const y = (offsetY - inset) * devicePixelRatio + this.#top();
    return this.#painter.pinAt(x, y) ?? this.#layout.rankAt(x, y);
  }

  /**
   * Returns the bottom right corner of a rank's cell in the window.
   * @param {number} rank
   */
  corner(rank) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { x, y, side } = this.#layout;
    return [left + inset + (x[rank] + side) / devicePixelRatio, top + inset + (y[rank] + side - this.#top()) / devicePixelRatio];
  }

  /** @param {number} rank */
  hostOf(rank) {
    return this.#hosts.find(({ ranks }) => ranks.includes(rank))?.name;
  }

  repaint() {
    if (this.#frame || !this.cells.length) return;
    this.#frame = requestAnimationFrame(() => {
      this.#frame = 0;
      const { cells, legend, culprits, cursor } = this;
      const [picked, lit] = [this.#picked || -1, this.#lit];
      const blamed = this.#picked & culpritBit ? new Set(culprits) : undefined;
      const passes = (/** @type {number} */ rank) => (picked >> (cells[rank] >> 4)) & 1 || blamed?.has(rank);
      const dimmed = (/** @type {number} */ rank) => !(lit ? lit[rank] : passes(rank));
      this.#painter.paint({ layout: this.#layout, cells, legend, culprits, cursor, dimmed, top: this.#top() });
      if (!this.#painted) performance.mark("grid-painted");
      this.#painted = true;
    });
  }

  #top() {
    return Math.round(this.#view.scrollTop * devicePixelRatio);
  }

  /** @param {number} rank */
  #centre(rank) {
    this.#view.scrollTop = ((this.#layout.y[rank] ?? 0) - this.canvas.height / 2) / devicePixelRatio;
  }

  #blocks() {
    const all = new Int32Array(this.cells.length).map((_, rank) => rank);
    if (!this.#byNode) return [{ name: "", ranks: all }];
    const placed = new Uint8Array(all.length);
    for (const { ranks } of this.#hosts) ranks.forEach((rank) => (placed[rank] = 1));
    /** @type {import("./layout.js").Block[]} */
    const blocks = [...this.#hosts];
    const each = this.#hosts.reduce((n, { ranks }) => Math.max(n, ranks.length), 0) || all.length;
    const unplaced = all.filter((rank) => !placed[rank]);
    for (let i = 0; i < unplaced.length; i += each) blocks.push({ name: "no node", ranks: unplaced.subarray(i, i + each) });
    return blocks;
  }

  #arrange() {
    const scale = devicePixelRatio;
    const margins = 2 * Math.round(inset * scale);
    this.#width = this.#view.clientWidth;
    const width = Math.max(margins + 1, Math.floor(this.#width * scale));
    const blocks = this.#blocks();
    const fitting = fittingPitch(blocks, width - margins, tallest * scale - margins);
    const pitch = Math.round(Math.min(fitting * this.#zoom, largestPitch * scale));
    this.#layout = new Layout(blocks, pitch, width - margins, this.cells.length);

    const whole = this.#layout.height + margins;
    const height = Math.min(whole, Math.floor(tallest * scale));
    Object.assign(this.canvas, { width, height });
    this.canvas.style.width = `${width / scale}px`;
    this.canvas.style.height = this.#view.style.height = `${height / scale}px`;
    this.#space.style.height = `${whole / scale}px`;
    this.#painter = new Painter(this.canvas);
    this.repaint();
  }
}
