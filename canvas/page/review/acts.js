// Undo, integrate and land. Each says first what it will do, and gives what to tell afterwards.

import { confirm } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { ask } from "../base/server.js";
import { listed, t } from "../base/words.js";
import { codeBlock } from "../conversation/nodes.js";
import { verdict } from "./changes.js";

/** @import { Landed, UndoPlan } from "../base/messages.js" */

const paths = (files) => files.map((file) => file.path);
const flag = (text) => h("p.flag", {}, text);
const reasons = (files) => files.map(({ path, why }) => flag(`${path} · ${why}`));

/** `scope` is `{agent, request, all, paths, redo}`. What was `announced` asks only if in doubt. */
export async function undo(scope, { announced = false } = {}) {
  /** @type {UndoPlan} */
  const plan = await ask("plan_undo", scope);
  const caveats = [...reasons(plan.left), ...plan.notes.map(flag)];
  if (plan.unrecorded) caveats.push(flag(t("unrecorded", plan.unrecorded)));
  // The daemon takes an undo of what is undone already for a redo, and the user did not.
  if (!plan.files.length || plan.earlier || plan.redo !== scope.redo)
    return [t("nothingToUndo"), ...caveats];
  const item = ({ path, observed }) =>
    h("li", {}, path, " ", observed && h("small", {}, t("file.observed")));
  const verb = plan.redo ? "redo" : "undo";
  const list = h("ul", {}, plan.files.map(item));
  const isPlain = announced && !caveats.length && !plan.files.some((file) => file.observed);
  if (!(isPlain || (await confirm(t(`${verb}These`), t(verb), list, caveats)))) return;
  const done = await ask("undo", { ...scope, confirmed: paths([...plan.files, ...plan.left]) });
  const told = t(done.redone ? "redone" : "undone", scope.agent, listed(paths(done.files)));
  return [told, ...reasons(done.left)];
}

export async function integrate(agent, markers = false) {
  const yes = t(markers ? "withMarkers" : "integrate");
  if (await confirm(t("integrateWork", agent), yes, t("integrateHint")))
    return [await ask("integrate", { agent, markers })];
}

export async function land(agent, request, tell) {
  const value = agent.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  const branch = h("input", { "aria-label": t("branch"), spellcheck: "false", value });
  if (!(await confirm(t("landAs"), t("land"), t("landHint"), branch))) return;
  tell([t("landing")]);
  /** @type {Landed} */
  const landed = await ask("land", { agent, request, branch: branch.value.trim() });
  const { made, check, blocked, left, notes, description } = landed;
  return [
    h("div.totals", {}, t(made ? "landed" : "notLanded", landed.branch), check && verdict(check)),
    check && check.exit !== 0 && codeBlock([check.output], t("output")),
    ...blocked.flatMap((file) => [...reasons([file]), file.lines && codeBlock([file.lines])]),
    ...reasons(left),
    ...notes.map(flag),
    made && codeBlock([description], t("description")),
  ];
}
