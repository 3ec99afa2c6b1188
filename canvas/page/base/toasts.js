// Short messages above the command bar.

import { $, h, icon, iconButton } from "./dom.js";
import { t } from "./words.js";

const NEWS_MS = 5000;
const PROBLEM_MS = 15000;
const MAX_TOASTS = 3;

function show(kind, text, milliseconds, action) {
  const element = h(
    `div.toast.${kind}`,
    { role: kind === "problem" && "alert" },
    icon(kind === "problem" ? "alert" : "check"),
    h("span", {}, text),
    action,
    iconButton("close", t("close"), () => element.remove()),
  );
  if (action) action.addEventListener("click", () => element.remove());
  $("toasts").append(element);
  if ($("toasts").children.length > MAX_TOASTS) $("toasts").firstChild.remove();
  setTimeout(() => element.remove(), milliseconds);
}

export const toast = (text, action) => show("news", text, action ? PROBLEM_MS : NEWS_MS, action);
export const warn = (text) => show("problem", text, PROBLEM_MS);
export const complain = (error) => warn(error.message);
