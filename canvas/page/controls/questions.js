// Questions as cards. The daemon's list decides which there are, so an answer from anywhere removes one.

import { reframe, reveal } from "../panels/board.js";
import { $, avatar, button, h, icon, named } from "../base/dom.js";
import { aimed } from "../base/aim.js";
import { field, releaseFocus } from "../base/typing.js";
import { ask } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

/** @type {[RegExp, string][]} */
const DIFF_CLASSES = [
  [/^(@@|--- |\+\+\+ )/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];
const cards = new Map();

function preview({ preview, is_diff: isDiff }) {
  const classOf = (line) => DIFF_CLASSES.find(([pattern]) => pattern.test(line))?.[1] ?? "same";
  const lines = () =>
    preview
      .trimEnd()
      .split("\n")
      .map((line) => h(`span.${classOf(line)}`, {}, `${line}\n`));
  return h("pre", { tabindex: 0 }, isDiff ? lines() : preview);
}

/** The call, unless its preview says it all, and what makes it more than an ordinary one. */
const call = ({ tool, subject, preview, guards }) => [
  h("p", {}, h("b", {}, tool), subject !== preview && ` ${subject}`),
  ...guards.map((guard) => h("p.flag", {}, icon("alert"), t(`guard.${guard}`))),
];

/** What a yes to a line would allow. */
function terms({ line, missing }) {
  const facts = { topic: line.topic, balance: t("messages", line.granted), missing };
  const rows = Object.entries(facts).filter(([, fact]) => fact);
  return h(
    "dl",
    {},
    rows.flatMap(([key, fact]) => [h("dt", {}, t(key)), " ", h("dd", {}, fact), " "]),
  );
}

const send = (id, answer, why = "") => ask("answer", { id, answer, why }).catch(complain);

/** A call or a line, which the user allows or not. */
function decision(question) {
  const { id, kind, line, rules_in_words: rules } = question;
  const note = h("input", { placeholder: t("why"), "aria-label": t("why") });
  const choice = (answer, classes, label) =>
    button(classes, () => send(id, answer, note.value), label);
  const allowed = rules.flatMap((rule) => [" ", h("code", {}, rule)]);
  const choices = h(
    "div.choices",
    {},
    choice("no", ".plain", t(`no.${kind}`)),
    rules.length && choice("always", ".plain", t("always")),
    choice("yes", ".primary", t(`yes.${kind}`)),
  );
  return [
    line ? terms(question) : call(question),
    question.preview && preview(question),
    rules.length && h("p.rules", {}, t("alwaysAllows"), allowed),
    note,
    aimed(choices),
  ].flat();
}

/** The agent's own question, which takes one of its options or any text. */
function ownQuestion({ id, text, options = [] }) {
  const reply = () => input.value.trim() && send(id, input.value);
  const input = field(`answer ${id}`, {
    placeholder: t("yourAnswer"),
    "aria-label": t("yourAnswer"),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      reply();
    },
  });
  const offered = options.map((option) => button(".plain", () => send(id, option), option));
  return [
    h("p.own", {}, text),
    offered.length && aimed(h("div.offered", {}, offered)),
    input,
    aimed(h("div.choices", {}, button(".primary", reply, t("answer")))),
  ];
}

/** @param {import("../base/messages.js").QuestionView} question */
function card(question) {
  const { id, kind, agent, chain, line } = question;
  const other = line && (line.asker.session === question.session ? line.peer : line.asker);
  const title = t(
    `ask.${kind}`,
    agent,
    other && `${other.agent} (${other.project.split("/").at(-1)})`,
  );
  const visit = button(".tool", () => reveal(agent), avatar(agent));
  return h(
    "article.card",
    { "data-question": id, "aria-label": title, tabindex: -1 },
    h(
      "header",
      {},
      named(visit, t("goTo", agent)),
      h(
        "div.title",
        {},
        h("h3", {}, title),
        chain.length > 1 && h("p.about", {}, chain.join(" › ")),
      ),
    ),
    kind === "question" ? ownQuestion(question) : decision(question),
  );
}

export function showQuestions(questions) {
  const before = cards.size;
  const open = new Set(questions.map((question) => question.id));
  for (const [id, element] of cards) {
    if (open.has(id)) continue;
    releaseFocus(element);
    element.remove();
    cards.delete(id);
  }
  for (const question of questions) {
    if (!cards.has(question.id)) cards.set(question.id, $("questions").appendChild(card(question)));
  }
  if (!before !== !cards.size) reframe();
}

export const focusQuestion = () => cards.values().next().value?.focus();
