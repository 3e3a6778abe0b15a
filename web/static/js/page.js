// What every page does: stay current, switch theme, and apply filters at once.

import { on } from "./dom.js";
import { Refresher } from "./refresh.js";

const root = document.documentElement;

const seconds = Number(document.body.dataset.refresh);
const refresher = new Refresher(seconds);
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

// The output follows its end, and holds still while the reader has scrolled up.
const log = document.getElementById("log");
if (log?.hasAttribute("data-tail")) {
  const toEnd = () => {
    if (!log.hasAttribute("data-paused")) log.scrollTop = log.scrollHeight;
  };
  log.addEventListener("scroll", () => {
    const paused = log.scrollHeight - log.scrollTop - log.clientHeight > 40;
    if (paused === log.hasAttribute("data-paused")) return;
    log.toggleAttribute("data-paused", paused);
    document.getElementById("log-paused")?.toggleAttribute("hidden", !paused);
    if (!paused && seconds) refresher.follow(location.href);
  });
  document.addEventListener("updated", toEnd);
  document.fonts.ready.then(toEnd);
  toEnd();
}
