// Talking to the canvas process: one socket for what it tells, and a POST for each thing asked of it.

import { t } from "./words.js";

/** @import { FromPage, ToPage } from "./messages.js" */

const RECONNECT_MS = 1000;
const here = new URLSearchParams(location.search);
const listeners = new EventTarget();

/** The address of `path` for this project. It carries the secret, which no cookie could keep. */
export function address(path, query = {}) {
  const shared = { token: here.get("token"), project: here.get("project") ?? "" };
  return `${location.origin}${path}?${new URLSearchParams({ ...shared, ...query })}`;
}

export const socketTo = (path, query) => new WebSocket(address(path, query).replace("http", "ws"));

/** Throws an Error whose message can be shown, and whose `reason` may have words of its own. */
export async function ask(action, body = {}, query = {}) {
  const response = await fetch(address(`/api/${action}`, query), {
    method: "POST",
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => Promise.reject(new Error(t("canvasDown"))));
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (response.ok) return answer;
  throw new Error(answer.reason ? t(answer.reason, answer.error) : answer.error);
}

/**
 * @template {ToPage["type"] | "closed"} Type
 * @param {Type} type
 * @param {(message: Extract<ToPage, {type: Type}>) => unknown} listener
 */
export const on = (type, listener) =>
  listeners.addEventListener(type, (event) => listener(/** @type {CustomEvent} */ (event).detail));
const announce = (type, detail) => listeners.dispatchEvent(new CustomEvent(type, { detail }));

let socket;

/** @param {FromPage} message */
export function tell(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

export function connect() {
  socket = socketTo("/live");
  socket.onmessage = ({ data }) => {
    for (const message of JSON.parse(data)) announce(message.type, message);
  };
  socket.onclose = () => {
    announce("closed");
    setTimeout(connect, RECONNECT_MS);
  };
}
