// An agent's conversation as a document: a section for each request, and the reply that streams in.

import { button, h, targetOf } from "../base/dom.js";
import { keep, kept } from "../base/kept.js";
import { on, tell } from "../base/server.js";
import { releaseFocus } from "../base/typing.js";
import { t } from "../base/words.js";
import { build } from "./nodes.js";
import { draw } from "./rows.js";

/** @import { Draft, Row } from "../base/messages.js" */

const FIRST_EVENTS = 400;
const STILL_AFTER_MS = 150;
const MOVING_REST_MS = 400;
const NEAR_END_PX = 8;

const conversations = new Map();
const due = new Set();
let frame;
let paintedAt = 0;
let movedAt = 0;

/** One conversation a frame, and fewer while something moves, so that streams never cost frames. */
function paintNext(now) {
  const [next] = due;
  if (now - movedAt > STILL_AFTER_MS || now - paintedAt > MOVING_REST_MS) {
    paintedAt = now;
    due.delete(next);
    next.paint();
  }
  frame = due.size && requestAnimationFrame(paintNext);
}

export class Conversation {
  shown = new Map(); // id: {element, json}
  sections = new Map(); // by request
  /** @type {Map<string, Row>} */
  unpainted = new Map();
  outputs = new Map(); // call: the element with its last lines, while it runs
  watched = false;
  running = 0; // the request that the draft belongs to
  page = h("div.page");

  constructor(agent) {
    this.agent = agent;
    this.place = kept(`place ${agent}`); // {id, offset, events}, unless the reader is at the end
    this.events = this.place?.events ?? FIRST_EVENTS;
    this.following = !this.place;
    this.earlier = button(".plain.earlier", () => this.watch(this.events * 2), t("earlier"));
    this.earlier.hidden = true;
    this.element = h(
      "div.conversation.scrolls",
      {
        role: "region",
        "aria-label": t("conversation", agent),
        onscroll: () => this.scrolled(),
        onclick: ({ target }) => {
          if (target.closest("summary")) this.following = false; // so the row stays under the pointer
        },
      },
      this.earlier,
      this.page,
    );
    this.resizes = new ResizeObserver(() => this.follow());
    this.resizes.observe(this.element);
    this.dropDraft();
    conversations.set(agent, this);
  }

  setReadable(readable) {
    if (readable === this.readable) return;
    this.readable = readable;
    if (readable && !this.watched) this.watch();
    this.repaint();
  }

  watch(events = this.events) {
    [this.watched, this.events] = [true, events];
    tell({ type: "watch", agent: this.agent, events });
  }

  /** @param {Row[]} rows */
  add(rows) {
    for (const row of rows) {
      this.unpainted.set(row.id, row);
      if (row.type !== "call" || row.state === "open") continue;
      this.outputs.get(row.call)?.remove();
      this.outputs.delete(row.call);
    }
    this.repaint();
  }

  showOutput(call, text) {
    if (!this.outputs.has(call)) this.outputs.set(call, h("pre.live"));
    this.outputs.get(call).textContent = text;
    this.repaint();
  }

  paintOutputs() {
    for (const [call, output] of this.outputs) {
      if (output.isConnected) continue;
      const running = `.call[data-state="working"][data-call="${CSS.escape(call)}"]`;
      this.page.querySelector(running)?.after(output);
    }
  }

  showPast(rows, hasEarlier) {
    if (this.shown.size) this.place = this.placeNow();
    releaseFocus(this.earlier);
    this.earlier.hidden = !hasEarlier;
    this.unpainted.clear();
    this.afresh = true;
    this.add(rows);
  }

  dropDraft() {
    this.staleDraft ??= this.draft?.element;
    const [thinking, settled, unsettled] = [h("p.thinking"), h("div"), h("div")];
    const element = h("div.draft", {}, thinking, h("div.prose", {}, settled, unsettled));
    this.draft = { element, thinking, settled, unsettled, unpainted: [] };
  }

  /** @param {Draft} more */
  addToDraft(more) {
    const last = this.draft.unpainted.at(-1);
    if (last) last.unsettled = [];
    this.draft.unpainted.push(more);
    this.repaint();
  }

