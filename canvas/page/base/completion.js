// Completes `/NAME` in a field with the project's commands and skills.

import { button, fill, h } from "./dom.js";
import { ask } from "./server.js";
import { write } from "./typing.js";

/** @import { CommandView } from "./messages.js" */

const STEPS = { ArrowUp: -1, ArrowDown: 1 };

export class Completion {
  element = h("div.completion", {
    role: "listbox",
    onmousedown: (event) => event.preventDefault(),
  });
  /** @type {Promise<CommandView[]> | undefined} */
  commands;
  /** @type {CommandView[]} */
  offered = [];
  chosen = -1; // until an arrow picks one, Enter sends the text as it is

  constructor(input) {
    this.input = input;
    input.addEventListener("input", () => this.update());
    input.addEventListener("blur", () => this.offer([]));
    input.addEventListener("keydown", (event) => this.onKey(event), { capture: true });
  }

  async update() {
    const text = this.input.value;
    if (!/^\/\S*$/.test(text)) {
      this.commands = undefined; // their files may change before the next slash
      return this.offer([]);
    }
    this.commands ??= ask("commands").catch(() => []); // sending tells what is wrong
    const commands = await this.commands;
    if (text !== this.input.value || document.activeElement !== this.input) return;
    const typed = text.slice(1).toLowerCase();
    this.offer(commands.filter(({ name }) => name.startsWith(typed) || name.includes(`:${typed}`)));
  }

  offer(commands, chosen = -1) {
    Object.assign(this, { offered: commands, chosen });
    const options = commands.map(({ name, hint, description }, index) => {
      const parts = [h("b", {}, `/${name} ${hint}`.trim()), h("span", {}, description)];
      const option = button(".quiet", () => this.take(name), parts);
      return Object.assign(option, {
        role: "option",
        tabIndex: -1,
        ariaSelected: index === chosen,
      });
    });
    fill(this.element, options);
    options[chosen]?.scrollIntoView({ block: "nearest" });
  }

  take = (name) => write(this.input, `/${name} `);

  onKey(event) {
    const { key } = event;
    const { offered, chosen } = this;
    if (!offered.length || event.isComposing || event.shiftKey) return;
    if (key === "Tab" || (key === "Enter" && chosen >= 0))
      this.take(offered[Math.max(chosen, 0)].name);
    else if (key in STEPS)
      this.offer(offered, Math.max(0, Math.min(offered.length - 1, chosen + STEPS[key])));
    else if (key === "Escape") this.offer([]);
    else return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}
