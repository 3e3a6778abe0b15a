// Keeps parts of a page current by fetching them again. Each answer is whole,
// so the first one after an outage is all the catching up there is to do.

import { heard, lost } from "./connection.js";
import { update } from "./dom.js";

const patience = 20_000;
const hiddenPause = 30_000;

/** Fetches one address over and over. */
export class Refresher {
  #url = "";
  #timer = 0;
  #request = new AbortController();
  #last = "";
  #pause;

  /** @param {number} seconds The pause between fetches. */
  constructor(seconds) {
    this.#pause = seconds * 1000;
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden && this.#url) this.follow(this.#url);
    });
  }

  /**
   * Starts on an address, in place of the one before.
   * @param {string} url
   * @param {number} [delay] Milliseconds until the first fetch.
   */
  follow(url, delay = 0) {
    this.#cancel();
    this.#url = url;
    this.#last = "";
    this.#request = new AbortController();
    this.#schedule(delay);
  }

  stop() {
    this.#url = "";
    this.#cancel();
    heard(this);
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#request.abort();
  }

  /** @param {number} delay */
  #schedule(delay) {
    const { signal } = this.#request;
    this.#timer = setTimeout(async () => {
      await this.#fetch(signal);
      if (!signal.aborted) this.#schedule(document.hidden ? hiddenPause : this.#pause);
    }, delay);
  }

  /** @param {AbortSignal} stopped */
  async #fetch(stopped) {
    let html;
    try {
      const response = await fetch(this.#url, { signal: AbortSignal.any([stopped, AbortSignal.timeout(patience)]) });
      if (!response.ok || response.redirected) return lost(this, response.redirected ? 401 : response.status);
      html = await response.text();
    } catch {
      if (!stopped.aborted) lost(this);
      return;
    }
    heard(this);
    if (html !== this.#last) update(html);
    this.#last = html;
  }
}
