// The page's pure modules. test_page_logic.py runs this with `node --test`.

import assert from "node:assert/strict";
import test from "node:test";
import { READ_MS, READ_UNDER_POINTER_MS, Stillness } from "../../../canvas/page/base/stillness.js";
import { freeCell, overlap, pack, slideClear } from "../../../canvas/page/layout/placement.js";
import { stateOf, withTeams } from "../../../canvas/page/panels/team.js";
import { commentText } from "../../../canvas/page/review/comment.js";

const overlapping = (rects) => rects.some((a, i) => rects.slice(0, i).some((b) => overlap(a, b)));

test("a thing is ready once it has been still, and each move starts that again", () => {
  const stillness = new Stillness();
  assert.equal(stillness.see("a", 0, false), false);
  assert.equal(stillness.see("a", READ_MS - 1, true), false);
  assert.equal(stillness.see("a", READ_MS, true), true);
  assert.equal(stillness.see("b", 5000, false), false);
  assert.equal(stillness.see("a", 5000 + READ_MS, false), false);
});

test("a thing that arrives under the pointer waits longer", () => {
  const stillness = new Stillness();
  stillness.see("a", 0, true);
  assert.equal(stillness.see("a", READ_MS, false), false);
  assert.equal(stillness.see("a", READ_UNDER_POINTER_MS, false), true);
});

test("a team is all who are present under those named", () => {
  const agents = [
    { name: "Dora", parent: "Bruno", state: "idle" },
    { name: "Ana", parent: null, state: "waiting" },
    { name: "Bruno", parent: "Ana", state: "working" },
    { name: "Carla", parent: "Ana", state: "dismissed" },
    { name: "Eva", parent: null, state: "idle" },
  ];
  const names = (...named) => withTeams(agents, named).map((agent) => agent.name);
  assert.deepEqual(names("Ana"), ["Ana", "Bruno", "Dora"]);
  assert.deepEqual(names("Dora"), ["Dora"]);
  assert.deepEqual(names(), ["Dora", "Ana", "Bruno", "Eva"]);
});

test("a failure shows until the agent works again", () => {
  assert.equal(stateOf({ state: "idle", status: "failed" }), "failed");
  assert.equal(stateOf({ state: "working", status: "failed" }), "working");
  assert.equal(stateOf({ state: "idle", status: "cancelled" }), "idle");
});

test("packed, added and displaced panels never overlap", () => {
  const size = { w: 500, h: 352 };
  for (const sizes of [[1], [3, 1], [12, 1, 5], Array(50).fill(1)]) {
    const rects = pack(sizes, { w: 1400, h: 800 }, size, { w: 860, h: 660 });
    assert.equal(
      rects.length,
      sizes.reduce((sum, each) => sum + each),
    );
    rects.push(freeCell(rects[0], size, rects));
    const wedge = { x: 600, y: 100, w: 340, h: 230 };
    assert.ok(!overlapping(rects));
    assert.ok(!overlapping([wedge, ...slideClear(rects, [wedge])]));
  }
});

test("a comment names its line as the file now has it, unless the line is gone", () => {
  assert.equal(commentText("a.py", ["same", 3, 5, "x = 1"], " why? "), "a.py:5\n> x = 1\n\nwhy?");
  assert.match(commentText("a.py", ["removed", 3, null, "x"], "keep"), /^a.py, removed line 3\n/);
});
