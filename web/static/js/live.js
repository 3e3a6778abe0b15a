// The job page's websocket. web/grid/encode.go describes its messages.

import { heard, lost } from "./connection.js";

/**
 * @typedef {object} Key An entry of the legend.
 * @property {number} code
 * @property {string} label
 * @property {string} class
 * @property {string} [mark]
 * @property {number} count
 *
 * @typedef {object} Header All but the legend is left out while it has not changed.
 * @property {Key[]} legend
 * @property {string} [culprits]
 * @property {{name: string, ranks: string}[]} [hosts]
 * @property {string} [html] Parts of the page.
 */

// The server sends every second, so a long silence is a dead connection.
const patience = 15_000;
const longestPause = 5_000;

/** A connection that comes back by itself. */
export class Live {
  /** @type {WebSocket | undefined} */
  #socket;
  #watchdog = 0;
  #failures = 0;
  #queue = Promise.resolve();
  #url;
  #choice;
  #show;

  /**
   * @param {string} path
   * @param {() => Record<string, string>} choice What the reader wants to see.
   * @param {(header: Header, cells: Uint8Array) => void} show
   */
  constructor(path, choice, show) {
    this.#url = new URL(path, location.href);
    this.#url.protocol = location.protocol.replace("http", "ws");
    this.#choice = choice;
    this.#show = show;
    this.#connect();
  }

  /** Tells the server that the reader's choice has changed. */
  choose() {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(this.#choice()));
  }

  #connect() {
    const socket = new WebSocket(this.#url);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.choose();
    socket.onclose = () => this.#reconnect();
    socket.onmessage = ({ data }) => {
      this.#failures = 0;
      this.#watch();
      // Unpacking takes turns, so that messages are shown in order.
      this.#queue = this.#queue.then(() => this.#receive(data)).catch(reportError);
    };
    this.#socket = socket;
    this.#watch();
  }

  #watch() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.#reconnect(), patience);
  }

  #reconnect() {
    clearTimeout(this.#watchdog);
    if (this.#socket) {
      this.#socket.onclose = this.#socket.onmessage = null;
      this.#socket.close();
    }
    this.#explain();
    const pause = Math.min(longestPause, 250 * 2 ** this.#failures++) * (0.5 + Math.random() / 2);
    setTimeout(() => this.#connect(), pause);
  }

  // A websocket hides why it was refused, so after a few failures ask plainly.
  async #explain() {
    if (this.#failures < 2) return lost(this);
    const response = await fetch(location.href).catch(() => undefined);
    if (this.#failures > 0) lost(this, response?.status);
  }

  /** @param {ArrayBuffer} message */
  async #receive(message) {
    const { header, cells } = await unpack(message);
    heard(this);
    this.#show(header, cells);
  }
}

/**
 * @param {ArrayBuffer} message
 * @returns {Promise<{header: Header, cells: Uint8Array}>}
 */
export async function unpack(message) {
  const split = 4 + new DataView(message).getUint32(0, true);
  const [header, cells] = await Promise.all([
    inflate(message.slice(4, split)).json(),
    inflate(message.slice(split)).arrayBuffer(),
  ]);
  return { header, cells: new Uint8Array(cells) };
}

/** @param {ArrayBuffer} packed */
function inflate(packed) {
  return new Response(new Response(packed).body?.pipeThrough(new DecompressionStream("deflate-raw")));
}
