// A session's timeline: its panels and changes as they were at any event, and a fork from there.

import { sheet } from "../base/dialogs.js";
import { avatar, button, fill, h, iconButton, setText } from "../base/dom.js";
import { ask } from "../base/server.js";
import { toast } from "../base/toasts.js";
import { cost, language, listed, t } from "../base/words.js";
import { draw } from "../conversation/rows.js";
import { showState } from "../panels/panel.js";
import { stateOf, team } from "../panels/team.js";
import { drawChanges } from "./changes.js";

/** @import { Moment, PastPanel } from "../base/messages.js" */

const clock = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "medium" });

/** Runs `work` once more after the latest call, however many came while it ran. */
function coalesced(work, complain) {
  let [running, again] = [false, false];
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await work().catch(complain);
    }
    running = false;
  };
}

class TimelineSheet {
  /** @type {Moment | undefined} */
  moment;
  drawn = new Map(); // agent: {json, element}
  label = h("p.when", {}, t("loading"));
  news = h("div.news", { role: "alert" });
  panels = h("div.then");
  changes = h("div.scroller");
  complain = (error) => fill(this.news, h("p.flag", {}, error.message));
  travel = coalesced(() => this.readMoment(), this.complain);
  review = coalesced(() => this.readChanges(), this.complain);

  constructor(agent) {
    this.session = team.get(agent).session;
    this.whose = agent;
    this.slider = h("input", {
      type: "range",
      min: 1,
      autofocus: "",
      "aria-label": t("event"),
      oninput: () => this.moved(),
    });
    const step = (by) => () => {
      this.slider.stepUp(by);
      this.moved();
    };
    this.forkButton = button(".primary", () => this.fork().catch(this.complain), t("fork"));
    this.forkButton.disabled = true;
    const controls = h(
      "div.controls",
      {},
      iconButton("minus", t("previousEvent"), step(-1)),
      this.slider,
      iconButton("plus", t("nextEvent"), step(1)),
      this.forkButton,
    );
    const both = h("div.both", {}, this.panels, this.changes);
    this.dialog = sheet(".timeline", t("timeline", agent), controls, this.label, this.news, both);
    this.travel();
  }

  moved() {
    this.forkButton.disabled = true; // until what it would fork is on show
    fill(this.news);
    this.travel();
  }

  async readMoment() {
    const position = this.moment ? this.slider.valueAsNumber : 0;
    const moment = await ask("moment", { session: this.session, position });
    this.slider.max = moment.length;
    if (!position) this.slider.value = moment.position;
    this.moment = moment;
    this.forkButton.disabled = moment.position !== this.slider.valueAsNumber;
    const { length, at, agent, event } = moment;
    const what = `${agent}: ${event.replaceAll("_", " ")}`;
    const when = [t("eventOf", moment.position, length), clock.format(at * 1000), what];
    setText(this.label, when.join(" · "));
    this.slider.ariaValueText = this.label.textContent;
    const columns = moment.panels.map((panel) => this.column(panel));
    for (const old of [...this.panels.children]) if (!columns.includes(old)) old.remove();
    for (const [index, column] of columns.entries()) {
      if (column.isConnected) continue;
      this.panels.insertBefore(column, this.panels.children[index] ?? null);
      column.lastChild.scrollTop = column.lastChild.scrollHeight;
    }
    this.review();
  }

  async readChanges() {
    const { panels, seq } = this.moment;
    const { agent } = panels.find((panel) => panel.agent.name === this.whose) ?? panels[0];
    const changes = agent.latest
      ? await ask("changes_then", { agent: agent.name, seq })
      : { files: [], notes: [] };
    const json = JSON.stringify([agent.name, changes]);
    if (json === this.shownChanges) return;
    this.shownChanges = json;
    fill(this.changes, h("h3", {}, t("review", agent.name)), drawChanges(changes));
  }

  /** @param {PastPanel} panel */
  column(panel) {
    const { agent, rows, has_earlier } = panel;
    const json = JSON.stringify(panel);
    if (this.drawn.get(agent.name)?.json === json) return this.drawn.get(agent.name).element;
    const chip = h("span.chip");
    showState(chip, stateOf(agent));
    const name = agent.subagent ? t("subagent", agent.parent) : agent.name;
    const parent = !agent.subagent && agent.parent && t("broughtBy", agent.parent);
    const about = [cost(agent.usage), parent];
    const title = [h("b", {}, name), h("span.about", {}, about.filter(Boolean).join(" · "))];
    const choose = () => {
      this.whose = agent.name;
      this.review();
    };
    const review = !agent.subagent && iconButton("diff", t("review", agent.name), choose);
    const inOrder = rows.toSorted((a, b) => a.request - b.request);
    const drawn = inOrder.map((row) => draw(row, agent.name, true));
    const element = h(
      "section.column",
      { "aria-label": name },
      h("header", {}, avatar(agent.name), h("span.title", {}, title), chip, review),
      h(
        "div.conversation",
        {},
        h("div.request", {}, has_earlier && h("p.note", {}, t("dragForEarlier")), drawn),
      ),
    );
    this.drawn.set(agent.name, { json, element });
    return element;
  }

  async fork() {
    this.forkButton.disabled = true;
    const order = { session: this.session, seq: this.moment.seq };
    const { agent, inexact } = await ask("fork", order).finally(() => {
      this.forkButton.disabled = false;
    });
    this.dialog.close();
    const caveat = inexact.length && t("inexact", listed(inexact));
    toast([t("forked", agent), caveat].filter(Boolean).join(" "));
  }
}

export const openTimeline = (agent) => new TimelineSheet(agent);
