// Dialogs that come and go. Toasts lie under them, so each tells its own news.

import { aimed } from "./aim.js";
import { button, h, iconButton } from "./dom.js";
import { t } from "./words.js";

function open(classes, label, ...content) {
  const dialog = h(`dialog${classes}`, { "aria-label": label }, ...content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A dialog with a title, `controls` beside it, and a cross. */
export function sheet(classes, title, controls, ...content) {
  const close = iconButton("close", t("close"), () => dialog.close());
  const header = h("header", {}, h("h2", {}, title), controls, close);
  const dialog = open(`.sheet${classes}`, title, header, ...content);
  return dialog;
}

/** Whether the user pressed the button named `yes`, and meant to. */
export function confirm(question, yes, ...consequence) {
  const cancel = button(".plain", () => dialog.close(), t("cancel"));
  const agree = button(".primary", () => dialog.close("yes"), yes);
  const dialog = open(
    ".confirm",
    question,
    h("h2", {}, question),
    h("div.consequence", {}, ...consequence),
    h("div.choices", {}, cancel, aimed(h("div", {}, agree))),
  );
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}
