// The server's tree of a Markdown text, as elements. Strings only ever become text.

import { h, icon, iconButton } from "../base/dom.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";

const COPIED_MS = 1200;

/** A block of text that scrolls rather than wraps, with a button that copies it exactly. */
export function codeBlock(content, caption = "") {
  const code = h("pre", { tabindex: 0 }, build(content));
  const copy = iconButton("copy", t("copy"), () =>
    navigator.clipboard.writeText(code.textContent).then(() => {
      copy.replaceChildren(icon("check"));
      setTimeout(() => copy.replaceChildren(icon("copy")), COPIED_MS);
    }, complain),
  );
  return h("div.code", {}, h("div.caption", { "data-caption": caption }, copy), code);
}

function element([tag, children, attributes = {}]) {
  if (tag === "pre") return codeBlock(children, attributes["data-language"]);
  if (tag === "a") attributes = { ...attributes, target: "_blank", rel: "noopener noreferrer" };
  const built = h(tag, attributes, build(children));
  return tag === "table" ? h("div.wide", {}, built) : built;
}

export function build(nodes) {
  const all = document.createDocumentFragment();
  for (const node of nodes) all.append(typeof node === "string" ? node : element(node));
  return all;
}

export const prose = (nodes) => h("div.prose", {}, build(nodes));
