// The card above the command bar. An order is shown, and can be cancelled, before anything is sent.

import { $, avatar, button, fill, h, icon } from "../base/dom.js";
import { ask } from "../base/server.js";
import { complain, toast } from "../base/toasts.js";
import { t } from "../base/words.js";

const COUNTDOWN_MS = { typed: 2500, heard: 5000 };

/** Each kind of order: who gets it, what it says, and how it is carried out. */
const KINDS = {
  Task: ({ agent, text, new: isNew }) => ({
    who: isNew ? t(agent ? "newNamed" : "newAgent", agent) : agent || t("anyFree"),
    what: text,
    go: async () => {
      const sent = await ask("send", { agent, text, new: isNew });
      toast([t(sent.created ? "created" : "sent", sent.agent), ...sent.warnings].join(" "));
    },
  }),
  Act: ({ verb, agent }) => ({
    who: agent,
    what: t(`act.${verb}`),
    go: () => ask(verb, { agent }),
  }),
  Talk: ({ agent, other, topic }) => ({
    who: `${agent} ↔ ${other}`,
    what: topic,
    go: () => ask("talk", { agent, other, topic }),
  }),
};

let card; // what is on show: {sendNow, onCancel, onGone, timer}

function show(parts, state = {}) {
  clearTimeout(card?.timer);
  card?.onGone?.();
  card = parts && state;
  fill($("order"), parts && h("div.order", {}, ...parts));
}

export const closeOrder = () => show(null);

export function cancelOrder() {
  if (!card) return false;
  const { onCancel } = card;
  closeOrder();
  onCancel?.();
  return true;
}

export const sendNow = () => card?.sendNow?.();

/** Resolves once no order is counting down, so that the next one neither hurries nor drops it. */
export const countedDown = () => card?.timer && new Promise((resolve) => (card.onGone = resolve));

const cancelButton = () => button(".plain", cancelOrder, t("cancel"));

/** Returns the element that holds `text`, so that progress can be written in it. */
export function showBusy(text, onCancel) {
  const label = h("span.title", {}, text);
  show([h("div", {}, h("span.pulse"), label, cancelButton())], { onCancel });
  return label;
}

function addressee(order) {
  const { who, what } = KINDS[order.type](order);
  return [avatar(order.agent || "*"), h("span.title", {}, h("b", {}, who), h("span", {}, what))];
}

/** `source` is "typed" or "heard". `giveBack` puts the words in the bar again. */
export function propose(order, text, source, giveBack) {
  const go = (chosen) => {
    closeOrder();
    KINDS[chosen.type](chosen)
      .go()
      .catch((error) => {
        complain(error);
        giveBack();
      });
  };
  const heard = h("p.heard", {}, h("b", {}, t(source)), " ", text);
  const edit = button(".plain", () => cancelOrder() && giveBack(), t("edit"));
  const choices = (...more) => h("div.choices", {}, cancelButton(), edit, more);
  if (order.type === "Unclear") {
    show([heard, h("p.flag", {}, icon("alert"), t(`unclear.${order.reason}`)), choices()]);
  } else if (order.type === "Which") {
    const options = order.options.map((option) =>
      button(".item", () => go(option), addressee(option)),
    );
    show([
      heard,
      h("h3", {}, t(options.length > 1 ? "which" : "confirm")),
      h("div.options", {}, options),
      choices(),
    ]);
    /** @type {HTMLElement} */
    const list = $("order").querySelector(".options");
    list.tabIndex = -1;
    list.focus();
  } else {
    const countdown = h("span.countdown");
    const send = () => go(order);
    show(
      [
        heard,
        h("div", {}, addressee(order)),
        choices(button(".primary", send, t("sendNow"))),
        countdown,
      ],
      {
        sendNow: send,
        timer: setTimeout(send, COUNTDOWN_MS[source]),
      },
    );
    countdown.animate({ scale: ["1 1", "0 1"] }, COUNTDOWN_MS[source]);
  }
}
