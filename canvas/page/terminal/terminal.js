// An xterm.js terminal that fills its element, follows the theme, and works under the canvas's zoom.
// It comes as trame-xterm's Vue component. Both scripts load when the first shell opens.

import { h } from "../base/dom.js";
import { t } from "../base/words.js";
import { camera, isFar, view } from "../layout/camera.js";

const COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
const restylers = new Set();
let loaded;

function readStyle() {
  const computed = getComputedStyle(document.documentElement);
  const value = (name) => computed.getPropertyValue(`--${name}`).trim();
  const theme = {
    background: value("panel"),
    foreground: value("text"),
    cursor: value("accent"),
    cursorAccent: value("panel"),
    selectionBackground: value("selection"),
  };
  for (const name of COLOURS)
    theme[name] = theme[`bright${name[0].toUpperCase()}${name.slice(1)}`] = value(name);
  return { theme: { ...theme, brightBlack: value("muted") }, fontFamily: value("mono") };
}

export function restyleTerminals() {
  for (const restyle of [...restylers]) restyle();
}

const load = (tag, attributes) =>
  new Promise((onload, reject) => {
    const onerror = () => reject(new Error(t("canvasDown")));

    document.head.append(h(tag, { ...attributes, onload, onerror }));
  });

async function loadLibraries() {
  await load("link", { rel: "stylesheet", href: "xterm/style.css" });
  await load("script", { src: "vue/vue.global.js" });
  await load("script", { src: "xterm/trame-xterm.umd.js" });
  const { Vue, trame_xterm: plugin } = /** @type {any} */ (window);
  const component = Vue.createApp({}).use(plugin).component("XTerm");
  // Its template would need `eval`, which the page forbids.
  const render = () => Vue.h("div", { ref: "elem" });
  return { Vue, XTerm: { ...component, render } };
}

/** Its colours are fixed, so `onRestyle` must open another. */
export async function openTerminal(element, label, { onInput, onResize, onRestyle }) {
  loaded ??= loadLibraries();
  const { Vue, XTerm } = await loaded;
  const size = { rows: 24, cols: 80 };
  const app = Vue.createApp(XTerm, {
    options: { fontSize: 13, lineHeight: 1.1, scrollback: 5000, ...readStyle() },
    listen: ["input", "resize"],
    onInput,
    onResize: (changed) => onResize(Object.assign(size, changed)),
  });
  // xterm.js measures letters and finds the pointer's cell as if nothing were scaled, so the
  // style sheet undoes the canvas's zoom for it.
  const unzoom = () => element.style.setProperty("--zoom", isFar() ? 1 : view.zoom);
  camera.addEventListener("move", unzoom);
  unzoom();
  const terminal = app.mount(element);
  terminal.fit();
  terminal.attachCustomKeyEventHandler((event) => event.key !== "F6");
  element.querySelector("textarea").ariaLabel = label;
  restylers.add(onRestyle);
  const close = () => {
    restylers.delete(onRestyle);
    camera.removeEventListener("move", unzoom);
    app.unmount();
  };
  return { size, write: terminal.write, focus: terminal.focus, close };
}
