// Where keys go: to the field in which the user was typing, or nowhere. Unsent text is kept.

import { $, h, targetOf } from "./dom.js";
import { keep, kept } from "./kept.js";
import { warn } from "./toasts.js";
import { t } from "./words.js";

const MAX_ROWS = 6;

/** A field that grows with its text, and keeps it under `key`. Change its text with `write`. */
export function field(key, attributes) {
  const input = h("textarea", { rows: 1, ...attributes });
  input.addEventListener("input", () => {
    input.rows = Math.min(MAX_ROWS, input.value.split("\n", MAX_ROWS).length);
    keep(key, input.value);
  });
  write(input, kept(key) ?? "");
  return input;
}

export function write(input, text) {
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

/** Call it before `element` goes. Keys meant for it must not become shortcuts, or go elsewhere. */
export function releaseFocus(element) {
  if (element.contains(document.activeElement)) $("nowhere").focus({ preventScroll: true });
}

export const isTyping = () =>
  document.activeElement.matches(".prompt textarea:not(:placeholder-shown), .shell textarea");

export const goesNowhere = (event) => targetOf(event) === $("nowhere");

let warned = false;
$("nowhere").addEventListener("focus", () => (warned = false));
$("nowhere").addEventListener("keydown", ({ key }) => {
  if (warned || key.length > 1) return;
  warned = true;
  warn(t("keysGoNowhere"));
});
