// Questions as cards. The daemon's list decides which there are, so an answer from anywhere removes one.

import { agents, approach, reframe } from "../panels/board.js";
import { $, avatar, button, h, icon, named } from "../base/dom.js";
import { ask } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

/** @type {[RegExp, string][]} */
const DIFF_CLASSES = [
  [/^(@@|--- |\+\+\+ )/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];
const SETTLE_MS = 400;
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

function card(question) {
  const { id, kind, agent, chain, line, rules } = question;
  const note = h("input", { placeholder: t("why"), "aria-label": t("why") });
  const choice = (answer, classes, label) =>
    button(
      classes,
      (event) => event.detail < 2 && ask("answer", { id, answer, why: note.value }).catch(complain),
      label,
    );
  const other = line && (line.asker.session === question.session ? line.peer : line.asker);
  const title = t(
    `ask.${kind}`,
    agent,
    other && `${other.agent} (${other.project.split("/").at(-1)})`,
  );
  const visit = button(
    ".tool",
    () => agents.has(agent) && approach(agents.get(agent)),
    avatar(agent),
  );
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
    line ? terms(question) : call(question),
    question.preview && preview(question),
    rules.length &&
      h(
        "p.rules",
        {},
        t("alwaysSaves"),
        rules.flatMap((rule) => [" ", h("code", {}, rule)]),
      ),
    note,
    h(
      "div.choices",
      {},
      choice("no", ".plain", t(`no.${kind}`)),
      rules.length && choice("always", ".plain", t("always")),
      choice("yes", ".primary", t(`yes.${kind}`)),
    ),
  );
}

/** A card that comes or moves takes no click at first: the pointer was there for something else. */
function settle(element) {
  element
    .querySelector(".choices")
    .animate({ pointerEvents: ["none", "none"], opacity: [0.3, 1] }, SETTLE_MS);
}

export function showQuestions(questions) {
  const before = [...cards.keys()];
  const open = new Set(questions.map((question) => question.id));
  for (const [id, element] of cards) {
    if (open.has(id)) continue;
    if (element.contains(document.activeElement)) (element.nextSibling ?? $("board")).focus();
    element.remove();
    cards.delete(id);
  }
  for (const question of questions) {
    if (!cards.has(question.id)) cards.set(question.id, $("questions").appendChild(card(question)));
  }
  for (const [place, [id, element]] of [...cards].entries()) {
    if (id !== before[place]) settle(element);
  }
  if (!before.length !== !cards.size) reframe();
}

export const focusQuestion = () => cards.values().next().value?.focus();
