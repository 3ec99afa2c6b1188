// The bar at the top: the project switcher, the team at a glance, and the list of agents.

import { recallButton } from "../panels/agent.js";
import { isBusy, stateOf, team as everyone } from "../panels/team.js";
import { agents, reveal } from "../panels/board.js";
import { $, avatar, button, fill, h, icon, iconButton, named, setText } from "../base/dom.js";
import { showState } from "../panels/panel.js";
import { focusQuestion } from "./questions.js";
import { address, ask } from "../base/server.js";
import { openSettings } from "./settings.js";
import { openStart } from "./start.js";
import { complain } from "../base/toasts.js";
import { cost as costOf, t } from "../base/words.js";

const projectName = h("b");
const working = h("span.chip", { "data-state": "working", hidden: "" });
const asking = h("button.chip", { "data-state": "asking", hidden: "", onclick: focusQuestion });
const elsewhere = h("span.chip", { "data-state": "asking", hidden: "" });
const cost = h("span.cost");
const count = h("b");
let project;
let team = [];

/** A button and the menu that it opens, whose rows are made afresh each time. */
function menu(classes, opener, rows) {
  const list = h(`div.menu${classes}`, {
    popover: "auto",
    onbeforetoggle: async ({ newState }) =>
      newState === "open" && fill(list, await rows().catch(complain)),
    onclick: ({ target }) => target.closest("button") && list.hidePopover(),
  });
  opener.popoverTargetElement = list;
  return [opener, list];
}

const about = (title, text) => h("span.title", {}, h("b", {}, title), h("span.about", {}, text));

async function projectRows() {
  return (await ask("projects")).map(({ name, path, busy, questions }) =>
    h(
      "a.item",
      { href: address("/", { project: path }), "aria-current": path === project.path && "page" },
      about(name, path),
      questions && h("span.chip", { "data-state": "asking" }, t("countAsking", questions)),
      busy && h("span.chip", { "data-state": "working" }, t("countWorking", busy)),
    ),
  );
}

function agentRow(agent) {
  const who = [avatar(agent.name), about(agent.name, agent.task || t("noTask"))];
  if (agent.state === "dismissed") return h("div.item", {}, who, recallButton(agent.name));
  const chip = h("span.chip");
  showState(chip, stateOf(agent));
  return button(".item", () => reveal(agent.name), who, chip);
}

async function agentRows() {
  const {
    present = [],
    older = [],
    gone = [],
  } = Object.groupBy(team, ({ name, state }) => {
    if (state === "dismissed") return "gone";
    return agents.has(name) ? "present" : "older";
  });
  return [
    !team.length && h("h3", {}, t("noAgents")),
    ...present.map(agentRow),
    older.length && h("h3", {}, t("olderAgents")),
    ...older.toReversed().map(agentRow),
    gone.length && h("h3", {}, t("dismissedAgents")),
    ...gone.toReversed().map(agentRow),
  ];
}

fill(
  $("top"),
  h("img", { src: "icon.svg", alt: "orq" }),
  menu(
    ".left",
    named(h("button.quiet.project", {}, projectName, elsewhere, icon("down")), t("projects")),
    projectRows,
  ),
  h("div.glance", {}, asking, working, cost),
  iconButton("plus", t("startAgent"), openStart),
  menu(
    ".right",
    h("button.quiet", {}, icon("agents"), h("span.roomy", {}, t("agents")), " ", count),
    agentRows,
  ),
  iconButton("settings", t("settings"), openSettings),
);

export function showProject(shown) {
  project = shown;
  setText(projectName, project.name);
}

export function showGlance(questions, askedElsewhere) {
  team = [...everyone.values()];
  const busy = team.filter((agent) => isBusy(agent) && agent.state !== "asking").length;
  setText(working, t("countWorking", busy));
  setText(asking, t("countAsking", questions.length));
  const total = (key) => team.reduce((sum, agent) => sum + agent.usage[key], 0);
  setText(cost, costOf({ dollars: total("dollars"), unpriced_tokens: total("unpriced_tokens") }));
  setText(elsewhere, String(askedElsewhere));
  elsewhere.title = t("askedElsewhere", askedElsewhere);
  elsewhere.hidden = !askedElsewhere;
  setText(count, String(agents.size));
  working.hidden = !busy;
  asking.hidden = !questions.length;
  document.title = `${questions.length ? `(${questions.length}) ` : ""}${project.name} · orq`;
}
