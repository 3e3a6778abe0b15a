// The banner that says when the page is stale.

import { need } from "./dom.js";

/**
 * When each of the page's connections last worked, and whether it still does.
 * @type {Map<object, {at: Date, down: boolean}>}
 */
const connections = new Map();
const loaded = new Date();

/**
 * Notes that a connection works, or is no longer needed.
 * @param {object} connection
 */
export function heard(connection) {
  connections.set(connection, { at: new Date(), down: false });
  need("offline", HTMLElement).hidden = ![...connections.values()].some(({ down }) => down);
}

/**
 * Says that the page can no longer be kept current.
 * @param {object} connection
 * @param {number} [status] The server's answer, if there was one.
 */
export function lost(connection, status) {
  const at = connections.get(connection)?.at ?? loaded;
  connections.set(connection, { at, down: true });

  const since = `This page is as of ${at.toLocaleTimeString()}.`;
  const banner = need("offline", HTMLElement);
  if (status === 401) banner.textContent = `You are signed out. ${since} Reload it to sign in.`;
  else if (status === 404) banner.textContent = `The server no longer has this. ${since}`;
  else banner.textContent = `Connection lost. ${since} Reconnecting…`;
  banner.hidden = false;
}
