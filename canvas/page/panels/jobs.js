// Each agent's background commands, with their output, their ports and a way to stop them.

import { sheet } from "../base/dialogs.js";
import { button, fill, h, iconButton } from "../base/dom.js";
import { ask, on } from "../base/server.js";
import { complain } from "../base/toasts.js";
import { t } from "../base/words.js";
import { codeBlock } from "../conversation/nodes.js";

/** @import { JobView } from "../base/messages.js" */

const lists = new Map(); // agent: {element, json}
/** @type {JobView[]} */
let running = [];

/** @param {JobView} job */
function row({ agent, number, command, ports }) {
  const showOutput = async () => {
    const text = await ask("job_output", { agent, number });
    const body = h("div.scroller", {}, text ? codeBlock([text], t("output")) : t("noOutput"));
    sheet(".output", command, [], body);
    body.scrollTop = body.scrollHeight;
  };
  const open = async (port) =>
    window.open(await ask("open_port", { agent, port }), "_blank", "noreferrer");
  const stop = (event) => event.detail < 2 && ask("stop_job", { agent, number }).catch(complain);
  return h(
    "li",
    {},
    h("span.pulse"),
    button(".quiet.command", () => showOutput().catch(complain), command),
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
