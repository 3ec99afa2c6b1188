// The command bar. Typed and spoken orders go to one interpreter, and neither can answer a question.

import { Completion } from "../base/completion.js";
import { $, button, fill, h, icon, iconButton, named, setText } from "../base/dom.js";
import { record } from "./microphone.js";
import { keptElsewhere, kept } from "../base/kept.js";
import { field, write } from "../base/typing.js";
import { focusOrder, holdOrders, propose, sendNow, showBusy } from "./order.js";
import { ask, on } from "../base/server.js";
import { change, settings } from "./settings.js";
import { complain, warn } from "../base/toasts.js";
import { language, t } from "../base/words.js";

const input = field("unsent", {
  "aria-label": t("order"),
  placeholder: t("orderHint"),
  onkeydown: onKey,
});
const microphone = iconButton("mic", t("speak"), speak);
const switchSubagents = () => change("canvas.subagents", !settings["canvas.subagents"]);
const subagents = named(
  button(".quiet", switchSubagents, icon("subagent"), h("span.roomy", {}, t("subagents"))),
  t("showSubagents"),
);
let dictation; // the one in hand: {recording, card, label, heard, downloaded, cancelled}
let typed = Promise.resolve();

export const focusBar = () => input.focus();

function giveBack(text) {
  write(input, [text, input.value].filter(Boolean).join(" "));
  if (!document.activeElement.matches("input, textarea")) focusBar();
}

const read = (text, spoken) => ask("order", { text, spoken });

function onKey(event) {
  if (event.isComposing) return;
  if (event.key === "Enter" && !event.shiftKey) event.repeat || input.form.requestSubmit();
  else if (event.key === "ArrowUp" && !input.value) focusOrder();
  else return;
  event.preventDefault();
}

async function submit(text, waits = false) {
  try {
    propose(await read(text, false), text, "typed", () => giveBack(text), waits);
  } catch (error) {
    complain(error);
    giveBack(text);
  }
}

/** While it listens it says so, though the model is on its way. */
function showProgress({ label, heard, downloaded = 1 }) {
  if (heard)
    setText(
      label,
      downloaded < 1 ? t("downloading", Math.floor(downloaded * 100)) : t("transcribing"),
    );
}

async function takeDown(mine) {
  const cancel = () => {
    mine.cancelled = true;
    mine.recording?.stop();
  };
  const transcribe = (audio) => ask("transcribe", audio, { language });
  const showLevel = (level) => microphone.style.setProperty("--level", Math.min(1, level * 8));
  mine.recording = await record(showLevel);
  microphone.ariaPressed = true;
  Object.assign(mine, showBusy(t("listening"), cancel));
  const loaded = transcribe(new Blob());
  loaded.catch(mine.recording.stop);
  const audio = await mine.recording.audio;
  microphone.ariaPressed = false;
  mine.heard = true;
  showProgress(mine);
  await loaded;
  const text = mine.cancelled ? "" : await transcribe(audio);
  const order = text && (await read(text, true));
  if (mine.cancelled) return;
  if (!text) throw new Error(t("silence"));
  propose(order, text, "heard", () => giveBack(text));
}

export async function speak() {
  if (dictation && !dictation.cancelled) return dictation.recording?.stop();
  holdOrders(); // speaking again may be to put a misheard order right
  const mine = { cancelled: false };
  dictation = mine;
  await takeDown(mine).catch((error) => {
    if (mine.cancelled) return;
    complain(error);
  });
  mine.card?.close();
  if (dictation === mine) dictation = undefined;
}

microphone.ariaPressed = false;
$("bar").before(new Completion(input).element);
fill(
  $("bar"),
  input,
  subagents,
  microphone,
  named(h("button.primary", {}, icon("send")), t("send")),
);
$("bar").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  write(input, "");
  if (text) typed = typed.then(() => submit(text));
  else sendNow();
});
on("settings", ({ values }) => (subagents.ariaPressed = values["canvas.subagents"]));
on(
  "download",
  ({ done }) => dictation && showProgress(Object.assign(dictation, { downloaded: done })),
);
for (const text of kept("orders") ?? []) typed = typed.then(() => submit(text, true));
for (const path of keptElsewhere("orders")) warn(t("orderWaits", path));
