// The banner that says when the page is stale.

import { need } from "./dom.js";

let lastHeard = new Date();

/** Notes that the server answered. */
export function heard() {
  lastHeard = new Date();
  need("offline", HTMLElement).hidden = true;
}

/**
 * Says that the page can no longer be kept current.
 * @param {number} [status] The server's answer, if there was one.
 */
export function lost(status) {
  const since = `This page is as of ${lastHeard.toLocaleTimeString()}.`;
  const banner = need("offline", HTMLElement);
  if (status === 401) banner.textContent = `You are signed out. ${since} Reload it to sign in.`;
  else if (status === 404) banner.textContent = `The server no longer has this. ${since}`;
  else banner.textContent = `Connection lost. ${since} Reconnecting…`;
  banner.hidden = false;
}
