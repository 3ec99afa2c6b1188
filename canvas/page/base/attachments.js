// The files that will go with a message: chosen, pasted or dropped.

import { fill, h, iconButton } from "./dom.js";
import { t } from "./words.js";

const MAX_FILES = 10;
const MAX_BYTES = 10_000_000;

const upload = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",")[1] });
    reader.onerror = () => reject(new Error(`${file.name}: ${reader.error.message}`));
    reader.readAsDataURL(new Blob([file]));
  });

export const uploads = (files) => Promise.all(files.map(upload));

export class Attachments {
  files = [];
  element = h("div.attached");

  constructor(input, complain) {
    this.complain = complain;
    const picker = h("input", { type: "file", multiple: "" });
    picker.addEventListener("change", () => {
      this.add(picker.files);
      picker.value = "";
      input.focus();
    });
    this.button = iconButton("clip", t("attach"), () => picker.click());
    input.addEventListener("paste", ({ clipboardData }) => {
      // A spreadsheet's cells come as text and as a picture, and the text was meant.
      if (!clipboardData.types.includes("text/html") || !clipboardData.getData("text/plain"))
        this.add(clipboardData.files);
    });
  }

  takeDropsOn(area) {
    const onFiles = (act) => (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      act?.(event.dataTransfer.files);
    };
    area.addEventListener("dragover", onFiles());
    area.addEventListener(
      "drop",
      onFiles((files) => this.add(files)),
    );
  }

  add(files) {
    for (const file of files) {
      const bytes = this.files.reduce((sum, each) => sum + each.size, file.size);
      if (this.files.length < MAX_FILES && bytes <= MAX_BYTES) this.files.push(file);
      else this.complain(new Error(t("tooMuchAttached", file.name)));
    }
    this.show();
  }

  take() {
    const files = this.files.splice(0);
    this.show();
    return files;
  }

  show() {
    const chip = (file, index) => {
      const remove = iconButton("close", t("detach", file.name), () => {
        this.files.splice(index, 1);
        this.show();
      });
      return h("span", {}, file.name, remove);
    };
    fill(this.element, this.files.map(chip));
  }
}
