// The panels on the canvas: it places them, frames them, and has their places remembered.

import { ActivityPanel } from "./activity.js";
import { AgentPanel } from "./agent.js";
import {
  camera,
  clearArea,
  frame,
  isFar,
  isNarrow,
  look,
  view,
  visibleRect,
} from "../layout/camera.js";
import { $, targetOf } from "../base/dom.js";
import {
  beside,
  bounds,
  contains,
  freeCell,
  isFree,
  overlap,
  pack,
  slideClear,
} from "../layout/placement.js";
import { tell } from "../base/server.js";
import { isTyping } from "../base/typing.js";
import { team } from "./team.js";

const AGENT_SIZE_PX = { w: 500, h: 352 };
const ROOMY_AGENT_SIZE_PX = { w: 860, h: 660 };
const ACTIVITY_SIZE_PX = { w: 340, h: 230 };
const SAVE_AFTER_MS = 300;

export const agents = new Map(); // name: AgentPanel
const activities = new Map(); // id: ActivityPanel
const all = () => [...agents.values(), ...activities.values()];
const homes = (panels) => [...panels].map((panel) => panel.home).filter(Boolean);
let remembered; // name: rect, of dismissed agents too
let byHand = false; // the user has moved or resized a panel, so the canvas no longer does
let packed = false; // the places are the canvas's own, and no file has them
let opened = false;
let saving;
let stacking = []; // names, from the bottom up
let latest = { folded: [], subagents: [] };
const unfolded = new Set(); // a panel that this page has shown is not folded away under the user
/** @type {Omit<import("../base/messages.js").Arranged, "type">} */
let unsaved = { panels: {} };

export function restore(layout) {
  if (remembered) return;
  remembered = new Map(Object.entries(layout.panels));
  byHand = layout.by_hand;
  stacking = layout.stacking;
  look(layout.view);
}

function save() {
  clearTimeout(saving);
  saving = 0;
  const { panels, ...rest } = unsaved;
  if (Object.keys({ ...panels, ...rest }).length) tell({ type: "arranged", ...unsaved });
  unsaved = { panels: {} };
}

function remember(panel) {
  remembered.set(panel.name, panel.home);
  unsaved.panels[panel.name] = panel.home;
}

/** The user has taken over the view, so the places that the canvas chose must now be kept too. */
function chooseLayout() {
  unsaved.view = view;
  if (!packed) return;
  packed = false;
  for (const panel of agents.values()) remember(panel);
}

function saveSoon() {
  if (opened) saving ||= setTimeout(save, SAVE_AFTER_MS);
}

/** Each agent that the user opened, followed by all that it brought. */
function teams() {
  const families = Map.groupBy(agents.values(), (panel) => agents.get(panel.parentName));
  const under = (parent) =>
    (families.get(parent) ?? []).flatMap((panel) => [panel, ...under(panel)]);
  return (families.get(undefined) ?? []).map((first) => [first, ...under(first)]);
}

function packAgents() {
  const families = teams();
  const area = clearArea(0);
  packed = true;
  const rects = pack(
    families.map((family) => family.length),
    area,
    isNarrow()
      ? { w: Math.floor(area.w), h: Math.floor(Math.min(area.h, ROOMY_AGENT_SIZE_PX.h)) }
      : AGENT_SIZE_PX,
    ROOMY_AGENT_SIZE_PX,
  );
  for (const [index, panel] of families.flat().entries()) panel.home = rects[index];
  for (const panel of activities.values()) panel.home = undefined;
  remembered.clear();
  for (const panel of agents.values()) remembered.set(panel.name, panel.home);
}

function placeAgents() {
  const homeless = teams()
    .flat()
    .filter((panel) => !panel.home);
  if (homeless.length && view.framing && !byHand && !isTyping()) return packAgents();
  for (const panel of homeless) {
    const old = remembered.get(panel.name);
    if (old && (!opened || isFree(old, homes(agents.values())))) panel.home = old;
  }
  const taken = homes(agents.values());
  for (const panel of homeless.filter((panel) => !panel.home)) {
    panel.home = freeCell(
      agents.get(panel.parentName)?.home ?? { x: 0, y: 0 },
      AGENT_SIZE_PX,
      taken,
    );
    taken.push(panel.home);
    remember(panel);
  }
}

/** Agents make way for a subagent that has no free place by its parent, until its panel goes. */
function makeWay() {
  const panels = [...agents.values()];
  const wedges = homes(activities.values());
  const rects = slideClear(homes(panels), wedges);
  for (const [index, rect] of rects.entries()) panels[index].show(rect);
}