  repaint() {
    if (!this.readable) return;
    if (!frame) frame = requestAnimationFrame(paintNext);
    due.add(this);
  }

  paint() {
    if (!this.readable) return;
    const before = this.shown;
    if (this.afresh) {
      [this.shown, this.sections] = [new Map(), new Map()];
      releaseFocus(this.page);
      this.page.replaceChildren();
    }
    this.staleDraft?.remove();
    this.staleDraft = undefined;
    for (const row of this.unpainted.values()) this.paintRow(row, before.get(row.id));
    this.unpainted.clear();
    this.paintOutputs();
    this.paintDraft();
    if (this.afresh && this.place) this.goTo(this.place);
    this.afresh = false;
    this.follow();
  }

  /** @param {Row} row */
  paintRow(row, old) {
    const json = JSON.stringify(row);
    const element = old?.json === json ? old.element : draw(row, this.agent);
    if (old?.element.open) element.open = true;
    if (old?.element.isConnected) {
      releaseFocus(old.element);
      old.element.replaceWith(element);
    } else this.sectionOf(row.request).append(element);
    this.shown.set(row.id, { element, json });
  }

  paintDraft() {
    const { element, thinking, settled, unsettled, unpainted } = this.draft;
    if (!unpainted.length) return;
    thinking.append(unpainted.map((more) => more.thinking).join(""));
    settled.append(...unpainted.map((more) => build(more.settled)));
    unsettled.replaceChildren(build(unpainted.at(-1).unsettled));
    unpainted.length = 0;
    // With no section for the running request, it began before the first row.
    const section = this.sections.get(this.running) ?? this.sectionOf(0);
    if (section.lastChild !== element) section.append(element);
  }

  sectionOf(request) {
    if (!this.sections.has(request)) {
      const later = [...this.sections.keys()].filter((other) => other > request);
      const section = h("section.request");
      this.page.insertBefore(section, this.sections.get(Math.min(...later)) ?? null);
      this.sections.set(request, section);
    }
    return this.sections.get(request);
  }

  follow() {
    if (!this.following || !this.readable) return;
    this.element.scrollTop = this.element.scrollHeight;
    this.followedTo = this.element.scrollTop;
  }

  scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (!clientHeight || (this.following && scrollTop === this.followedTo)) return;
    this.following = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
  }

  /** The first row in sight, unless the reader is at the end. */
  placeNow() {
    if (this.following) return null;
    const { scrollTop } = this.element;
    let nearest = null;
    for (const [id, { element }] of this.shown) {
      const offset = scrollTop - element.offsetTop;
      if (!nearest || Math.abs(offset) < Math.abs(nearest.offset)) nearest = { id, offset };
    }
    return nearest && { ...nearest, events: this.events };
  }

  goTo({ id, offset }) {
    const row = this.shown.get(id);
    this.following = !row;
    if (row) this.element.scrollTop = row.element.offsetTop + offset;
  }

  keepPlace() {
    if (this.shown.size) keep(`place ${this.agent}`, this.placeNow());
  }

  scroll(pages) {
    this.element.scrollTop += pages * this.element.clientHeight * 0.9;
    this.scrolled();
  }

  close() {
    conversations.delete(this.agent);
    this.readable = false;
    this.resizes.disconnect();
  }
}

const noteMove = () => (movedAt = performance.now());
addEventListener("pointermove", ({ buttons }) => buttons && noteMove());
addEventListener("wheel", (event) => targetOf(event).closest(".scrolls") || noteMove(), true);
addEventListener("pagehide", () => {
  for (const conversation of conversations.values()) conversation.keepPlace();
});
on("past", ({ agent, rows, has_earlier }) => conversations.get(agent)?.showPast(rows, has_earlier));
on("rows", ({ agent, rows, ends_draft }) => {
  if (ends_draft) conversations.get(agent)?.dropDraft();
  conversations.get(agent)?.add(rows);
});
on("output", ({ agent, call, text }) => conversations.get(agent)?.showOutput(call, text));
on("draft", (more) => conversations.get(more.agent)?.addToDraft(more));
on("project", () => {
  for (const conversation of conversations.values()) {
    conversation.dropDraft();
    if (conversation.watched) conversation.watch();
  }
});
