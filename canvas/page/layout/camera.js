// Which part of the world is on screen. It frames everything until the user pans or zooms.

import { $, drag, targetOf } from "../base/dom.js";

const MIN_ZOOM = 0.1;
const MAX_ZOOM = 2;
const FAR_ZOOM = 0.5; // below it a conversation cannot be read, so panels show a summary
const DOT_SPACING_PX = 24;
const MARGIN_PX = { side: 28, narrowSide: 8, top: 24, narrowTop: 40, bottom: 88 };
const NARROW_PX = 640;
const GLIDE_MS = 240;

export const view = { x: 0, y: 0, zoom: 1, framing: true };
export const camera = new EventTarget(); // says "move"
export const isFar = () => view.zoom < FAR_ZOOM;

const board = $("board");
const calm = matchMedia("(prefers-reduced-motion)");
let screen = board.getBoundingClientRect();
let gliding;

export const isNarrow = () => screen.width < NARROW_PX;

export function look(changes) {
  cancelAnimationFrame(gliding);
  Object.assign(view, changes);
  const [x, y] = [Math.round(view.x), Math.round(view.y)];
  $("world").style.transform = `translate(${x}px, ${y}px) scale(${view.zoom})`;
  $("dots").style.transform = `translate(${x % DOT_SPACING_PX}px, ${y % DOT_SPACING_PX}px)`;
  board.classList.toggle("far", isFar());
  camera.dispatchEvent(new Event("move"));
}

function glide(to, atOnce) {
  if (atOnce || calm.matches || document.hidden) return look(to);
  const from = { ...view };
  const began = performance.now();
  const step = () => {
    const left = Math.max(0, 1 - (performance.now() - began) / GLIDE_MS) ** 3;
    const at = (key) => to[key] + (from[key] - to[key]) * left;
    look({ x: at("x"), y: at("y"), zoom: at("zoom") });
    if (left) gliding = requestAnimationFrame(step);
  };
  step();
}

/** The part of the screen that no control covers. */
export function clearArea(dock = $("questions").offsetWidth) {
  const { bottom } = MARGIN_PX;
  const top = isNarrow() ? MARGIN_PX.narrowTop : MARGIN_PX.top;
  const side = isNarrow() ? MARGIN_PX.narrowSide : MARGIN_PX.side;
  // On a narrow screen the questions lie over the panels, since there is no room beside them.
  const w = screen.width - (isNarrow() ? 0 : Math.min(dock, screen.width / 2)) - 2 * side;
  return { x: side, y: top, w, h: screen.height - top - bottom };
}

/** Centres `rect`, as large as fits but never above actual size. */
export function frame(rect, atOnce) {
  const area = clearArea();
  const zoom = Math.max(MIN_ZOOM, Math.min(1, area.w / rect.w, area.h / rect.h));
  const x = area.x + area.w / 2 - (rect.x + rect.w / 2) * zoom;
  const y = area.y + area.h / 2 - (rect.y + rect.h / 2) * zoom;
  glide({ x, y, zoom }, atOnce);
}

export function visibleRect() {
  const { x, y, zoom } = view;
  return { x: -x / zoom, y: -y / zoom, w: screen.width / zoom, h: screen.height / zoom };
}

export function zoomBy(factor, x = screen.width / 2, y = screen.height / 2) {
  const zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, view.zoom * factor));
  const grown = zoom / view.zoom;
  look({ x: x - (x - view.x) * grown, y: y - (y - view.y) * grown, zoom, framing: false });
}

export const panBy = (dx, dy) => look({ x: view.x + dx, y: view.y + dy, framing: false });

board.addEventListener("pointerdown", (event) => {
  if (targetOf(event).closest(".panel") && event.button !== 1) return;
  const { x, y } = view;
  board.classList.add("panning");
  drag(
    event,
    (dx, dy) => look({ x: x + dx, y: y + dy, framing: false }),
    () => board.classList.remove("panning"),
  );
});

function onWheel(event) {
  const zooming = event.ctrlKey || event.metaKey;
  if (!zooming && event.target.closest(".screen, .scrolls")) return;
  event.preventDefault();
  event.stopPropagation();
  const notch = Math.max(-24, Math.min(24, event.deltaY)); // a mouse's notch is far larger than a pinch's
  if (zooming) zoomBy(Math.exp(-notch / 120), event.clientX - screen.x, event.clientY - screen.y);
  else panBy(-event.deltaX, -event.deltaY);
}
board.addEventListener("wheel", onWheel, { capture: true, passive: false });

new ResizeObserver(() => {
  screen = board.getBoundingClientRect();
  camera.dispatchEvent(new Event("resize"));
}).observe(board);
