// Where each cell of the grid goes, in device pixels. Cells fill blocks, and
// blocks fill rows. By rank there is one block; by node, one for each node.

/** @typedef {{name: string, ranks: ArrayLike<number>}} Block */

/** The largest distance between cells, in CSS pixels. */
export const largestPitch = 72;

const labelHeight = 20;
const labelledWidth = 52;

/** The measures of a layout, which are cheap to try out. */
class Plan {
  /**
   * @param {Block[]} blocks
   * @param {number} pitch From one cell to the next.
   * @param {number} width
   */
  constructor(blocks, pitch, width) {
    const scale = devicePixelRatio;
    const named = blocks.some((block) => block.name);
    const most = blocks.reduce((n, block) => Math.max(n, block.ranks.length), 1);
    const room = Math.max(1, Math.floor(width / pitch));
    this.pitch = pitch;
    this.side = pitch - gapFor(pitch / scale) * Math.round(scale);
    this.columns = Math.min(room, named ? blockColumns(most) : roundColumns(room));
    const cellsWidth = this.columns * pitch;
    const labelled = named && (cellsWidth >= labelledWidth * scale || blocks.length <= 64);
    const gutter = named ? Math.ceil(Math.min(pitch / 2 + scale, 16 * scale)) : 0;
    this.label = labelled ? Math.round(labelHeight * scale) : 0;
    this.blockWidth = Math.ceil(Math.max(cellsWidth, labelled ? labelledWidth * scale : 0)) + gutter;
    this.blockHeight = this.label + Math.ceil(most / this.columns) * pitch + gutter;
    this.across = Math.max(1, Math.floor((width + gutter) / this.blockWidth));
    this.height = Math.ceil(blocks.length / this.across) * this.blockHeight - gutter;
  }
}

/** @param {number} pitch In CSS pixels. */
function gapFor(pitch) {
  if (pitch >= 40) return 5;
  if (pitch >= 18) return 2;
  return pitch >= 5 ? 1 : 0;
}

// Rows of a multiple of eight let patterns in the ranks line up.
/** @param {number} room */
function roundColumns(room) {
  return room >= 16 ? room - (room % 8) : room;
}

/** @param {number} ranks */
function blockColumns(ranks) {
  const least = Math.ceil(Math.sqrt(ranks));
  for (let columns = least; columns <= 2 * least; columns++) {
    if (ranks % columns === 0) return columns;
  }
  return least;
}

/**
 * Returns the largest pitch at which all cells fit.
 * @param {Block[]} blocks
 * @param {number} width
 * @param {number} height
 */
export function fittingPitch(blocks, width, height) {
  let pitch = Math.round(largestPitch * devicePixelRatio);
  // Large cells are not worth a tall grid.
  const allowed = () => (pitch > 16 * devicePixelRatio ? height * 0.6 : height);
  while (pitch > 1 && new Plan(blocks, pitch, width).height > allowed()) pitch--;
  return pitch;
}

/** A plan with every cell placed. */
export class Layout extends Plan {
  /**
   * @param {Block[]} blocks
   * @param {number} pitch
   * @param {number} width
   * @param {number} size The number of ranks.
   */
  constructor(blocks, pitch, width, size) {
    super(blocks, pitch, width);
    this.blocks = blocks;
    this.x = new Int32Array(size);
    this.y = new Int32Array(size);
    blocks.forEach(({ ranks }, block) => {
      const [left, top] = this.corner(block);
      for (let i = 0; i < ranks.length; i++) {
        this.x[ranks[i]] = left + (i % this.columns) * pitch;
        this.y[ranks[i]] = top + this.label + Math.floor(i / this.columns) * pitch;
      }
    });
  }

  /** @param {number} block */
  corner(block) {
    return [(block % this.across) * this.blockWidth, Math.floor(block / this.across) * this.blockHeight];
  }

  /**
   * Returns the rank at a point, or -1.
   * @param {number} x
   * @param {number} y
   */
  rankAt(x, y) {
    const across = Math.floor(x / this.blockWidth);
    const column = Math.floor((x % this.blockWidth) / this.pitch);
    const row = Math.floor(((y % this.blockHeight) - this.label) / this.pitch);
    if (x < 0 || row < 0 || across >= this.across || column >= this.columns) return -1;
    const block = this.blocks[Math.floor(y / this.blockHeight) * this.across + across];
    return block?.ranks[row * this.columns + column] ?? -1;
  }

  /**
   * Returns the next rank in a direction, or the same one at the edge.
   * @param {number} rank
   * @param {number} dx
   * @param {number} dy
   */
  neighbour(rank, dx, dy) {
    const reach = Math.max(this.blockWidth, this.blockHeight);
    for (let step = this.pitch; step <= reach; step += this.pitch) {
      const found = this.rankAt(this.x[rank] + dx * step, this.y[rank] + dy * step);
      if (found >= 0) return found;
    }
    return Math.max(0, Math.min(this.x.length - 1, rank + dx));
  }
}
