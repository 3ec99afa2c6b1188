// How each kind of row is drawn.

import { button, fill, h, icon } from "../base/dom.js";
import { address, ask } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { cost, t } from "../base/words.js";
import { codeBlock, prose } from "./nodes.js";

/** @import { Row, Asked, Call, CallDetail, Ending, Note } from "../base/messages.js" */

const MAX_UNFOLDED_CHARS = 400;
const MARKS = { done: "check", failed: "close" };

export const callMark = (state) => (MARKS[state] ? icon(MARKS[state]) : h("span.pulse"));

export const folded = (classes, summary, ...body) =>
  h(`details${classes}`, {}, h("summary", {}, summary), ...body);

function attachments({ id, attached = [] }, agent) {
  const links = attached.map(({ name, is_image }, number) => {
    const href = address(`/attachment/${id}/${number}`, { agent });
    const shown = is_image ? h("img", { src: href, alt: name }) : [icon("clip"), name];
    return h("a", { href, title: name, target: "_blank", rel: "noreferrer" }, shown);
  });
  return links.length && h("div.attached", {}, links);
}

/** @param {Asked} row */
function asked(row, agent, isPast) {
  const { text, sender, queued, request } = row;
  const cancel = (event) => event.detail < 2 && ask("cancel", { agent, request }).catch(complain);
  return h(
    "div.asked",
    {},
    sender && h("b", {}, t("broughtBy", sender)),
    h("p", {}, text),
    attachments(row, agent),
    queued && h("div.waits", {}, t("inQueue"), !isPast && button(".quiet", cancel, t("cancel"))),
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
  element.dataset.call = id;
  element.dataset.state = state === "open" ? "working" : state;
  element.addEventListener("toggle", () => {
    if (!element.open || body.firstChild) return;
    ask("call", { agent, id, events }).then((detail) => fill(body, callDetail(detail)), complain);
  });
  return element;
}

/** @param {Note} row */
function note(row, agent) {
  const { kind, text } = row;
  if (row.attached.length) return h("div.note", {}, text, attachments(row, agent));
  if (text.length <= MAX_UNFOLDED_CHARS) return h(`p.note.${kind}`, {}, text);
  return folded(`.note.${kind}`, h("span.subject", {}, text.split("\n", 1)[0]), h("p", {}, text));
}

/** @param {Ending} row */
function ending({ status, text, usage, has_changes, request }, isPast) {
  const review = ({ target }) =>
    target.dispatchEvent(new CustomEvent("review", { bubbles: true, detail: request }));
  return h(
    "p.ending",
    { "data-state": status },
    h("b", {}, t(`state.${status}`)),
    ` · ${text || cost(usage)}`,
    has_changes && !isPast && button(".link", review, t("seeChanges")),
  );
}

/**
 * A row that `isPast`, in the timeline, has no button that acts on the present.
 * @param {Row} row
 */
export function draw(row, agent, isPast = false) {
  switch (row.type) {
    case "asked":
      return asked(row, agent, isPast);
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
      return note(row, agent);
    case "ending":
      return ending(row, isPast);
    default:
      return /** @satisfies {never} */ (row);
  }
}
