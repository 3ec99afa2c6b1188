// An agent's conversation in a terminal: the logged entries, then the draft that is streaming in.
// The only escape sequences are those written here; the server has made all others visible text.

import { h, targetOf } from "../base/dom.js";
import { markdownRows } from "./markdown.js";
import { on, tell } from "../base/server.js";
import { openTerminal } from "./terminal.js";
import { t } from "../base/words.js";
import { clip, wrap } from "./wrap.js";

const MAX_ENTRIES = 1000;
const SCROLLBACK_ROWS = 5000;
const STILL_AFTER_MS = 150;
const MOVING_REST_MS = 400;
const RESULTS = { done: "32", failed: "31", limit: "33", cancelled: "90" };
const STYLES = {
  request: "1",
  call: "36",
  observation: "90",
  error: "31",
  question: "33",
  note: "34",
  warning: "33",
  ...RESULTS,
};
const ONE_ROW = ["call", "observation", "note"];

const conversations = new Map();
const due = new Set();
let frame;
let paintedAt = 0;
let movedAt = 0;

/** One terminal a frame, and fewer while something moves, so that many streams never cost frames. */
function paintNext(now) {
  const [next] = due;
  if (now - movedAt > STILL_AFTER_MS || now - paintedAt > MOVING_REST_MS) {
    paintedAt = now;
    due.delete(next);
    next.paint();
  }
  frame = due.size && requestAnimationFrame(paintNext);
}

function rowsOf([kind, text], columns) {
  if (kind === "text") return markdownRows(text, columns);
  if (kind in RESULTS) text = `${t(`state.${kind}`)} · ${text}`;
  const rows = ONE_ROW.includes(kind) ? [clip(text, columns)] : wrap(text, columns);
  const styled = rows.map((row) => `\x1b[${STYLES[kind]}m${row}\x1b[m`);
  return kind === "request" ? ["", ...styled] : styled;
}

export class Conversation {
  element = h("div.screen");
  entries = [];
  unpainted = 0; // entries, counted from the last
  draft = "";
  draftRows = []; // as they are on screen
  afresh = true;

  /** Keys pressed in the terminal go to `input`. */
  constructor(agent, input) {
    this.agent = agent;
    this.input = input;
    conversations.set(agent, this);
  }

  setReadable(readable) {
    if (readable === this.readable) return;
    this.readable = readable;
    if (readable && !this.watched) this.watch();
    this.repaint();
  }

  watch() {
    this.watched = true;
    tell({ type: "watch", agent: this.agent });
  }

  add(entries, settled) {
    this.entries = [...this.entries, ...entries].slice(-MAX_ENTRIES);
    this.unpainted += entries.length;
    if (settled) this.draft = "";
    this.repaint();
  }

  repaint() {
    if (!this.readable) return;
    if (!frame) frame = requestAnimationFrame(paintNext);
    due.add(this);
  }

  open() {
    const options = { scrollback: SCROLLBACK_ROWS, cursorInactiveStyle: "none" };
    const terminal = openTerminal(this.element, t("conversation", this.agent), options);
    this.terminal = terminal;
    const type = () => this.input.focus({ preventScroll: true });
    terminal.textarea.tabIndex = -1;
    terminal.attachCustomKeyEventHandler(({ key, ctrlKey, metaKey }) => {
      const copying = ["Control", "Meta", "c"].includes(key) && (ctrlKey || metaKey);
      if (!(copying && terminal.hasSelection())) type();
      return false;
    });
    this.element.addEventListener("click", () => terminal.hasSelection() || type());
    terminal.onResize(() => {
      this.afresh = true;
      this.repaint();
    });
  }

  /** Writes only what changed, unless that reaches above the screen, where no cursor can go. */
  paint() {
    if (!this.readable) return;
    if (!this.terminal) this.open();
    const { cols, rows: height } = this.terminal;
    const draftRows = this.draft.trim() ? markdownRows(this.draft.trim(), cols) : [];
    const rowsFrom = (first) => [
      ...this.entries.slice(first).flatMap((entry) => rowsOf(entry, cols)),
      ...draftRows,
    ];
    const rows = rowsFrom(Math.max(0, this.entries.length - this.unpainted));
    let same = 0;
    while (same < this.draftRows.length && rows[same] === this.draftRows[same]) same++;
    const back = this.draftRows.length - same;
    const written = (rows) => rows.map((row) => `\r\n${row}`).join("");
    if (this.afresh || back >= height) {
      this.terminal.write(
        `\x1bc\x1b[?25l${written(rowsFrom(0).slice(-SCROLLBACK_ROWS)).replace(/^(\r\n)+/, "")}`,
      );
      this.afresh = !this.entries.length;
    } else if (back || rows.length > same) {
      this.terminal.write(`${"\x1b[2K\x1b[A".repeat(back)}${written(rows.slice(same))}`);
    }
    Object.assign(this, { draftRows, unpainted: 0 });
  }

  scroll(pages) {
    this.terminal?.scrollPages(pages);
  }

  close() {
    conversations.delete(this.agent);
    this.readable = false;
    this.terminal?.dispose();
  }
}

const noteMove = () => (movedAt = performance.now());
addEventListener("pointermove", ({ buttons }) => buttons && noteMove());
addEventListener("wheel", (event) => targetOf(event).closest(".screen") || noteMove(), true);
on("past", ({ agent, entries }) => {
  const conversation = conversations.get(agent);
  if (conversation) Object.assign(conversation, { entries: [], afresh: true }).add(entries, true);
});
on("entries", ({ agent, entries, settled }) => conversations.get(agent)?.add(entries, settled));
on("draft", ({ agent, text }) => {
  const conversation = conversations.get(agent);
  if (!conversation) return;
  conversation.draft += text;
  conversation.repaint();
});
on("project", () => {
  for (const conversation of conversations.values()) {
    if (conversation.watched) conversation.watch();
  }
});
// A turn that a restart cut short is asked for again, from its first word.
on("daemon", ({ up }) => {
  if (up) return;
  for (const conversation of conversations.values()) conversation.add([], true);
});
