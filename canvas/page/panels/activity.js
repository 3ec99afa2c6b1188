// A subagent's panel: its task, its tools and its answer. It is not a terminal.

import { fill, h, icon, iconButton } from "../base/dom.js";
import { prose } from "../conversation/nodes.js";
import { callMark } from "../conversation/rows.js";
import { Panel, showState } from "./panel.js";
import { ask } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

const callRow = ({ name, subject }, state = "working") =>
  h("li", { "data-state": state }, callMark(state), h("b", {}, name), " ", h("span", {}, subject));

export class ActivityPanel extends Panel {
  constructor({ id, name, parent }) {
    super("subagent", name, parent, t("subagent", parent));
    this.chip = h("span.chip");
    const close = iconButton("close", t("close"), () => ask("close", { id }).catch(complain));
    fill(this.header, icon("subagent"), h("h2", {}, t("subagent", parent)), this.chip, close);
    this.body.classList.add("scrolls");
  }

  update(activity) {
    const { task, calls, ended, state, answer, unread } = activity;
    const shown = JSON.stringify(activity);
    if (shown === this.shown) return;
    this.shown = shown;
    const rows = Object.entries(calls).map(([id, call]) => callRow(call, ended[id]));
    showState(this.chip, state);
    fill(this.summary, this.chip.cloneNode(true), h("p", {}, task));
    fill(
      this.body,
      h("p.task", {}, task),
      rows.length && h("ul.calls", {}, rows),
      answer.length && h("div.answer", {}, prose(answer)),
      unread.length && h("p.flag", {}, icon("alert"), t("unread", unread.join(", "))),
    );
    this.body.scrollTop = this.body.scrollHeight;
  }
}
