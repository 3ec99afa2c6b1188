// The page: it shows what the canvas process tells it, and keeps no state of the agents but that.

import { restore, reveal, showEverything, showPanels, tidy } from "./panels/board.js";
import { team } from "./panels/team.js";
import { camera, view, zoomBy } from "./layout/camera.js";
import { $, button, fill, h, giveHues, icon, iconButton, named, setText } from "./base/dom.js";
import { ZOOM_STEP } from "./controls/keys.js";
import { showQuestions } from "./controls/questions.js";
import { address, connect, on } from "./base/server.js";
import { settings } from "./controls/settings.js";
import { restyleTerminals } from "./terminal/terminal.js";
import { toast } from "./base/toasts.js";
import { showGlance, showProject } from "./controls/top.js";
import { language, t } from "./base/words.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let wanted = new URLSearchParams(location.search).get("agent");
let daemonWasDown = false;

function showTheme() {
  const { theme = "system" } = settings;
  const system = prefersDark.matches ? "dark" : "light";
  const shown = theme === "system" ? system : theme;
  if (shown === document.documentElement.dataset.theme) return;
  document.documentElement.dataset.theme = shown;
  restyleTerminals();
}

const showBanner = (text) => fill($("banner"), text && [icon("alert"), text]);

on("project", ({ layout, ...project }) => {
  showProject(project);
  restore(layout);
});
on("team", ({ names, changed, folded, questions, questions_elsewhere, subagents }) => {
  const latest = new Map([...team, ...changed.map((a) => /** @type {const} */ ([a.name, a]))]);
  const grew = names.length !== team.size;
  team.clear();
  for (const name of names) team.set(name, latest.get(name));
  if (grew) giveHues([...team.values()]);
  showQuestions(questions);
  showPanels(folded, subagents);
  showGlance(questions, questions_elsewhere);
  if (team.has(wanted)) {
    reveal(wanted);
    history.replaceState(null, "", address("/"));
    wanted = null;
  }
});
on("daemon", ({ up, problem, stopped }) => {
  showBanner(stopped ? t("daemonStopped") : problem || (!up && t("daemonDown")));
  if (up && daemonWasDown) toast(t("daemonBack"));
  daemonWasDown = !up;
});
on("closed", () => showBanner(t("canvasDown")));
on("settings", showTheme);
prefersDark.addEventListener("change", showTheme);

const percent = button(".quiet", () => zoomBy(1 / view.zoom), "100%");
camera.addEventListener("move", () => setText(percent, `${Math.round(view.zoom * 100)}%`));
fill(
  $("zoom"),
  iconButton("minus", t("zoomOut"), () => zoomBy(1 / ZOOM_STEP)),
  named(percent, t("zoomReset")),
  iconButton("plus", t("zoomIn"), () => zoomBy(ZOOM_STEP)),
  iconButton("fit", t("fit"), showEverything),
  iconButton("tidy", t("tidy"), tidy),
);
fill(
  $("empty"),
  h("img", { src: "icon.svg", alt: "" }),
  h("h1", {}, t("noAgents")),
  h("p", {}, t("noAgentsHint")),
);
document.documentElement.lang = language;
$("board").ariaLabel = t("canvas");
$("questions").ariaLabel = t("questions");
showTheme();
connect();
