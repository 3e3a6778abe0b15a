// What every page does: stay current, switch theme, and apply filters at once.

import { on, update } from "./dom.js";
import { Refresher } from "./refresh.js";

const root = document.documentElement;

export const seconds = Number(document.body.dataset.refresh);
export const refresher = new Refresher(seconds);
if (seconds) refresher.follow(location.href, seconds * 1000);

/**
 * @param {string} name
 * @param {string} value
 */
function setCookie(name, value) {
  document.cookie = `${name}=${value}; path=${root.dataset.prefix}/; max-age=31536000; samesite=lax`;
}

// The server writes all times, in the zone that this cookie names. A page from before it was set is drawn again.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (!document.cookie.split("; ").includes(`rankwatch_zone=${zone}`)) {
  setCookie("rankwatch_zone", zone);
  if (document.querySelector("[data-live]")) {
    fetch(location.href).then((response) => response.text()).then(update).catch(() => {}); // the next update will do
  }
}

on("click", "#theme", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  // A cookie lets the server send the next page in this theme, with no flash.
  setCookie("rankwatch_theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => document.dispatchEvent(new Event("theme")));

on("change", "select[data-submit]", (select) => select.closest("form")?.requestSubmit());

on("submit", "form[data-confirm]", (form, event) => {
  if (!confirm(form.dataset.confirm)) event.preventDefault();
});

// Empty filters stay out of the address.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) {
    if (value === "") formData.delete(name);
  }
});

on("click", "[data-copy]", async (button) => {
  const text = button.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  // Plain HTTP has no clipboard, and it can be refused. The text is selected either way.
  await navigator.clipboard?.writeText(text.textContent ?? "").catch(() => {});
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!(target instanceof Node && menu.firstElementChild?.contains(target))) menu.removeAttribute("open");
  }
});
// It is handled first, so that the same key does not also close a rank's panel.
document.addEventListener("keydown", (event) => {
  const menu = document.querySelector("details.menu[open]");
  if (event.key !== "Escape" || !menu) return;
  menu.removeAttribute("open");
  menu.querySelector("summary")?.focus();
  event.stopPropagation();
}, { capture: true });
