// How each kind of row is drawn.

import { button, fill, h, icon } from "../base/dom.js";
import { ask } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { cost, t } from "../base/words.js";
import { codeBlock, prose } from "./nodes.js";

/** @import { Row, Asked, Call, CallDetail, Ending, Note } from "../base/messages.js" */

const MAX_UNFOLDED_CHARS = 400;
const MARKS = { done: "check", failed: "close" };

export const callMark = (state) => (MARKS[state] ? icon(MARKS[state]) : h("span.pulse"));

export const folded = (classes, summary, ...body) =>
  h(`details${classes}`, {}, h("summary", {}, summary), ...body);

/** @param {Asked} row */
function asked({ text, sender, queued, request }, agent) {
  const cancel = (event) => event.detail < 2 && ask("cancel", { agent, request }).catch(complain);
  return h(
    "div.asked",
    {},
    sender && h("b", {}, t("broughtBy", sender)),
    h("p", {}, text),
    queued && h("div.waits", {}, t("inQueue"), button(".quiet", cancel, t("cancel"))),
  );
}

/** @param {CallDetail} detail */
const callDetail = ({ diff, arguments: given, output }) => [
  diff.length && codeBlock(diff, t("diff")),
  ...Object.entries(given).map(([name, value]) => codeBlock([value], name)),
  output && codeBlock([output], t("output")),
];

/** @param {Call} row */
function call({ call: id, name, subject, state, outcome, events }, agent) {
  const body = h("div.opened");
  const summary = [
    callMark(state),
    h("b", {}, name),
    " ",
    h("span.subject", {}, subject),
    " ",
    h("span.outcome", {}, outcome),
  ];
  const element = folded(".call", summary, body);
  element.dataset.state = state === "open" ? "working" : state;
  element.addEventListener("toggle", () => {
    if (!element.open || body.firstChild) return;
    ask("call", { agent, id, events }).then((detail) => fill(body, callDetail(detail)), complain);
  });
  return element;
}

/** @param {Note} row */
function note({ kind, text }) {
  if (text.length <= MAX_UNFOLDED_CHARS) return h(`p.note.${kind}`, {}, text);
  return folded(`.note.${kind}`, h("span.subject", {}, text.split("\n", 1)[0]), h("p", {}, text));
}

/** @param {Ending} row */
const ending = ({ status, text, usage }) =>
  h(
    "p.ending",
    { "data-state": status },
    h("b", {}, t(`state.${status}`)),
    ` · ${text || cost(usage)}`,
  );

/** @param {Row} row */
export function draw(row, agent) {
  switch (row.type) {
    case "asked":
      return asked(row, agent);
    case "said":
      return prose(row.nodes);
    case "thought":
      return folded(".thought", t("thought"), h("p", {}, row.text));
    case "call":
      return call(row, agent);
    case "wake": {
      const receipts = folded(".wake", t("woken", row.results), h("p", {}, row.text));
      receipts.open = true;
      return receipts;
    }
    case "note":
      return note(row);
    case "ending":
      return ending(row);
    default:
      return /** @satisfies {never} */ (row);
  }
}
