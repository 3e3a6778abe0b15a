// Finding elements, and replacing parts of the page with the server's newer ones.

import { Idiomorph } from "../vendor/idiomorph/idiomorph.esm.js";

/** The attributes that the reader's actions set, and that updates leave alone. */
const readersOwn = ["open", "aria-pressed", "style"];

/**
 * Returns an element that the page must have.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function need(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Listens for events on elements that match a selector, now or after an update.
 * @param {string} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: Event) => void} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof HTMLElement) handle(element, event);
  });
}

/**
 * Brings each data-live element up to date with its namesake in the server's
 * markup. Focus, selection and opened sections stay as the reader left them.
 * @param {string} html
 */
export function update(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  if (fresh.title) document.title = fresh.title;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const current = document.getElementById(part.id);
    if (!current || current.hasAttribute("data-paused")) continue;
    Idiomorph.morph(current, part, {
      callbacks: {
        beforeNodeMorphed: (node) => !(node instanceof Element && node.hasAttribute("data-keep")),
        beforeAttributeUpdated: (name) => !readersOwn.includes(name),
      },
    });
  }
  document.dispatchEvent(new Event("updated"));
}

/**
 * Records a choice in the address, so that a link to the page shows the same.
 * @param {string} name
 * @param {string} value Empty for the default.
 */
export function remember(name, value) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  history.replaceState(history.state, "", url);
  document.dispatchEvent(new Event("remembered"));
}

/**
 * Returns a choice recorded in the address.
 * @param {string} name
 */
export function recall(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}
