// A shell in an agent's folder. It lives in the canvas process, so it outlasts a reload.

import { h } from "../base/dom.js";
import { socketTo } from "../base/server.js";
import { complain, warn } from "../base/toasts.js";
import { releaseFocus } from "../base/typing.js";
import { t } from "../base/words.js";
import { openTerminal } from "./terminal.js";

const TAKEN_OVER = 4000;

export class Shell {
  constructor(agent, container, onEnd) {
    this.agent = agent;
    this.onEnd = onEnd;
    this.element = container.appendChild(h("div.screen.shell", { tabindex: -1 }));
    this.open();
  }

  async open() {
    const hadFocus = () => document.activeElement === this.element;
    let replaying = true; // to the queries of programs long gone, the terminal must not reply
    let send;
    const terminal = await openTerminal(this.element, t("shell", this.agent), {
      onInput: (text) => replaying || send({ type: "keys", text }),
      onResize: ({ rows, cols }) => send?.({ type: "size", rows, columns: cols }),
      onRestyle: () => {
        if (this.element.contains(document.activeElement)) this.element.focus();
        this.disconnect();
        this.open();
      },
    }).catch(complain);
    if (!terminal) return;
    if (!this.element.isConnected) return terminal.close();
    const socket = socketTo("/shell", { agent: this.agent });
    [this.terminal, this.socket] = [terminal, socket];
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      send = (message) => socket.send(JSON.stringify(message));
      send({ type: "size", rows: terminal.size.rows, columns: terminal.size.cols });
    };
    const shown = () => {
      if (!replaying) return send({ type: "shown" });
      replaying = false;
      if (hadFocus()) terminal.focus();
    };
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") warn(data);
      else terminal.write(data.byteLength ? new Uint8Array(data) : "\0", shown);
    };
    socket.onclose = ({ code }) => {
      if (code === TAKEN_OVER) warn(t("shellTaken", this.agent));
      this.close();
      this.onEnd();
    };
  }

  focus() {
    if (this.terminal) this.terminal.focus();
    else this.element.focus({ preventScroll: true });
  }

  disconnect() {
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
    this.terminal.close();
    this.socket = this.terminal = undefined;
  }

  close() {
    releaseFocus(this.element);
    this.disconnect();
    this.element.remove();
  }
}
