// Facts about agents and their teams. It is pure.

/** @import { AgentView } from "../base/messages.js" */

/** @param {AgentView} agent */
export const isBusy = (agent) => ["working", "waiting", "asking", "retrying"].includes(agent.state);

/** An idle agent whose last request went wrong shows that, so that it is not overlooked. */
export const stateOf = ({ state, status }) =>
  state === "idle" && ["failed", "limit"].includes(status) ? status : state;

/**
 * Who is present of those named, or of everyone, and of all that they opened.
 * @param {AgentView[]} agents
 * @param {string[]} names
 */
export function withTeams(agents, names) {
  const found = new Set(agents.filter((agent) => !names.length || names.includes(agent.name)));
  for (const lead of found) {
    for (const agent of agents) if (agent.parent === lead.name) found.add(agent);
  }
  return [...found].filter((agent) => agent.state !== "dismissed");
}

/** @type {Map<string, AgentView>} every agent of the project, as last told */
export const team = new Map();
