// A rank's panel. The address says which is open, and opening it is a step that Back undoes.

import { need, on, recall, remember } from "./dom.js";
import { Refresher } from "./refresh.js";

/** Opens, updates and closes the panel. */
export class Panel {
  #element = need("panel", HTMLElement);
  #refresher = new Refresher(2);
  #wantsFocus = false;
  #grid;
  #address;

  /**
   * @param {import("./grid.js").Grid} grid
   * @param {(path: string) => string} address Of a part of the job's page.
   */
  constructor(grid, address) {
    this.#grid = grid;
    this.#address = address;
    on("click", "a[data-rank]", (link, event) => {
      event.preventDefault();
      if (link.dataset.rank) this.open(Number(link.dataset.rank));
      else this.close();
    });
    document.addEventListener("keydown", ({ key }) => {
      if (key === "Escape" && recall("rank")) this.close();
    });
    document.addEventListener("updated", () => {
      if (!this.#wantsFocus || !this.#element.firstElementChild) return;
      this.#wantsFocus = false;
      this.#element.focus();
    });

    // Back and Forward change only the rank, and keep what was chosen meanwhile.
    let choices = location.href;
    document.addEventListener("remembered", () => (choices = location.href));
    addEventListener("popstate", () => {
      const rank = recall("rank");
      history.replaceState(history.state, "", choices);
      this.#show(rank);
    });
  }

  /** @param {number} rank */
  open(rank) {
    if (!recall("rank")) history.pushState({ panel: true }, "");
    this.#show(String(rank));
  }

  close() {
    if (!history.state?.panel) return this.#show("");
    history.replaceState(null, ""); // a second Esc must not leave the job
    history.back();
  }

  /**
   * Keeps the panel that the address names current, if it names one.
   * @param {number} [delay] Milliseconds until the first fetch.
   */
  follow(delay) {
    const rank = recall("rank");
    if (!rank) return;
    this.#grid.moveTo(Number(rank));
    this.#refresher.follow(this.#address(`ranks/${rank}`), delay);
  }

  /** @param {string} rank Empty for none. */
  #show(rank) {
    remember("rank", rank);
    this.#wantsFocus = rank !== "";
    if (rank) return this.follow();
    this.#refresher.stop();
    this.#element.replaceChildren();
    this.#grid.canvas.focus({ preventScroll: true });
  }
}
