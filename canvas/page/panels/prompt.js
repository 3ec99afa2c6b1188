// The line where the user types to an agent. Text that could not be sent comes back to it.

import { Attachments } from "../base/attachments.js";
import { Completion } from "../base/completion.js";
import { complain } from "../base/toasts.js";
import { field, write } from "../base/typing.js";

export class Prompt {
  sent = [];
  back = 0; // how far into `sent` the arrows have gone

  constructor(agent, label, actions) {
    this.actions = actions;
    this.input = field(`unsent ${agent}`, {
      "aria-label": label,
      placeholder: label,
      spellcheck: "false",
      onkeydown: (event) => !event.isComposing && this.onKey(event) && event.preventDefault(),
    });
    this.attachments = new Attachments(this.input, complain);
    this.completion = new Completion(this.input);
  }

  /** Whether the key was one of ours. */
  onKey({ key, altKey, ctrlKey, shiftKey, repeat }) {
    const { value, selectionStart, selectionEnd } = this.input;
    const untouched = value === (this.back ? this.sent.at(-this.back) : "");
    if (key === "Enter" && altKey) document.execCommand("insertText", false, "\n");
    else if (key === "Enter" && !shiftKey) this.send(value);
    else if (key === "c" && ctrlKey && selectionStart === selectionEnd)
      repeat || this.actions.stop();
    else if (key === "PageUp" || key === "PageDown") this.actions.scroll(key === "PageUp" ? -1 : 1);
    else if (key === "ArrowUp" && untouched) this.recall(this.back + 1);
    else if (key === "ArrowDown" && untouched) this.recall(this.back - 1);
    else return false;
    return true;
  }

  recall(back) {
    this.back = Math.max(0, Math.min(this.sent.length, back));
    write(this.input, this.back ? this.sent.at(-this.back) : "");
  }

  send(text) {
    if (!text.trim()) return;
    this.sent.push(text);
    this.recall(0);
    const files = this.attachments.take();
    this.actions.send(text, files).catch((error) => {
      this.attachments.add(files);
      write(this.input, text + this.input.value);
      complain(error);
    });
  }
}
