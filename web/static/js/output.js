// The Output page.

import { refresher, seconds } from "./page.js";

// The output follows its end, and holds still while the reader has scrolled up.
const log = document.getElementById("log");
if (log?.hasAttribute("data-from-end")) log.scrollTop = log.scrollHeight;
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
