// What every page does: stay current, switch theme, and apply filters at once.

import { on } from "./dom.js";
import { Refresher } from "./refresh.js";

const root = document.documentElement;

export const seconds = Number(document.body.dataset.refresh);
export const refresher = new Refresher(seconds);
if (seconds) refresher.follow(location.href, seconds * 1000);

on("click", "#theme", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  // A cookie lets the server send the next page in this theme, with no flash.
  document.cookie = `rankwatch_theme=${root.dataset.theme}; path=${root.dataset.prefix}/; max-age=31536000; samesite=lax`;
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
