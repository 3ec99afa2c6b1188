// A shell in an agent's folder. It lives in the canvas process, so it outlasts a reload.

import { h } from "../base/dom.js";
import { socketTo } from "../base/server.js";
import { openTerminal } from "./terminal.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

export class Shell {
  constructor(agent, container, onEnd) {
    this.element = container.appendChild(h("div.screen.shell"));
    const terminal = openTerminal(this.element, t("shell", agent), { scrollback: 5000 });
    const socket = socketTo("/shell", { agent });
    this.terminal = terminal;
    this.socket = socket;
    const opened = new Promise((resolve) => (socket.onopen = resolve));
    const send = (message) => opened.then(() => socket.send(JSON.stringify(message)));
    const sendSize = () => send({ type: "size", rows: terminal.rows, columns: terminal.cols });
    sendSize();
    terminal.onResize(sendSize);
    terminal.onData((text) => send({ type: "keys", text }));
    terminal.attachCustomKeyEventHandler((event) => event.key !== "F6");
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") complain(new Error(data));
      else terminal.write(new Uint8Array(data), () => send({ type: "shown" }));
    };
    socket.onclose = () => {
      this.close();
      onEnd();
    };
  }

  focus() {
    this.terminal.focus();
  }

  close() {
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
    this.terminal.dispose();
    this.element.remove();
  }
}
