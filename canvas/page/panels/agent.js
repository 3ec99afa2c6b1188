// An agent's panel: who it is and what it does, its conversation, a line to type on, and its shell.

import { Conversation } from "../conversation/conversation.js";
import { avatar, button, fill, h, icon, iconButton, named, setText } from "../base/dom.js";
import { uploads } from "../base/attachments.js";
import { openReview } from "../review/review.js";
import { openTimeline } from "../review/timeline.js";
import { jobList } from "./jobs.js";
import { Panel, showState } from "./panel.js";
import { Prompt } from "./prompt.js";
import { address, ask } from "../base/server.js";
import { Shell } from "../terminal/shell.js";
import { READ_MS } from "../base/stillness.js";
import { dismiss } from "./ending.js";
import { isBusy, stateOf } from "./team.js";
import { complain } from "../base/toasts.js";
import { cost as costOf, t } from "../base/words.js";

const PHASES = ["thinking", "compacting", "stopping"];

export function recallButton(name) {
  const recall = () => ask("recall", { agent: name }).catch(complain);
  return named(button(".plain", recall, t("recall")), t("recallAgent", name));
}

function lineBadge(agent, { asker, peer, topic, spent = 0, granted = 0 }) {
  const other = asker.session === agent.session && asker.agent === agent.name ? peer : asker;
  const project = other.project.split("/").at(-1);
  const visit = () =>
    ask("locate", { session: other.session }).then(
      (path) => location.assign(address("/", { project: path, agent: other.agent })),
      complain,
    );
  const badge = button(
    ".badge",
    visit,
    icon("line"),
    h("span", {}, `${other.agent} · ${project}`),
    " ",
    h("b", {}, `${spent}/${granted}`),
  );
  return named(badge, t("line", other.agent, project, topic, spent, granted));
}

export class AgentPanel extends Panel {
  constructor({ name, parent }) {
    super("agent", name, parent, name);
    this.stoppedAt = 0;
    this.hadQueue = false;
    const part = (selector) => h(selector);
    this.parts = {
      chip: part("span.chip"),
      about: part("p.about"),
      cost: part("span.cost"),
      badges: part("div.badges"),
      detail: part("span.detail"),
      farChip: part("span.chip"),
      farDetail: part("span.detail"),
      task: part("p"),
    };
    const { chip, about, cost, badges, detail, farChip, farDetail, task } = this.parts;
    this.stopButton = iconButton(
      "stop",
      t("stop", name),
      (event) => event.detail < 2 && this.stop(),
    );
    this.shellButton = iconButton("shell", t("shell", name), () => {
      this.showShell(!this.inShell);
      this.focus();
    });
    this.shellButton.ariaPressed = false;
    const dismissButton = iconButton(
      "close",
      t("dismiss", name),
      (event) => event.detail < 2 && dismiss([name]).catch(complain),
    );
    const title = h("div.title", {}, h("div", {}, h("h2", {}, name), chip), about);
    fill(
      this.header,
      avatar(name),
      title,
      cost,
      this.stopButton,
      iconButton("diff", t("review", name), () => openReview(name)),
      iconButton("clock", t("timeline", name), () => openTimeline(name)),
      this.shellButton,
      dismissButton,
      badges,
    );
    fill(
      this.summary,
      h("div", {}, avatar(name), h("strong", {}, name)),
      h("div", {}, farChip, parent && h("span.about", {}, t("broughtBy", parent))),
      task,
      farDetail,
    );

    this.prompt = new Prompt(name, t("message", name), {
      send: (text, files) => this.send(text, files),
      stop: () => this.stop(),
      scroll: (pages) => this.conversation.scroll(pages),
    });
    this.conversation = new Conversation(name);
    this.conversation.element.addEventListener("click", ({ target }) => {
      if (getSelection().isCollapsed && !target.closest("a, button, summary")) this.focus();
    });
    this.conversation.element.addEventListener("review", ({ detail }) => openReview(name, detail));
    const { input, attachments } = this.prompt;
    attachments.takeDropsOn(this.element);
    this.talk = h(
      "div.talk",
      {},
      this.conversation.element,
      jobList(name),
      attachments.element,
      this.prompt.completion.element,
      h("div.prompt", {}, input, detail, attachments.button),
    );
    fill(this.body, this.talk);
  }

  update(agent) {
    const { chip, about, cost, badges, detail, farChip, farDetail, task } = this.parts;
    this.element.dataset.state = agent.state;
    for (const each of [chip, farChip]) showState(each, stateOf(agent));
    const origin = agent.parent && t("broughtBy", agent.parent);
    setText(
      about,
      [agent.type || "orq", agent.model, agent.branch, origin].filter(Boolean).join(" · "),
    );
    about.title = agent.folder;
    setText(cost, costOf(agent.usage));
    const doing = PHASES.includes(agent.detail) ? t(agent.detail) : agent.detail;
    setText(detail, [doing, agent.queued && t("queued", agent.queued)].filter(Boolean).join(" · "));
    detail.title = detail.textContent;
    setText(farDetail, detail.textContent);
    setText(task, agent.task || t("noTask"));
    // It keeps its place, so that no other button slides under the pointer.
    this.stopButton.style.visibility = isBusy(agent) ? "" : "hidden";
    this.conversation.running = agent.request;
    const lines = JSON.stringify(agent.lines);
    if (lines !== this.lines)
      fill(
        badges,
        agent.lines.map((line) => lineBadge(agent, line)),
      );
    this.lines = lines;
  }

  setInSight(inSight) {
    super.setInSight(inSight);
    this.conversation.setReadable(this.readable && !this.inShell);
  }

  showShell(shown) {
    this.shellButton.ariaPressed = this.talk.hidden = this.inShell = shown;
    if (shown && !this.shell) {
      this.shell = new Shell(this.name, this.body, () => {
        this.shell = undefined;
        this.showShell(false);
      });
    }
    if (this.shell) this.shell.element.hidden = !shown;
    this.conversation.setReadable(this.readable && !shown);
  }

  focus() {
    if (this.inShell) this.shell.focus();
    else this.prompt.input.focus({ preventScroll: true });
  }

  async send(text, files) {
    const sent = await (text.trim() === "/clear" && !files.length
      ? ask("clear", { agent: this.name })
      : ask("send", { agent: this.name, text, attachments: await uploads(files) }));
    for (const warning of sent.warnings ?? []) complain(new Error(warning));
  }

  stop() {
    const { request } = this.data;
    // A second press, so soon, was meant for the same request and not for the next in the queue.
    const isRepeat = this.hadQueue && performance.now() - this.stoppedAt < READ_MS;
    if (!isBusy(this.data) || isRepeat) return;
    [this.stoppedAt, this.hadQueue] = [performance.now(), this.data.queued > 0];
    ask("cancel", { agent: this.name, request }).catch(complain);
  }

  remove() {
    super.remove();
    this.conversation.close();
    this.shell?.close();
  }
}
