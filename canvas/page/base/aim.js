// Buttons that take a press only if it was aimed at them: they had been still, and then it began.

import { Stillness } from "./stillness.js";

const LOOK_MS = 50;
const guarded = new Set();
let keyIsDown = false;
let pointer = { x: -1, y: -1 };

function lookAtAll() {
  for (const guard of guarded) {
    if (guard.element.isConnected) guard.look();
    else guarded.delete(guard);
  }
  if (guarded.size) setTimeout(lookAtAll, LOOK_MS);
}

/** Guards the buttons in `element`, and returns it. */
export function aimed(element) {
  const stillness = new Stillness();
  const buttons = [...element.querySelectorAll("button")];
  let pressed; // the button on which a press began while it was ready

  function look() {
    const { x, y, width, height, left, right, top, bottom } = element.getBoundingClientRect();
    const uncovered = buttons.map((button) => {
      const box = button.getBoundingClientRect();
      const onTop = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      return button.contains(onTop);
    });
    const under =
      left <= pointer.x && pointer.x <= right && top <= pointer.y && pointer.y <= bottom;
    const place = String([x, y, width, height, uncovered, document.hidden]);
    const ready = stillness.see(place, performance.now(), under);
    if (!ready) pressed = undefined;
    if (buttons[0].ariaDisabled !== String(!ready)) {
      for (const button of buttons) button.ariaDisabled = String(!ready);
    }
    return ready;
  }

  function begin(event) {
    const ready = look() && event.timeStamp >= stillness.readyAt && !event.repeat;
    pressed = ready ? event.target.closest("button") : undefined;
  }

  function click(event) {
    // A screen reader's click follows no press, and counts none.
    const began = pressed === event.target.closest("button") || (!event.detail && !keyIsDown);
    if (!(look() && began && event.detail < 2)) event.stopPropagation();
    pressed = undefined;
  }

  element.addEventListener("pointerdown", begin, true);
  element.addEventListener("keydown", begin, true);
  element.addEventListener("click", click, true);
  for (const button of buttons) button.ariaDisabled = "true";
  if (!guarded.size) setTimeout(lookAtAll);
  guarded.add({ element, look });
  return element;
}

addEventListener("keydown", () => (keyIsDown = true), true);
addEventListener("keyup", () => setTimeout(() => (keyIsDown = false)), true);
addEventListener("pointermove", ({ x, y }) => (pointer = { x, y }), true);
