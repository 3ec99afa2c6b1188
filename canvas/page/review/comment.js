// The request that a comment on a line becomes. It is pure.

/** @import { Line } from "../base/messages.js" */

/**
 * It quotes the line, since the file may have changed around it.
 * @param {Line} line
 */
export function commentText(path, [kind, old, now, text], comment) {
  const where = kind === "removed" ? `${path}, removed line ${old}` : `${path}:${now}`;
  return `${where}\n> ${text}\n\n${comment.trim()}`;
}
