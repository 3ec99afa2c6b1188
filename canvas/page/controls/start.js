// The form that starts an agent with a type, a model, a check, a worktree or several attempts.

import { Attachments, uploads } from "../base/attachments.js";
import { sheet } from "../base/dialogs.js";
import { fill, h } from "../base/dom.js";
import { ask } from "../base/server.js";
import { toast } from "../base/toasts.js";
import { field, write } from "../base/typing.js";
import { t } from "../base/words.js";

const problem = h("p.flag", { role: "alert" });
const complain = (error) => fill(problem, error.message);
const text = (attributes) => h("input", { spellcheck: "false", ...attributes });
const labelled = (label, control) => h("label", {}, t(label), control);
const option = (value) => h("option", { value }, value);

const task = field("unsent start", { required: "", autofocus: "", onkeydown: sendOnEnter });
const attachments = new Attachments(task, complain);
const name = text({ placeholder: t("anyName") });
const type = h("select", { "aria-label": t("type") });
const model = text({ placeholder: t("usualModel"), list: "models" });
const models = h("datalist", { id: "models" });
const check = text({ placeholder: t("checkHint") });
const tries = h("input", { type: "number", min: 1, value: 1, oninput: showTries });
const triesHint = h("p.hint", { hidden: "" }, t("triesHint"));
const worktree = h("input", { type: "checkbox", role: "switch" });
const submit = h("button.primary", {}, t("start"));
const form = h(
  "form",
  { onsubmit: start },
  labelled("task", task),
  attachments.element,
  labelled("name", name),
  labelled("type", type),
  labelled("model", model),
  labelled("check", check),
  labelled("tries", tries),
  h("label", {}, worktree, t("ownWorktree")),
  triesHint,
  problem,
  h("div.choices", {}, attachments.button, submit),
  models,
);
attachments.takeDropsOn(form);

function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
}

function showTries() {
  const several = tries.valueAsNumber > 1;
  triesHint.hidden = !several;
  worktree.disabled = several; // each attempt has one
}

const opening = () => ({
  type: type.value,
  models: model.value.split(/[\s,]+/).filter(Boolean),
  check: check.value.trim(),
  worktree: worktree.checked && !worktree.disabled,
  tries: tries.valueAsNumber > 1 ? tries.valueAsNumber : 0,
});

async function start(event) {
  event.preventDefault();
  if (submit.disabled) return;
  submit.disabled = true;
  try {
    const sent = await ask("send", {
      agent: name.value.trim(),
      text: task.value,
      opening: opening(),
      attachments: await uploads(attachments.files),
    });
    form.closest("dialog")?.close();
    form.reset();
    write(task, "");
    attachments.take();
    showTries();
    toast([t("created", sent.agent), ...sent.warnings].join(" "));
  } catch (error) {
    complain(error);
  }
  submit.disabled = false;
}

export function startNamed(agent) {
  name.value = agent;
  openStart();
}

export function openStart() {
  fill(problem);
  sheet(".start", t("startAgent"), [], form);
  ask("choices").then((choices) => {
    const chosen = type.value;
    const others = choices.types.filter((each) => each && each !== "orq");
    fill(type, h("option", { value: "" }, "orq"), others.map(option));
    type.value = others.includes(chosen) ? chosen : "";
    fill(models, choices.models.map(option));
  }, complain);
}
