// The keyboard's shortcuts. None of them answers a question, and none fires while the user types.

import { focusBar, speak } from "./bar.js";
import { agents, bringIntoSight, showEverything } from "../panels/board.js";
import { panBy, zoomBy } from "../layout/camera.js";
import { $, ARROWS, targetOf } from "../base/dom.js";
import { goesNowhere } from "../base/typing.js";
import { cancelOrder } from "./order.js";
import { focusQuestion } from "./questions.js";
import { openSettings } from "./settings.js";
import { openStart } from "./start.js";

const PAN_STEP_PX = 80;
export const ZOOM_STEP = 1.25;

function stepThroughAgents(step) {
  const panels = [...agents.values()];
  const current = panels.findIndex((panel) => panel.element.contains(document.activeElement));
  const next = panels.at(current < 0 ? Math.min(0, step) : (current + step) % panels.length);
  next?.element.focus({ preventScroll: true });
  if (next) bringIntoSight(next);
}

const SHORTCUTS = {
  "/": focusBar,
  a: openStart,
  m: speak,
  q: focusQuestion,
  n: () => stepThroughAgents(1),
  p: () => stepThroughAgents(-1),
  "+": () => zoomBy(ZOOM_STEP),
  "=": () => zoomBy(ZOOM_STEP),
  "-": () => zoomBy(1 / ZOOM_STEP),
  0: showEverything,
  "?": openSettings,
};

function leave(target) {
  if (cancelOrder()) return;
  (target.parentElement.closest(".panel") ?? $("board")).focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  const { key } = event;
  const target = targetOf(event);
  if (event.defaultPrevented || document.querySelector("dialog[open], :popover-open")) return;
  if (key === "Escape" && target.closest(".shell")) return;
  if (key === "Escape" || (key === "F6" && target.closest(".panel"))) leave(target);
  else if (event.ctrlKey || event.metaKey || event.altKey || goesNowhere(event)) return;
  else if (target.closest("input, textarea, .shell, .conversation")) return;
  else if (target.closest("#order")) return key.length === 1 && key !== " " && focusBar();
  else if (ARROWS[key] && !target.closest("#questions"))
    panBy(...ARROWS[key].map((way) => -way * PAN_STEP_PX));
  else if (Object.hasOwn(SHORTCUTS, key)) SHORTCUTS[key]();
  else return;
  event.preventDefault();
});
