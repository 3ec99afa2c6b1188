// The command bar. Typed and spoken orders go to one interpreter, and neither can answer a question.

import { $, button, fill, h, icon, iconButton, named, setText } from "../base/dom.js";
import { record } from "./microphone.js";
import { cancelOrder, closeOrder, countedDown, propose, sendNow, showBusy } from "./order.js";
import { ask, on } from "../base/server.js";
import { change, settings } from "./settings.js";
import { complain } from "../base/toasts.js";
import { language, t } from "../base/words.js";

const input = h("input", {
  "aria-label": t("order"),
  placeholder: t("orderHint"),
  autocomplete: "off",
});
const microphone = iconButton("mic", t("speak"), speak);
const switchSubagents = () => change("canvas.subagents", !settings["canvas.subagents"]);
const subagents = named(
  button(".quiet", switchSubagents, icon("subagent"), t("subagents")),
  t("showSubagents"),
);
let dictation; // the one in hand: {recording, label, heard, downloaded, cancelled}
let typed = Promise.resolve();

export const focusBar = () => input.focus();

function giveBack(text) {
  input.value = [text, input.value].filter(Boolean).join(" ");
  focusBar();
}

const read = (text, spoken) => ask("order", { text, spoken });

async function submit(text) {
  await countedDown();
  cancelOrder();
  try {
    propose(await read(text, false), text, "typed", () => giveBack(text));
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
  mine.label = showBusy(t("listening"), cancel);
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
  cancelOrder(); // speaking again is how a misheard order is put right
  const mine = { cancelled: false };
  dictation = mine;
  await takeDown(mine).catch((error) => {
    if (mine.cancelled) return;
    closeOrder();
    complain(error);
  });
  if (dictation === mine) dictation = undefined;
}

microphone.ariaPressed = false;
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
  input.value = "";
  if (text) typed = typed.then(() => submit(text));
  else sendNow();
});
on("settings", (saved) => (subagents.ariaPressed = saved["canvas.subagents"]));
on("download", (downloaded) => dictation && showProgress(Object.assign(dictation, { downloaded })));
