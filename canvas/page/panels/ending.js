// Stopping and dismissing. A stop never waits. A dismissal that ends work, or takes others with
// it, says so first. Either can be taken back whole.

import { confirm } from "../base/dialogs.js";
import { button } from "../base/dom.js";
import { ask } from "../base/server.js";
import { complain, toast } from "../base/toasts.js";
import { listed, t } from "../base/words.js";
import { isBusy, team, withTeams } from "./team.js";

const offer = (label, ended) =>
  button(".plain", () => ask("take_back", { ended }).catch(complain), t(label));

/** With no names, it stops every agent. */
export async function stop(agents) {
  const ended = await ask("stop", { agents });
  if (!ended.stopped.length) return toast(t("nobodyAtWork"));
  const again = ended.requests.length && offer("sendAgain", ended);
  toast(t("stopped", listed(ended.stopped)), again);
}

export async function dismiss(agents) {
  const leaving = withTeams([...team.values()], agents);
  const names = listed(leaving.map((agent) => agent.name));
  const busy = leaving.filter(isBusy).map((agent) => agent.name);
  if (leaving.length > 1 || busy.length) {
    const consequence = [busy.length && t("workEnds", listed(busy)), t("memoryKept")];
    const question = t("dismissThese", names);
    if (!(await confirm(question, t("dismissYes"), consequence.filter(Boolean).join(" ")))) return;
  }
  const ended = await ask("dismiss", { agents });
  if (ended.dismissed.length) toast(t("dismissed", listed(ended.dismissed)), offer("undo", ended));
}
