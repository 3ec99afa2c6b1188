// Where panels go, as pure geometry on `{x, y, w, h}`. A placed panel overlaps no other.

export const GAP_PX = 44;
const SCREEN_SHAPE = 1.9; // a team grows this much wider than tall

export const overlap = (a, b, gap = 0) =>
  a.x < b.x + b.w + gap && b.x < a.x + a.w + gap && a.y < b.y + b.h + gap && b.y < a.y + a.h + gap;

export const contains = (a, b) =>
  a.x <= b.x && a.y <= b.y && a.x + a.w >= b.x + b.w && a.y + a.h >= b.y + b.h;

export const isFree = (rect, taken) => !taken.some((other) => overlap(rect, other, GAP_PX / 4));

export function bounds(rects) {
  const x = Math.min(...rects.map((r) => r.x));
  const y = Math.min(...rects.map((r) => r.y));
  const w = Math.max(...rects.map((r) => r.x + r.w)) - x;
  return { x, y, w, h: Math.max(...rects.map((r) => r.y + r.h)) - y };
}

/** The nearest free cell of a grid that runs right and down from `corner`. */
export function freeCell(corner, { w, h }, taken) {
  const [across, down] = [w + GAP_PX, h + GAP_PX];
  for (let columns = 1, rows = 1; ; ) {
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        const cell = { x: corner.x + column * across, y: corner.y + row * down, w, h };
        if (isFree(cell, taken)) return cell;
      }
    }
    if ((columns + 1) * across <= (rows + 1) * down * SCREEN_SHAPE) columns++;
    else rows++;
  }
}

/** Each team as a block `widthOf(size)` cells wide, at the first place that has room for it. */
function packBlocks(sizes, columns, widthOf) {
  const blocks = [];
  return sizes.flatMap((size) => {
    const w = Math.min(columns, widthOf(size));
    const block = { x: 0, y: 0, w, h: Math.ceil(size / w) };
    while (blocks.some((other) => overlap(block, other))) {
      if (++block.x + w > columns) Object.assign(block, { x: 0, y: block.y + 1 });
    }
    blocks.push(block);
    return Array.from({ length: size }, (_, i) => ({
      x: block.x + (i % w),
      y: block.y + Math.floor(i / w),
      w: 1,
      h: 1,
    }));
  });
}

/** Rects for teams of these sizes, as large as they can be in `area`. A few grow up to `most`. */
export function pack(sizes, area, least, most) {
  const count = sizes.reduce((sum, size) => sum + size, 0);
  const shapes = [
    (size) => Math.ceil(Math.sqrt(size)),
    (size) => Math.ceil(Math.sqrt(size * 2)),
    (size) => size,
  ];
  let best = { zoom: 0, cells: [] };
  for (let columns = Math.min(count, Math.ceil(Math.sqrt(count * 4))); columns > 0; columns--) {
    for (const shape of shapes) {
      const cells = packBlocks(sizes, columns, shape);
      const grid = bounds(cells);
      const [w, h] = [(area.w + GAP_PX) / grid.w - GAP_PX, (area.h + GAP_PX) / grid.h - GAP_PX];
      const zoom = Math.min((w + GAP_PX) / (least.w + GAP_PX), (h + GAP_PX) / (least.h + GAP_PX));
      if (zoom > best.zoom) best = { zoom, cells, w, h };
    }
  }
  const side = (key) => Math.floor(best.zoom < 1 ? least[key] : Math.min(most[key], best[key]));
  const [w, h] = [side("w"), side("h")];
  return best.cells.map(({ x, y }) => ({ x: x * (w + GAP_PX), y: y * (h + GAP_PX), w, h }));
}

/** A place that touches `parent`: free if one is, else clear of `fixed`; and needing the least zoom out of `area`. */
export function beside(parent, { w, h }, taken, fixed, area) {
  const [right, left] = [parent.x + parent.w + GAP_PX, parent.x - w - GAP_PX];
  const spots = [
    [right, parent.y],
    [right, parent.y + h + GAP_PX / 2],
    [left, parent.y],
    [left, parent.y + h + GAP_PX / 2],
    [parent.x, parent.y + parent.h + GAP_PX],
    [parent.x, parent.y - h - GAP_PX],
  ].map(([x, y]) => ({ x, y, w, h }));
  const excess = (spot) => {
    const whole = bounds([spot, ...taken]);
    return Math.max(1, whole.w / area.w, whole.h / area.h);
  };
  spots.sort((a, b) => excess(a) - excess(b));
  const clearOf = (rects) => spots.find((spot) => isFree(spot, rects));
  return clearOf(taken) ?? clearOf(fixed) ?? freeCell(parent, { w, h }, taken);
}

/** Each of `rects`, slid right as far as needed to clear `wedges` and whatever slid before it. */
export function slideClear(rects, wedges) {
  const blocking = [...wedges];
  const slid = new Map();
  for (const rect of rects.toSorted((a, b) => a.x - b.x)) {
    let moved = rect;
    while (true) {
      const hit = blocking.find((other) => overlap(moved, other));
      if (!hit) break;
      moved = { ...moved, x: hit.x + hit.w + GAP_PX };
    }
    if (moved !== rect) blocking.push(moved);
    slid.set(rect, moved);
  }
  return rects.map((rect) => slid.get(rect));
}
