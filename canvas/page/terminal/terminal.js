// An xterm.js terminal that fills its element, follows the theme, and works under the canvas's zoom.

import { view } from "../layout/camera.js";
import { FitAddon, Terminal } from "../xterm/index.js";

const COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
const terminals = new Set();
let style;

function readStyle() {
  const computed = getComputedStyle(document.documentElement);
  const value = (name) => computed.getPropertyValue(`--${name}`).trim();
  const theme = {
    background: value("panel"),
    foreground: value("text"),
    cursor: value("accent"),
    cursorAccent: value("panel"),
    selectionBackground: value("selection"),
    scrollbarSliderBackground: value("border-strong"),
  };
  for (const name of COLOURS)
    theme[name] = theme[`bright${name[0].toUpperCase()}${name.slice(1)}`] = value(name);
  return { theme: { ...theme, brightBlack: value("muted") }, fontFamily: value("mono") };
}

export function restyleTerminals() {
  style = readStyle();
  for (const terminal of terminals) terminal.options.theme = style.theme;
}

export function openTerminal(element, label, options) {
  const terminal = new Terminal({ fontSize: 13, lineHeight: 1.1, ...style, ...options });
  const fitter = new FitAddon();
  const fit = () => element.offsetHeight && fitter.fit();
  const observer = new ResizeObserver(fit);
  terminal.loadAddon(fitter);
  terminal.loadAddon({
    activate: () => terminals.add(terminal),
    dispose() {
      observer.disconnect();
      terminals.delete(terminal);
    },
  });
  terminal.open(element);
  terminal.textarea.ariaLabel = label;
  fit();
  observer.observe(element);
  return terminal;
}

// xterm.js finds a cell from the pointer's distance to its corner, and knows nothing of CSS scaling.
let pressedIn;
function unscale(event) {
  const under = event.target.closest?.(".xterm")?.querySelector(".xterm-screen");
  if (event.type === "mousedown") pressedIn = under;
  const screen = event.buttons ? pressedIn : under;
  if (!screen || view.zoom === 1 || event.target.closest?.(".scrollbar")) return;
  const { left, top } = screen.getBoundingClientRect();
  Object.defineProperties(event, {
    clientX: { value: left + (event.clientX - left) / view.zoom },
    clientY: { value: top + (event.clientY - top) / view.zoom },
  });
}
for (const type of ["mousedown", "mousemove", "mouseup"]) addEventListener(type, unscale, true);
