// The cards above the command bar, one an order. Each stays until it is sent or cancelled.
// They never take the keyboard, and only a stop or a look at progress goes without a countdown.

import { $, avatar, button, fill, h, icon } from "../base/dom.js";
import { keep } from "../base/kept.js";
import { ask } from "../base/server.js";
import { complain, toast } from "../base/toasts.js";
import { listed, t } from "../base/words.js";
import { dismiss, stop } from "../panels/ending.js";
import { showState } from "../panels/panel.js";
import { isBusy, stateOf, team, withTeams } from "../panels/team.js";
import { undo } from "../review/acts.js";
import { startNamed } from "./start.js";

/** @import { Reading } from "../base/messages.js" */

const COUNTDOWN_MS = { typed: 2500, heard: 5000 };
const AT_ONCE = ["cancel", "progress"];

const VERBS = {
  cancel: (agents) => {
    for (const card of cards) card.hold(); // a task that is counting down would start work anew
    return stop(agents);
  },
  dismiss,
  recall: ([agent]) => ask("recall", { agent }),
  undo: async ([agent]) => {
    const news = await undo({ agent, redo: false }, { announced: true });
    if (news) toast(news);
  },
  progress: async (agents) => showProgress(agents),
};

/** Each kind of order: who gets it, what it says, and how it is carried out. */
const KINDS = {
  Task: ({ agent, text, new: isNew }) => ({
    who: isNew ? t(agent ? "newNamed" : "newAgent", agent) : agent || t("anyFree"),
    what: text || t("taskNext"),
    go: async () => {
      if (!text) return startNamed(agent);
      const sent = await ask("send", { agent, text, new: isNew });
      toast([t(sent.created ? "created" : "sent", sent.agent), ...sent.warnings].join(" "));
    },
  }),
  Act: ({ verb, agents }) => ({
    who: t(`act.${verb}`, agents.length ? listed(agents) : t("everyone")),
    what: t(`effect.${verb}`),
    go: () => VERBS[verb](agents),
  }),
  Talk: ({ agent, other, topic }) => ({
    who: `${agent} ↔ ${other}`,
    what: topic,
    go: () => ask("talk", { agent, other, topic }),
  }),
};

/** @type {Card[]} */
const cards = [];
let sending = Promise.resolve(); // tasks reach the daemon in the order given

const keepPending = () => {
  const texts = cards.map((card) => card.text).filter(Boolean);
  keep("orders", texts.length && texts);
};

class Card {
  element = h("div.order");
  text = "";
  timer;
  sendNow;
  onCancel;

  constructor() {
    cards.push(this);
    $("order").append(this.element);
  }

  /** Ends the countdown. From then on the order goes only when the user says. */
  hold() {
    clearTimeout(this.timer);
    this.element.querySelector(".countdown")?.remove();
  }

  close() {
    if (!cards.includes(this)) return;
    this.hold();
    if (this.element.contains(document.activeElement)) $("bar").querySelector("textarea").focus();
    this.element.remove();
    cards.splice(cards.indexOf(this), 1);
    keepPending();
  }

  cancel() {
    this.close();
    this.onCancel?.();
  }

  cancelButton = (label = "cancel") => button(".plain", () => this.cancel(), t(label));
}

/** Cancels the latest, and says whether there was one. */
export function cancelOrder() {
  const card = cards.at(-1);
  card?.cancel();
  return Boolean(card);
}

export const sendNow = () => cards.at(-1)?.sendNow?.();

export function holdOrders() {
  for (const card of cards) card.hold();
}

export const focusOrder = () => cards.at(-1)?.element.querySelector("button").focus();

/** Returns the card, and the element that holds `text`, in which progress can be written. */
export function showBusy(text, onCancel) {
  const card = Object.assign(new Card(), { onCancel });
  const label = h("span.title", {}, text);
  fill(card.element, h("div", {}, h("span.pulse"), label, card.cancelButton()));
  return { card, label };
}

function showProgress(names) {
  const agents = withTeams([...team.values()], names).sort((a, b) => +isBusy(b) - +isBusy(a));
  const rows = agents.map((agent) => {
    const chip = h("span.chip");
    showState(chip, stateOf(agent));
    const about = [agent.task || t("noTask"), agent.detail].filter(Boolean).join(" · ");
    const title = h("span.title", {}, h("b", {}, agent.name), h("span.about", {}, about));
    return h("div.item", {}, avatar(agent.name), title, chip);
  });
  const card = new Card();
  const list = h("div.options", {}, rows.length ? rows : t("noAgents"));
  fill(card.element, list, h("div.choices", {}, card.cancelButton("close")));
}

function addressee(order) {
  const { who, what } = KINDS[order.type](order);
  const name = order.agent || order.agents?.[0] || "*";
  return [avatar(name), h("span.title", {}, h("b", {}, who), h("span", {}, what))];
}

function carryOut(order, giveBack) {
  const go = () =>
    KINDS[order.type](order)
      .go()
      .catch((error) => {
        complain(error);
        giveBack();
      });
  if (order.type === "Task") sending = sending.then(go);
  else go();
}

/**
 * `source` is "typed" or "heard". `giveBack` puts the words in the bar again.
 * @param {Reading} reading
 */
export function propose({ order, others, has_more }, text, source, giveBack, waits = false) {
  if (order.type === "Act" && AT_ONCE.includes(order.verb) && !waits) {
    if (has_more) toast(t("onlyStopped"), button(".plain", giveBack, t("edit")));
    return carryOut(order, giveBack);
  }
  const card = Object.assign(new Card(), { text });
  keepPending();
  const go = (chosen) => {
    card.close();
    carryOut(chosen, giveBack);
  };
  const once = (act) => (event) => event.detail < 2 && act(); // the next card slides into its place
  const option = (each) =>
    button(
      ".item",
      once(() => go(each)),
      addressee(each),
    );
  const edit = () => {
    card.close();
    giveBack();
  };
  const options = h("div.options", {}, order.type === "Which" && order.options.map(option));
  const showOthers = () => {
    card.hold();
    options.append(...others.map(option));
    options.querySelector("button").focus();
    other.remove();
  };
  const other = button(".plain", showOthers, t("otherReading"));
  const choices = h("div.choices", {}, card.cancelButton());
  choices.append(button(".plain", edit, t("edit")), others.length ? other : "");
  const heard = h("p.heard", {}, h("b", {}, t(source)), " ", text);
  if (order.type === "Unclear") {
    const why = h("p.flag", {}, icon("alert"), t(`unclear.${order.reason}`));
    fill(card.element, heard, why, options, choices);
  } else if (order.type === "Which") {
    const title = h("h3", {}, t(order.options.length > 1 ? "which" : "confirm"));
    fill(card.element, heard, title, options, choices);
  } else {
    card.sendNow = () => go(order);
    const opensForm = order.type === "Task" && !order.text; // it would take the keyboard
    choices.append(button(".primary", once(card.sendNow), t(opensForm ? "giveTask" : "sendNow")));
    const countdown = h("span.countdown");
    fill(card.element, heard, h("div", {}, addressee(order)), options, choices, countdown);
    card.timer = setTimeout(card.sendNow, COUNTDOWN_MS[source]);
    countdown.animate({ scale: ["1 1", "0 1"] }, COUNTDOWN_MS[source]);
    if (waits || opensForm) card.hold();
  }
  card.element.scrollIntoView({ block: "nearest" });
}
