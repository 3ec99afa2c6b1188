// Building elements. Strings only ever become text nodes, so no text can turn into markup.

export const $ = (id) => document.getElementById(id);

/** The element that an event happened on. */
export const targetOf = (event) => /** @type {HTMLElement} */ (event.target);

/** `h("p.note", {title, onclick}, ...children)`. Falsy children and `false` attributes are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

/** Leaves equal text alone, which keeps the user's selection and spares a layout. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function svg(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const ICONS = {
  agents:
    "M8 9.5a3 3 0 1 0 0-6 3 3 0 0 0 0 6zM2.5 16.5c0-6 11-6 11 0M13.5 4a3 3 0 0 1 0 5M15.5 12.5q2 1.2 2 4",
  alert: "M10 3.5 2.5 16.5h15zM10 8.5V12M10 14.2v.1",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  clip: "m15.5 9.5-5.6 5.6a3.5 3.5 0 0 1-5-5l6-6a2.3 2.3 0 0 1 3.3 3.3l-5.7 5.7a1.1 1.1 0 0 1-1.6-1.6L12 6.5",
  clock: "M10 17a7 7 0 1 0 0-14 7 7 0 0 0 0 14zm0-11v4.3l2.8 1.7",
  close: "m5.5 5.5 9 9m0-9-9 9",
  copy: "M7.5 7.5h9v9h-9zM12.5 7.5v-4h-9v9h4",
  diff: "M4.5 3h11v14h-11zM10 6v5M7.5 8.5h5m-5 5h5",
  down: "m6 8.5 4 4 4-4",
  fit: "M3.5 7.5v-4h4m5 0h4v4m0 5v4h-4m-5 0h-4v-4",
  line: "M3.5 7h13m-3-3 3 3M16.5 13h-13m3 3-3-3",
  mic: "M7.5 5a2.5 2.5 0 0 1 5 0v4.5a2.5 2.5 0 0 1-5 0zM4.5 9.5a5.5 5.5 0 0 0 11 0M10 15v2.5",
  minus: "M5 10h10",
  plus: "M5 10h10M10 5v10",
  send: "M10 16V4.5M5 9.5l5-5 5 5",
  settings:
    "M3 6.5h7m4 0h3M3 13.5h3m4 0h7M10 6.5a2 2 0 1 0 4 0 2 2 0 0 0-4 0M6 13.5a2 2 0 1 0 4 0 2 2 0 0 0-4 0",
  shell: "m4 6 4 4-4 4M10.5 14.5H16",
  stop: "M6 6h8v8H6z",
  subagent: "M9 14a5 5 0 1 0 0-10 5 5 0 0 0 0 10zm3.7-1.3 3.8 3.8",
  tidy: "M3.5 3.5h5v5h-5zm8 0h5v5h-5zm-8 8h5v5h-5zm8 0h5v5h-5z",
};

export function icon(name) {
  const element = svg("svg", {
    class: `icon ${name}-icon`,
    viewBox: "0 0 20 20",
    "aria-hidden": true,
  });
  element.append(svg("path", { d: ICONS[name] }));
  return element;
}

export const button = (classes, onclick, ...children) =>
  h(`button${classes}`, { type: "button", onclick }, ...children);

export function named(element, label) {
  element.ariaLabel = element.title = label;
  return element;
}

export const iconButton = (name, label, onclick) =>
  named(button(".tool", onclick, icon(name)), label);

const FIRST_HUE = 275;
const GOLDEN_ANGLE = 137.5;
const hues = new Map();

/** Colours go by the order in which agents were opened, so they are the same on every page. */
export function giveHues(agents) {
  const oldestFirst = agents.toSorted((a, b) => a.opened_at - b.opened_at);
  for (const [index, { name }] of oldestFirst.entries())
    hues.set(name, (FIRST_HUE + index * GOLDEN_ANGLE) % 360);
}

export const hueOf = (name) => hues.get(name) ?? FIRST_HUE;

export function avatar(name) {
  return h("span.avatar", {
    style: `--hue:${hueOf(name)}`,
    "aria-hidden": true,
    "data-initial": [...name][0],
  });
}

/** Calls `move(dx, dy)` while the pointer that went down in `start` is held, then `end()`. */
export function drag(start, move, end) {
  const held = new AbortController();
  const element = start.currentTarget;
  const on = (type, listener) => element.addEventListener(type, listener, { signal: held.signal });
  element.setPointerCapture(start.pointerId);
  on("pointermove", (event) => move(event.clientX - start.clientX, event.clientY - start.clientY));
  on("lostpointercapture", () => {
    held.abort();
    end?.();
  });
}

export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
