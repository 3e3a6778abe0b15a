// The canvas takes its colours and shapes from the style sheet and the page's
// icons, so that it always matches the legend and the theme.

/**
 * @typedef {object} Look How one entry of the legend is drawn.
 * @property {string} fill
 * @property {string} ink
 * @property {Path2D} [shape] A state's icon, 16 units wide.
 * @property {string} [mark]
 */

/**
 * Resolves a colour variable, as seen by an element of the given class.
 * @param {string} variable
 * @param {string} [className]
 */
export function colour(variable, className = "") {
  const probe = document.createElement("span");
  probe.className = className;
  probe.style.color = `var(${variable})`;
  document.body.append(probe);
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/**
 * Packs an rgb() colour as ImageData does on a little-endian machine.
 * @param {string} rgb
 * @param {number} opacity From 0 to 1.
 */
export function pixel(rgb, opacity) {
  const [red, green, blue] = (rgb.match(/\d+/g) ?? []).map(Number);
  return ((opacity * 255) << 24) | (blue << 16) | (green << 8) | red;
}

/** The colours of one theme. */
export class Palette {
  muted = colour("--muted");
  card = colour("--card");
  danger = colour("--danger");
  accent = colour("--accent");
  font = getComputedStyle(document.body).fontFamily;
  /** @type {Map<string, Look>} */
  #looks = new Map();

  /** @param {import("./live.js").Key} key */
  look(key) {
    let look = this.#looks.get(key.class + key.mark);
    if (!look) {
      const outline = key.mark ? undefined : document.querySelector(`#icon-${key.label} path`)?.getAttribute("d");
      look = { fill: colour("--cell", key.class), ink: colour("--ink", key.class), mark: key.mark };
      if (outline) look.shape = new Path2D(outline);
      this.#looks.set(key.class + key.mark, look);
    }
    return look;
  }
}