function placeActivities() {
  makeWay();
  for (const panel of activities.values()) {
    if (panel.home) continue;
    const parent = agents.get(panel.parentName).rect;
    const others = homes(activities.values());
    const taken = [...others, ...[...agents.values()].map((agent) => agent.rect)];
    panel.home = beside(parent, ACTIVITY_SIZE_PX, taken, others, clearArea());
    panel.show(panel.home);
    makeWay();
  }
}

function drawEdges() {
  for (const panel of all()) panel.drawEdge(agents.get(panel.parentName));
}

function markInSight() {
  const sight = visibleRect();
  for (const panel of all()) panel.setInSight(overlap(panel.rect, sight));
}

function arrange() {
  placeAgents();
  placeActivities();
  drawEdges();
  $("empty").hidden = agents.size > 0;
  reframe(!opened);
  markInSight();
  if (!opened) for (const name of stacking) agents.get(name)?.raise();
  opened = true;
  saveSoon();
}

/** Keeps everything in view, unless the user has chosen a view or is in the middle of typing. */
export function reframe(atOnce) {
  if (view.framing && agents.size && !isTyping())
    frame(bounds(all().map((panel) => panel.rect)), atOnce);
}

export function showEverything() {
  view.framing = true;
  unsaved.view = view;
  reframe();
  saveSoon();
}

export function tidy() {
  [view.framing, byHand] = [true, false];
  unsaved = { panels: {}, view, by_hand: false };
  packAgents();
  arrange();
}

function approach(panel) {
  view.framing = false;
  frame(panel.rect);
  panel.focus();
}

export function bringIntoSight(panel) {
  if (contains(visibleRect(), panel.rect)) return;
  view.framing = false;
  frame(panel.rect);
}

/** Makes `panels` hold exactly the keys of `wanted`, and says whether any came or went. */
function match(panels, wanted, Kind) {
  const gone = [...panels.keys()].filter((key) => !wanted.has(key));
  const come = [...wanted.keys()].filter((key) => !panels.has(key));
  for (const key of gone) {
    panels.get(key).remove();
    panels.delete(key);
  }
  for (const key of come) panels.set(key, new Kind(wanted.get(key)));
  for (const [key, data] of wanted) {
    const panel = panels.get(key);
    if (panel.data === data) continue;
    panel.data = data;
    panel.update(data);
  }
  return gone.length + come.length > 0;
}

/** Goes to an agent's panel, even if it was folded away. */
export function reveal(name) {
  for (const agent of team.values()) {
    if (agent.session === team.get(name)?.session) unfolded.add(agent.name);
  }
  showPanels(latest.folded, latest.subagents);
  if (agents.has(name)) approach(agents.get(name));
}

export function showPanels(folded, subagents) {
  latest = { folded, subagents };
  const away = new Set(folded);
  for (const name of team.keys()) if (!away.has(name)) unfolded.add(name);
  const present = new Map(
    [...team].filter(([name, agent]) => agent.state !== "dismissed" && unfolded.has(name)),
  );
  const working = new Map(subagents.filter((a) => present.has(a.parent)).map((a) => [a.id, a]));
  const changes = [match(agents, present, AgentPanel), match(activities, working, ActivityPanel)];
  if (changes.includes(true) || !opened) arrange();
}

$("world").addEventListener("approach", (event) => {
  const panel = /** @type {CustomEvent} */ (event).detail;
  if (isFar() || !contains(visibleRect(), panel.rect)) approach(panel);
  else panel.focus();
});
$("world").addEventListener("raised", () => {
  const raised = [...agents.values()].filter((panel) => panel.level > 0);
  unsaved.stacking = raised.sort((a, b) => a.level - b.level).map((panel) => panel.name);
  saveSoon();
});
$("world").addEventListener("arranged", (event) => {
  const panel = /** @type {CustomEvent} */ (event).detail;
  if (agents.get(panel.name) === panel) remember(panel);
  view.framing = false;
  chooseLayout();
  byHand = true;
  unsaved.by_hand = true;
  drawEdges();
  saveSoon();
});
$("world").addEventListener("focusin", (event) => {
  const target = targetOf(event);
  const panel = all().find((panel) => panel.element === target);
  if (panel && target.matches(":focus-visible")) bringIntoSight(panel);
});
camera.addEventListener("move", () => {
  markInSight();
  if (opened && !view.framing) chooseLayout();
  saveSoon();
});
camera.addEventListener("resize", () => {
  reframe(true);
  markInSight();
});
addEventListener("pagehide", () => saving && save());
