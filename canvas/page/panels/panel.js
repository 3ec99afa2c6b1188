// What every panel does: it is moved and resized, by pointer or keyboard, and has an edge to its parent.

import { isFar, view } from "../layout/camera.js";
import { $, ARROWS, drag, h, hueOf, setText, svg } from "../base/dom.js";
import { edgePath } from "../layout/edges.js";
import { releaseFocus } from "../base/typing.js";
import { t } from "../base/words.js";

const MIN_SIZE_PX = { w: 300, h: 180 };
const KEY_STEP_PX = 22;
let topmost = 0;

export function showState(chip, state) {
  chip.dataset.state = state;
  setText(chip, t(`state.${state}`));
}

/** Its element says "arranged" when moved or resized, "raised" when it comes on top, and "approach" to be looked at. */
export class Panel {
  constructor(kind, name, parentName, label) {
    this.name = name;
    this.parentName = parentName;
    this.level = -1;
    this.data = undefined; // what it last showed
    this.header = h("header", { onpointerdown: (event) => this.grab(event, false) });
    this.summary = h("div.summary", {
      "aria-hidden": true,
      onpointerdown: (event) => this.grab(event, false),
    });
    this.body = h("div.body");
    this.element = h(
      `section.panel.${kind}`,
      {
        "data-panel": kind,
        "data-name": name,
        "aria-label": label,
        tabindex: 0,
        style: `--hue:${hueOf(kind === "agent" ? name : parentName)}`,
        onkeydown: (event) => event.target === this.element && this.onKey(event),
        onfocusin: () => this.raise() && this.say("raised"),
        ondblclick: (event) => this.isHandle(event.target) && this.say("approach"),
      },
      this.header,
      this.body,
      h("div.grip", { onpointerdown: (event) => this.grab(event, true) }),
    );
    if (parentName) this.edge = svg("path", { class: kind, style: `--hue:${hueOf(parentName)}` });
    $("world").append(this.element);
    if (this.edge) $("edges").append(this.edge);
  }

  say(what) {
    this.element.dispatchEvent(new CustomEvent(what, { bubbles: true, detail: this }));
  }

  /** Says whether another was on top. */
  raise() {
    if (this.level === topmost) return false;
    this.level = this.element.style.zIndex = ++topmost;
    return true;
  }

  isHandle(target) {
    return target.closest("header, .summary, .grip") && !target.closest("button");
  }

  /** `home` is where it belongs; `rect` differs only while it makes way for a subagent. */
  show(rect) {
    this.rect = rect;
    const { style } = this.element;
    style.translate = `${rect.x}px ${rect.y}px`;
    style.width = `${rect.w}px`;
    style.height = `${rect.h}px`;
  }

  drawEdge(parent) {
    const lane = parent && ((Math.round(hueOf(parent.name)) % 5) - 2) * 4;
    const path = parent ? edgePath(parent.rect, this.rect, lane) : "";
    if (this.edge && path !== this.path) {
      this.path = path;
      this.edge.setAttribute("d", path);
    }
  }

  /** Called as it comes into or out of sight. Subclasses spare their work while unread. */
  setInSight(inSight) {
    this.readable = inSight && !isFar();
    this.element.classList.toggle("unseen", !this.readable);
    if (this.readable) this.summary.remove();
    else if (inSight && !this.summary.isConnected) this.body.after(this.summary);
  }

  adjust({ x, y, w, h }, dx, dy, resizing) {
    [dx, dy] = [Math.round(dx), Math.round(dy)];
    this.home = resizing
      ? { x, y, w: Math.max(MIN_SIZE_PX.w, w + dx), h: Math.max(MIN_SIZE_PX.h, h + dy) }
      : { x: x + dx, y: y + dy, w, h };
    this.show(this.home);
    this.say("arranged");
  }

  grab(event, resizing) {
    if (event.button || !this.isHandle(event.target)) return;
    const from = this.rect;
    this.element.classList.add("held");
    drag(
      event,
      (dx, dy) => this.adjust(from, dx / view.zoom, dy / view.zoom, resizing),
      () => this.element.classList.remove("held"),
    );
  }

  onKey(event) {
    const arrow = ARROWS[event.key];
    if (arrow)
      this.adjust(this.rect, arrow[0] * KEY_STEP_PX, arrow[1] * KEY_STEP_PX, event.shiftKey);
    else if (event.key === "Enter") this.say("approach");
    else return;
    event.preventDefault();
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  remove() {
    releaseFocus(this.element);
    this.element.remove();
    this.edge?.remove();
  }
}
