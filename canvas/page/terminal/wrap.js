// Text as rows of a given width, broken between words. It is pure.

const WIDE =
  /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe10-\ufe6f\uff00-\uff60\uffe0-\uffe6\u{10000}-\u{3ffff}]/u;

/** Where the row that begins at `start` runs out of cells. */
function rowEnd(line, start, columns) {
  let end = start;
  for (let cells = 0; end < line.length; ) {
    const code = line.codePointAt(end);
    if (code >= 0x20) cells += code >= 0x1100 && WIDE.test(String.fromCodePoint(code)) ? 2 : 1;
    if (cells > columns && end > start) break;
    end += code > 0xffff ? 2 : 1;
  }
  return end;
}

export function wrap(text, columns) {
  const rows = [];
  for (const line of text.replaceAll("\t", "    ").split("\n")) {
    let start = 0;
    let end = rowEnd(line, start, columns);
    while (end < line.length) {
      const space = line.slice(start, end + 1).lastIndexOf(" ");
      rows.push(line.slice(start, space > 0 ? start + space : end));
      start = space > 0 ? start + space + 1 : end;
      end = rowEnd(line, start, columns);
    }
    if (start < line.length || !line) rows.push(line.slice(start));
  }
  return rows;
}

export function clip(text, columns) {
  const line = text.replaceAll("\t", " ");
  return rowEnd(line, 0, columns) === line.length
    ? line
    : `${line.slice(0, rowEnd(line, 0, columns - 1))}…`;
}
