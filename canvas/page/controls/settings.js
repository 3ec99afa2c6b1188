// The settings dialog. Its values are the daemon's; a control shows what was saved, not what was clicked.

import { $, fill, h, iconButton } from "../base/dom.js";
import { ask, on } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

const LINE_BALANCES = [2, 4, 6, 10, 20];
const THEMES = ["system", "light", "dark"];
/** @type {[string, string][]} */
const KEYS = [
  ["/", "order"],
  ["A", "startAgent"],
  ["M", "speak"],
  ["Q", "questions"],
  ["P N", "key.panels"],
  ["Enter", "key.type"],
  ["Ctrl+C", "key.stop"],
  ["Esc F6", "key.leave"],
  ["← ↑ → ↓", "key.move"],
  ["Shift+→", "key.resize"],
  ["+ −", "key.zoom"],
  ["0", "fit"],
  ["?", "settings"],
];

const dialog = /** @type {HTMLDialogElement} */ ($("settings"));
const problem = h("p.flag", { role: "alert" });
export const settings = {};

export function change(key, value) {
  fill(problem);
  ask("set", { key, value }).catch((error) => {
    show();
    if (dialog.open) fill(problem, error.message);
    else complain(error);
  });
}

function choose(key, values, label) {
  const onchange = ({ target }) => change(key, values[target.selectedIndex]);
  return h(
    "select",
    { onchange },
    values.map((value) => h("option", { value }, label(value))),
  );
}

const controls = {
  "canvas.subagents": h("input", {
    type: "checkbox",
    role: "switch",
    onchange: ({ target }) => change("canvas.subagents", target.checked),
  }),
  "lines.balance": choose("lines.balance", LINE_BALANCES, String),
  "voice.model": h("input", {
    spellcheck: "false",
    onchange: ({ target }) => change("voice.model", target.value.trim() || null),
  }),
  theme: choose("theme", THEMES, (theme) => t(`theme.${theme}`)),
};

function show() {
  for (const [key, control] of Object.entries(controls)) {
    control[control.type === "checkbox" ? "checked" : "value"] = settings[key] ?? "";
  }
}

function row(key, label, hint) {
  controls[key].ariaLabel = t(label);
  return h(
    "label.row",
    {},
    h("span", {}, t(label), hint && h("small", {}, t(hint))),
    controls[key],
  );
}

const section = (title, ...rows) =>
  h("section", { "aria-label": t(title) }, h("h3", {}, t(title)), ...rows);
const keyRow = ([keys, label]) =>
  h(
    "li",
    {},
    t(label),
    h(
      "span",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
  );

dialog.ariaLabel = t("settings");
dialog.setAttribute("closedby", "any");
fill(
  dialog,
  h(
    "header",
    {},
    h("h2", {}, t("settings")),
    iconButton("close", t("close"), () => dialog.close()),
  ),
  problem,
  section(
    "agents",
    row("canvas.subagents", "showSubagents", "showSubagentsHint"),
    row("lines.balance", "lines", "linesHint"),
  ),
  section("voice", row("voice.model", "voiceModel", "voiceModelHint")),
  section("appearance", row("theme", "theme")),
  section("keys", h("ul.keys", {}, KEYS.map(keyRow))),
);

on("settings", ({ values }) => {
  Object.assign(settings, values);
  show();
});

export const openSettings = () => dialog.showModal();
