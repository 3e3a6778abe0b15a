// Draws the grid. Small cells are written straight into pixels; large ones are
// copied from one picture for each entry of the legend.

import { Palette, pixel } from "./palette.js";

/**
 * @typedef {object} GridState
 * @property {import("./layout.js").Layout} layout
 * @property {Uint8Array} cells
 * @property {import("./live.js").Key[]} legend
 * @property {(rank: number) => boolean} dimmed
 * @property {number[]} culprits
 * @property {number} cursor The rank that the reader is on, or -1.
 * @property {number} top How far the view is scrolled, in device pixels.
 */

// Sizes are in CSS pixels.
const shapedFrom = 12;
const numberedFrom = 34;
const pinSide = 14;
const dimOpacity = 0.16;
const rareCount = 8;
const mostPins = 48;
const namedCulprits = 1;

/** The room left round the cells for outlines and pins, in CSS pixels. */
export const inset = 4;

/** Paints for one theme, font and size of cells. */
export class Painter {
  #palette = new Palette();
  /** @type {ImageData | undefined} */
  #image;
  /** @type {Map<string, OffscreenCanvas>} */
  #tiles = new Map();
  /** @type {{rank: number, x: number, y: number, radius: number}[]} As last painted, the topmost last. */
  #pins = [];
  #context;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** @param {GridState} grid */
  paint(grid) {
    const context = this.#context;
    const margin = Math.round(inset * devicePixelRatio);
    const small = grid.layout.side < shapedFrom * devicePixelRatio;
    context.reset();
    this.#pins = [];
    if (small) this.#paintPixels(grid, margin);
    context.translate(margin, margin - grid.top);
    context.textBaseline = "middle";
    if (!small) this.#paintTiles(grid);
    if (grid.layout.label) this.#paintNames(grid);
    if (small) this.#paintPins(grid);
    else this.#outlineCulprits(grid);
    const unnumbered = grid.layout.side < numberedFrom * devicePixelRatio;
    if (unnumbered && grid.culprits.length <= namedCulprits) grid.culprits.forEach((rank) => this.#callOut(grid, rank));
    if (grid.cursor >= 0) this.#outline(grid.layout, grid.cursor, this.#palette.accent);
  }

  /**
   * Returns the rank whose pin covers a point of the layout, if any does.
   * @param {number} x
   * @param {number} y
   */
  pinAt(x, y) {
    return this.#pins.findLast((pin) => Math.hypot(pin.x - x, pin.y - y) <= pin.radius)?.rank;
  }

  /**
   * @param {GridState} grid
   * @param {number} margin
   */
  #paintPixels({ layout, cells, legend, dimmed, top }, margin) {
    const { width, height } = this.#context.canvas;
    if (this.#image?.width !== width || this.#image.height !== height) this.#image = new ImageData(width, height);
    const pixels = new Int32Array(this.#image.data.buffer).fill(0);
    const colours = new Int32Array(32);
    for (const key of legend) {
      const { fill } = this.#palette.look(key);
      colours[key.code] = pixel(fill, 1);
      colours[key.code + 16] = pixel(fill, dimOpacity);
    }
    const { x, y, side } = layout;
    for (let rank = 0; rank < cells.length; rank++) {
      const first = y[rank] + margin - top;
      if (first + side <= 0 || first >= height) continue;
      const value = colours[(cells[rank] >> 4) + (dimmed(rank) ? 16 : 0)];
      const last = Math.min(height, first + side);
      for (let row = Math.max(0, first); row < last; row++) {
        const start = row * width + x[rank] + margin;
        for (let i = start; i < start + side; i++) pixels[i] = value;
      }
    }
    this.#context.putImageData(this.#image, 0, 0);
  }

  /** @param {GridState} grid */
  #paintTiles({ layout, cells, legend, dimmed, top }) {
    const context = this.#context;
    const { x, y, side } = layout;
    const numbered = side >= numberedFrom * devicePixelRatio;
    const digits = String(cells.length - 1).length;
    const looks = new Map(legend.map((key) => [key.code, { tile: this.#tile(key, side, numbered), ink: this.#palette.look(key).ink }]));
    const bottom = top + context.canvas.height;
    context.font = `600 ${Math.min(side * 0.26, (side * 1.35) / digits)}px ${this.#palette.font}`;
    context.textAlign = "center";
    for (let rank = 0; rank < cells.length; rank++) {
      if (y[rank] + 2 * side < top || y[rank] > bottom) continue;
      const look = looks.get(cells[rank] >> 4);
      if (!look) continue;
      context.globalAlpha = dimmed(rank) ? dimOpacity : 1;
      context.drawImage(look.tile, x[rank], y[rank]);
      if (!numbered) continue;
      context.fillStyle = look.ink;
      context.fillText(String(rank), x[rank] + side / 2, y[rank] + side * 0.73);
    }
    context.globalAlpha = 1;
  }

  /**
   * @param {import("./live.js").Key} key
   * @param {number} side
   * @param {boolean} numbered Leave room for the rank's number.
   */
  #tile(key, side, numbered) {
    const name = `${key.class} ${key.mark} ${side}`;
    const tile = this.#tiles.get(name) ?? drawTile(this.#palette.look(key), side, numbered, this.#palette.font);
    this.#tiles.set(name, tile);
    return tile;
  }

  /** @param {GridState} grid */
  #paintNames({ layout, top }) {
    const context = this.#context;
    const letters = Math.floor(layout.blockWidth / (6.6 * devicePixelRatio));
    context.font = `520 ${11 * devicePixelRatio}px ${this.#palette.font}`;
    context.textAlign = "left";
    context.fillStyle = this.#palette.muted;
    layout.blocks.forEach(({ name }, block) => {
      const [x, y] = layout.corner(block);
      if (y + layout.label < top || y > top + context.canvas.height) return;
      // Host names differ at the end.
      context.fillText(name.length > letters ? `…${name.slice(1 - letters)}` : name, x, y + layout.label * 0.45);
    });
  }

  /** @param {GridState} grid */
  #outlineCulprits({ layout, culprits, top }) {
    for (const rank of culprits) {
      const y = layout.y[rank];
      if (y + layout.pitch >= top && y <= top + this.#context.canvas.height) this.#outline(layout, rank, this.#palette.danger);
    }
  }

  /**
   * @param {import("./layout.js").Layout} layout
   * @param {number} rank
   * @param {string} colour
   */
  #outline({ x, y, side }, rank, colour) {
    const context = this.#context;
    const out = 2 * devicePixelRatio;
    context.beginPath();
    context.roundRect(x[rank] - out, y[rank] - out, side + 2 * out, side + 2 * out, side * 0.14 + out);
    context.lineWidth = (side < numberedFrom * devicePixelRatio ? 4 : 2) * out;
    context.strokeStyle = this.#palette.card;
    context.stroke();
    context.lineWidth = 1.4 * out;
    context.strokeStyle = colour;
    context.stroke();
  }

  /**
   * Enlarges the culprits and the ranks that are unlike the rest, which could
   * otherwise be one pixel among 100,000.
   * @param {GridState} grid
   */
  #paintPins(grid) {
    const { cells, legend, culprits } = grid;
    for (const key of legend.filter(({ count }) => count <= rareCount)) {
      for (let rank = 0; rank < cells.length; rank++) {
        if (cells[rank] >> 4 === key.code && !grid.dimmed(rank)) this.#pin(grid, rank, false);
      }
    }
    const stride = Math.ceil(culprits.length / mostPins);
    for (let i = 0; i < culprits.length; i += stride) this.#pin(grid, culprits[i], true);
  }

  /**
   * @param {GridState} grid
   * @param {number} rank
   * @param {boolean} ringed
   */
  #pin({ layout, cells, legend }, rank, ringed) {
    const key = legend.find(({ code }) => code === cells[rank] >> 4);
    if (!key) return;
    const context = this.#context;
    const side = Math.round(pinSide * devicePixelRatio);
    const radius = ringed ? side + 1.5 * devicePixelRatio : side * 0.75;
    // A pin at the edge moves in, so that it is whole.
    const margin = Math.round(inset * devicePixelRatio);
    const inside = (/** @type {number} */ at, /** @type {number} */ room) =>
      Math.max(radius - margin, Math.min(room + margin - radius, at + layout.side / 2));
    const [x, y] = [inside(layout.x[rank], context.canvas.width - 2 * margin), inside(layout.y[rank], layout.height)];
    this.#pins.push({ rank, x, y, radius });
    context.beginPath();
    context.arc(x, y, side * (ringed ? 1 : 0.75), 0, 2 * Math.PI);
    context.fillStyle = this.#palette.card;
    context.fill();
    context.lineWidth = 3 * devicePixelRatio;
    context.strokeStyle = this.#palette.danger;
    if (ringed) context.stroke();
    context.drawImage(this.#tile(key, side, false), Math.round(x - side / 2), Math.round(y - side / 2));
  }

  /**
   * @param {GridState} grid
   * @param {number} rank
   */
  #callOut({ layout }, rank) {
    const context = this.#context;
    const scale = devicePixelRatio;
    const text = `rank ${rank}`;
    context.font = `600 ${12 * scale}px ${this.#palette.font}`;
    context.textAlign = "center";
    const [width, height, away] = [context.measureText(text).width + 14 * scale, 22 * scale, Math.max(pinSide * scale, layout.side / 2) + 6 * scale];
    const pin = this.#pins.findLast((drawn) => drawn.rank === rank);
    const centre = pin?.x ?? layout.x[rank] + layout.side / 2;
    const x = centre + away + width < context.canvas.width - 2 * inset * scale ? centre + away : centre - away - width;
    const y = Math.max(0, Math.min(layout.height - height, (pin?.y ?? layout.y[rank] + layout.side / 2) - height / 2));
    context.beginPath();
    context.roundRect(x, y, width, height, 5 * scale);
    context.lineWidth = 6 * scale;
    context.strokeStyle = this.#palette.card;
    context.stroke();
    context.fillStyle = this.#palette.danger;
    context.fill();
    context.fillStyle = this.#palette.card;
    context.fillText(text, x + width / 2, y + height / 2 + scale);
  }
}

/**
 * @param {import("./palette.js").Look} look
 * @param {number} side
 * @param {boolean} numbered
 * @param {string} font
 */
function drawTile(look, side, numbered, font) {
  const tile = new OffscreenCanvas(side, side);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  context.roundRect(0, 0, side, side, side * 0.14);
  context.fillStyle = look.fill;
  context.fill();

  const scale = (side * (numbered ? 0.34 : 0.66)) / 16;
  context.translate(side / 2 - 8 * scale, side * (numbered ? 0.35 : 0.5) - 8 * scale);
  context.scale(scale, scale);
  context.fillStyle = context.strokeStyle = look.ink;
  context.lineWidth = 1.8;
  context.lineCap = context.lineJoin = "round";
  context.font = `600 15px ${font}`;
  context.textAlign = "center";
  context.textBaseline = "middle";
  if (look.shape) context.stroke(look.shape);
  else context.fillText(look.mark ?? "", 8, 9);
  return tile;
}
