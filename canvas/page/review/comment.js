// The request that a comment on a line becomes. It is pure.

/** @import { DiffLine } from "../base/messages.js" */

/**
 * It quotes the line, since the file may have changed around it.
 * @param {DiffLine} line
 */
export function commentText(path, line, comment) {
  const [kind, old, now, text] = line;
  const where = kind === "removed" ? `${path}, removed line ${old}` : `${path}:${now}`;
  return `${where}\n> ${text}\n\n${comment.trim()}`;
}
