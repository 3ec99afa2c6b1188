// A model's words as terminal rows, with headings, bold and code styled. It is pure.
// Until the rows are cut, a style is a control character, which takes no cell and no text can hold.

import { wrap } from "./wrap.js";

const BOLD = ["\x01", "\x02"];
const CODE = ["\x03", "\x04"];
const SEQUENCES = { "\x01": "\x1b[1m", "\x02": "\x1b[22m", "\x03": "\x1b[35m", "\x04": "\x1b[39m" };
// The stars of `2**8` and `src/**/a/**` are not marks.
const INLINE = /(?<!`)`([^`]+)`(?!`)|(?<=^|[\s(¿¡])\*\*(?=[^\s*/])([^*]+)(?<=\S)\*\*(?!\w)/g;

const within = (/** @type {string[]} */ [on, off], text) => on + text + off;
const inline = (text) =>
  text.replace(INLINE, (_, code, bold) => (code ? within(CODE, code) : within(BOLD, inline(bold))));

function* marked(text) {
  let fence = "";
  for (const line of text.split("\n")) {
    const [, ticks = "", language] = line.match(/^\s*(`{3,})([^`]*)$/) ?? [];
    if (fence ? ticks.startsWith(fence) && !language.trim() : ticks) fence = fence ? "" : ticks;
    else if (fence) yield within(CODE, line);
    else
      yield /^#{1,6} /.test(line) ? within(BOLD, inline(line.replace(/^#+ /, ""))) : inline(line);
  }
}

/** Each row opens and closes its own styles, so that any of them can be written again. */
export function markdownRows(text, columns) {
  let open = "";
  return wrap([...marked(text)].join("\n"), columns).map((cut) => {
    const row = open + cut;
    open = [BOLD, CODE]
      .map(([on, off]) => (row.lastIndexOf(on) > row.lastIndexOf(off) ? on : ""))
      .join("");
    // biome-ignore lint/suspicious/noControlCharactersInRegex: they are the marks of styles
    return row.replace(/[\x01-\x04]/g, (mark) => SEQUENCES[mark]) + (open && "\x1b[m");
  });
}
