// Changed files with their lines, and the check's verdict.

import { button, fill, h, named } from "../base/dom.js";
import { ask } from "../base/server.js";
import { field, write } from "../base/typing.js";
import { t } from "../base/words.js";
import { commentText } from "./comment.js";

/** @import { ChangedFile, Changes, DiffLine } from "../base/messages.js" */

const LINES_AT_A_TIME = 1000;
const LINES_OPEN_AT_FIRST = 1500;
const SIGNS = { added: "+", removed: "−" };

const counts = (added, removed) =>
  h("span.counts", {}, h("ins", {}, `+${added}`), " ", h("del", {}, `−${removed}`));

export function verdict({ command, exit }) {
  const outcome = exit === 0 ? "done" : "failed";
  const state = exit === null ? "idle" : outcome;
  const chip = h("span.chip", { "data-state": state }, t(`check.${state}`, exit));
  return h("span.verdict", {}, chip, h("code", {}, command));
}

function commentBox(path, line, agent) {
  const [, old, now] = line;
  const problem = h("p.flag", { role: "alert" });
  const send = async () => {
    if (!input.value.trim() || submit.disabled) return;
    submit.disabled = true;
    try {
      await ask("send", { agent, text: commentText(path, line, input.value) });
      fill(box, h("p", {}, input.value), h("p.about", {}, t("sent", agent)));
      write(input, "");
    } catch (error) {
      fill(problem, error.message);
    }
    submit.disabled = false;
  };
  const input = field(`comment ${agent} ${path} ${old} ${now}`, {
    "aria-label": t("commentOn", now ?? old),
    onkeydown: (event) => {
      if (event.key === "Escape") box.remove();
      else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send();
      else return;
      event.preventDefault();
    },
  });
  const submit = button(".primary", send, t("sendTo", agent));
  const cancel = button(".plain", () => box.remove(), t("cancel"));
  const box = h("div.comment", {}, input, problem, h("div.choices", {}, cancel, submit));
  return box;
}

/** @param {DiffLine} line */
function lineRow(path, line, agent) {
  const [kind, old, now, text] = line;
  const comment = () => {
    if (!row.nextElementSibling?.querySelector("textarea"))
      row.after(commentBox(path, line, agent));
    row.nextElementSibling.querySelector("textarea").focus();
  };
  const takesComment = agent && kind !== "about";
  const number = takesComment
    ? named(button(".number", comment), t("commentOn", now ?? old))
    : h("span.number");
  number.dataset.number = now ?? old ?? "";
  const row = h(
    `div.line.${kind}`,
    {},
    number,
    h("code", { "data-sign": SIGNS[kind] ?? "" }, text),
  );
  return row;
}

/** @param {ChangedFile} file */
function fileSection({ view, label, lines }, { commentsTo = "", buttonFor = undefined }) {
  const agent = commentsTo && (view.worktree || commentsTo);
  const body = h("div.lines");
  const showFrom = (start) => {
    const end = start + LINES_AT_A_TIME;
    body.append(...lines.slice(start, end).map((line) => lineRow(view.path, line, agent)));
    if (end >= lines.length) return;
    const more = () => {
      rest.remove();
      showFrom(end);
    };
    const rest = button(
      ".quiet",
      more,
      t("moreLines", Math.min(LINES_AT_A_TIME, lines.length - end)),
    );
    body.append(rest);
  };
  const marks = [
    view.kind !== "changed" && t(`file.${view.kind}`),
    view.undone && t("file.undone"),
    view.observed && t("file.observed"),
    view.worktree && t("file.worktree", view.worktree),
  ];
  const summary = h(
    "summary",
    {},
    h("b", {}, label),
    h("span.marks", {}, marks.filter(Boolean).join(" · ")),
    view.added !== null && counts(view.added, view.removed),
    buttonFor?.(view),
  );
  const section = h("details.file", { "data-undone": view.undone }, summary, body);
  const draw = () => body.firstChild || showFrom(0);
  section.addEventListener("toggle", draw);
  return { section, draw };
}

/**
 * `commentsTo` is the agent that gets comments, and `buttonFor(file)` goes in a file's heading.
 * @param {Changes} changes
 */
export function drawChanges({ files, notes, check, unrecorded }, options = {}) {
  const total = (key) => files.reduce((sum, { view }) => sum + view[key], 0);
  const many = files.length === 1 ? t("oneFile") : t("files", files.length);
  let room = LINES_OPEN_AT_FIRST;
  const sections = files.map((file) => {
    const { section, draw } = fileSection(file, options);
    if (file.lines.length <= room && file.view.added !== null && !file.view.undone) {
      room -= file.lines.length;
      section.open = true;
      draw();
    }
    return section;
  });
  return h(
    "div.changes",
    {},
    h(
      "div.totals",
      {},
      h("b", {}, files.length ? many : t("noChanges")),
      files.length && counts(total("added"), total("removed")),
      check && verdict(check),
    ),
    unrecorded && h("p.flag", {}, t("unrecorded", unrecorded)),
    notes.map((note) => h("p.flag", {}, note)),
    sections,
  );
}
