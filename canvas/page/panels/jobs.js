// Each agent's background commands, with their output, their ports and a way to stop them.

import { sheet } from "../base/dialogs.js";
import { button, fill, h, iconButton } from "../base/dom.js";
import { ask, on } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";
import { codeBlock } from "../conversation/nodes.js";

/** @import { JobView } from "../base/messages.js" */

const FOLLOW_MS = 1000;
const NEAR_END_PX = 8;

const lists = new Map(); // agent: {element, json}
/** @type {JobView[]} */
let running = [];

/** It follows the command, except while the user reads further up or selects text. */
async function showOutput({ agent, number, command }) {
  const read = () => ask("job_output", { agent, number });
  const body = h("div.scroller", { tabindex: -1, autofocus: "" });
  let [text, shown] = [await read(), undefined];
  const dialog = sheet(".output", command, [], body);
  while (dialog.open) {
    const isAtEnd = body.scrollHeight - body.scrollTop - body.clientHeight < NEAR_END_PX;
    if (shown === undefined || (text !== shown && isAtEnd && getSelection().isCollapsed)) {
      fill(body, text ? codeBlock([text], t("output")) : t("noOutput"));
      body.scrollTop = body.scrollHeight;
      shown = text;
    }
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    if (dialog.open) text = await read();
  }
}

/** @param {JobView} job */
function row(job) {
  const { agent, number, command, ports } = job;
  const open = async (port) =>
    window.open(await ask("open_port", { agent, port }), "_blank", "noreferrer");
  const stop = (event) => event.detail < 2 && ask("stop_job", { agent, number }).catch(complain);
  return h(
    "li",
    {},
    h("span.pulse"),
    button(".quiet.command", () => showOutput(job).catch(complain), command),
    ports.map((port) => button(".plain", () => open(port).catch(complain), t("openPort", port))),
    iconButton("stop", t("stopJob", command), stop),
  );
}

function show(agent) {
  const list = lists.get(agent);
  const own = running.filter((job) => job.agent === agent);
  const json = JSON.stringify(own);
  if (json !== list.json) fill(list.element, own.map(row));
  list.json = json;
  return list.element;
}

export function jobList(agent) {
  lists.set(agent, { element: h("ul.jobs") });
  return show(agent);
}

on("jobs", (jobs) => {
  running = jobs.running;
  for (const agent of lists.keys()) show(agent);
});
