// The path from an agent to one that it brought. It keeps to the gaps between panels.

import { GAP_PX } from "./placement.js";

const CORNER_PX = 12;
const PORT_PX = 28; // from a panel's corner to where an edge meets it

function corners(a, b, lane) {
  const half = GAP_PX / 2 + lane;
  const level = Math.max(a.y, b.y) + PORT_PX;
  const plumb = Math.max(a.x, b.x) + PORT_PX;
  const near = (gap) => gap >= 0 && gap <= 4 * GAP_PX;
  if (level < Math.min(a.y + a.h, b.y + b.h)) {
    if (near(b.x - a.x - a.w))
      return [
        [a.x + a.w, level],
        [b.x, level],
      ];
    if (near(a.x - b.x - b.w))
      return [
        [a.x, level],
        [b.x + b.w, level],
      ];
  }
  if (plumb < Math.min(a.x + a.w, b.x + b.w)) {
    if (near(b.y - a.y - a.h))
      return [
        [plumb, a.y + a.h],
        [plumb, b.y],
      ];
    if (near(a.y - b.y - b.h))
      return [
        [plumb, a.y],
        [plumb, b.y + b.h],
      ];
  }
  const [side, street] = b.x + b.w < a.x ? [a.x, a.x - half] : [a.x + a.w, a.x + a.w + half];
  const [from, above, to] = [a.y + PORT_PX, b.y - half, b.x + PORT_PX];
  return [
    [side, from],
    [street, from],
    [street, above],
    [to, above],
    [to, b.y],
  ];
}

/** The point a corner's radius from `p` towards `q`. */
function towards(p, q) {
  const share = Math.min(0.5, CORNER_PX / (Math.hypot(q[0] - p[0], q[1] - p[1]) || 1));
  return [p[0] + (q[0] - p[0]) * share, p[1] + (q[1] - p[1]) * share];
}

/** SVG path data that ends in a dot. `lane` keeps different parents' edges apart. */
export function edgePath(parent, child, lane) {
  const points = corners(parent, child, lane);
  const bends = points
    .slice(1, -1)
    .map((p, i) => `L${towards(p, points[i])}Q${p} ${towards(p, points[i + 2])}`);
  return `M${points[0]}${bends.join("")}L${points.at(-1)}m-3,0a3,3 0 1 0 6,0a3,3 0 1 0 -6,0`;
}
