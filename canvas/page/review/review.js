// The review: what a request, an agent or a team changed, and what to do with it.

import { sheet } from "../base/dialogs.js";
import { avatar, button, fill, h, named } from "../base/dom.js";
import { ask, on } from "../base/server.js";
import { cost, listed, t } from "../base/words.js";
import { team } from "../panels/team.js";
import { integrate, land, undo } from "./acts.js";
import { drawChanges } from "./changes.js";

/** @import { Attempt, Review } from "../base/messages.js" */

const ATTEMPT_COLOURS = { integrated: "done", passed: "done", checking: "waiting", held: "asking" };
/** @type {ReviewSheet | undefined} */
let current;

class ReviewSheet {
  news = h("div.news", { role: "status" });
  body = h("div", {}, t("loading"));
  buttons = h("div.choices");
  acting = false;
  readings = 0;

  /** A `request` of 0 stands for all. */
  constructor(agent, request) {
    this.session = team.get(agent).session;
    this.whose = h("select", {
      "aria-label": t("whose"),
      onchange: () => this.choose(this.whose.value, 0),
    });
    this.which = h("select.which", {
      "aria-label": t("request"),
      onchange: () => this.choose(this.agent, Number(this.which.value)),
    });
    const controls = h("div.controls", {}, this.whose, this.which, this.buttons);
    const content = h("div.scroller", { tabindex: -1, autofocus: "" }, this.body);
    this.dialog = sheet(".review", t("changes"), controls, this.news, content);
    this.choose(agent, request);
  }

  members = () => [...team.values()].filter((agent) => agent.session === this.session);
  comment = () => this.body.querySelector("textarea");
  tell = (news) => fill(this.news, ...news);
  complain = (error) => this.tell([h("p.flag", { role: "alert" }, error.message)]);

  choose(agent, request) {
    this.agent = agent;
    this.request = request;
    this.tell([]);
    fill(this.buttons);
    this.shown = undefined;
    this.read();
  }

  /** It changes when a request of the team begins or ends. */
  progress = () => JSON.stringify(this.members().map(({ request, status }) => [request, status]));

  async read() {
    const reading = ++this.readings;
    const comment = this.comment();
    this.readAt = this.progress();
    try {
      const review = await ask("review", { agent: this.agent, request: this.request });
      const json = JSON.stringify(review);
      if (reading !== this.readings || json === this.shown) return;
      if (this.shown && !comment && this.comment()) {
        this.readAt = undefined; // a comment was begun meanwhile, so this waits for `keepUp`
        return;
      }
      this.shown = json;
      this.show(review);
    } catch (error) {
      this.complain(error);
    }
  }

  /** A comment that is being written is never drawn over. */
  keepUp() {
    if (!this.dialog.open || this.acting || this.comment()) return;
    if (this.progress() !== this.readAt) this.read();
  }

  actButton(classes, label, act) {
    const run = async (event) => {
      event.preventDefault(); // in a file's heading, a click would fold the file
      if (this.acting) return;
      this.acting = true;
      await act().then((news) => news && this.tell(news), this.complain);
      await this.read();
      this.acting = false;
    };
    return button(classes, run, label);
  }

  /** A refusal shows the conflict's hunks, and the way to merge all the same. */
  integrateButton(agent) {
    const refused = (error) => [
      h("pre", { role: "alert" }, error.message),
      this.actButton(".plain", t("withMarkers"), () => integrate(agent, true)),
    ];
    return this.actButton(".plain", t("integrate"), () => integrate(agent).catch(refused));
  }

  /** @param {Review} review */
  show({ requests, changes, attempts, worktree }) {
    const { agent, request } = this;
    const members = this.members();
    const leads = (name) => members.some((other) => other.parent === name);
    const option = (value, text) => h("option", { value }, text);
    fill(
      this.whose,
      members.map(({ name }) => option(name, leads(name) ? t("withTeam", name) : name)),
    );
    fill(
      this.which,
      option(0, t("allRequests")),
      requests.map(([number, task]) => option(number, `${number} · ${task}`)),
    );
    [this.whose.value, this.which.value] = [agent, request];

    const scope = { agent, request, all: !request };
    const undoFile = ({ path, undone: redo, worktree: elsewhere }) => {
      if (elsewhere) return;
      const verb = redo ? "redo" : "undo";
      const act = () => undo({ ...scope, paths: [path], redo });
      return named(this.actButton(".quiet", t(verb), act), t(`${verb}File`, path));
    };
    const own = changes.files.filter(({ view }) => !view.worktree);
    const redo = own.every(({ view }) => view.undone);
    const conflicts = worktree?.conflicts ?? [];
    fill(
      this.buttons,
      own.length && [
        this.actButton(".plain", t(redo ? "redoAll" : "undoAll"), () => undo({ ...scope, redo })),
        team.get(agent).branch && this.integrateButton(agent),
        !redo && this.actButton(".primary", t("land"), () => land(agent, request, this.tell)),
      ],
    );
    // Attempts stand side by side, so the list under them has only what is in the agent's folder.
    const listedChanges = attempts.length ? { ...changes, files: own, check: null } : changes;
    const columns = attempts.map((attempt) => this.attemptColumn(attempt));
    fill(
      this.body,
      conflicts.length && h("p.flag", {}, t("conflicts", listed(conflicts))),
      columns.length && h("div.attempts", {}, columns),
      (own.length || !columns.length) &&
        drawChanges(listedChanges, { commentsTo: agent, buttonFor: undoFile }),
    );
  }

  /** @param {Attempt} attempt */
  attemptColumn({ view: { agent, model, state, why, usage }, changes }) {
    const colour = ATTEMPT_COLOURS[state] ?? state;
    const chip = h("span.chip", { "data-state": colour }, t(`attempt.${state}`));
    const about = h("span.about", {}, `${model} · ${cost(usage)}`);
    const isLeftOver = ["held", "failed", "cancelled"].includes(state) && changes.files.length;
    return h(
      "section.column",
      { "aria-label": agent },
      h("header", {}, avatar(agent), h("span.title", {}, h("b", {}, agent), about), chip),
      why && h("p.note", {}, why),
      drawChanges(changes, { commentsTo: agent }),
      isLeftOver && this.integrateButton(agent),
    );
  }
}

export function openReview(agent, request = 0) {
  current = new ReviewSheet(agent, request);
}

// The page's own listener, which comes later, brings `team` up to date.
on("team", () => queueMicrotask(() => current?.keepUp()));
