"""What the rules say to a model. Every text here reaches M through an event that holds it."""

from projections.state.requests import situation_text
from projections.state.session import Agent
from projections.views.display import brief

EMPTY = "Your reply was empty. Go on with the task, or give your final answer as text."
CUT = (
    "Your reply was cut off, so it was discarded and no tool ran. Send it again in smaller steps: "
    "write a long file in parts, and keep the answer short."
)
REPEATING = (
    "You have made the same call and got the same result three times in a row. Try something "
    "else, or say what blocks you. At six, the request stops."
)
LAST_TURN = "This is your last turn: call no tool. Answer with what you have found so far."
SUMMARISE = (
    "Summarise the conversation so far for yourself: the summary will replace it. Keep what the "
    "user asked for and forbade, what you learned (exact paths, names, errors), what you changed, "
    "what failed, and the next steps. Reply with the summary alone, in under {words} words, and "
    "call no tool."
)
PLANNING = (
    "This request is in plan mode: you may only read. If it asks for changes, find out what they "
    "take, and reply with a short plan for the user to approve: files, steps, how you will check."
)
PLANNING_OVER = "The user has ended plan mode: you may make changes now."
COMPACTED = "The conversation is now a summary."
NOT_RUN = "Error: not run, because the request ended first ({why})."
INTERRUPTED = "Error: interrupted, because the request ended ({why})."
UNREPORTED = "The program ended its turn without reporting this call's outcome."
ATTACHED = "Works from a program that the user runs, through `orq mcp`."
TOO_LONG = "Your last turn returned more than fits, so it is left out. Ask for less at a time."
IMAGE_REFUSED = "[An image is left out here: the server could not read it.]"
IMAGE_TOO_MUCH = "[An image is left out here, to keep the request small. Read it again if needed.]"
TEXT_CALL = (
    "You wrote a tool call as text, so nothing ran. Make it as a real tool call. If that was your "
    "final answer, end it with a sentence."
)
BAD_REPLY = {"empty": EMPTY, "cut": CUT, "call_as_text": TEXT_CALL}
ASK_LATER = "the rule that you ask only after you have read your own colleagues' results"
QUESTION_PASSED = "Your question goes to {parent}. The answer will be your next message."


def bad(reply: str) -> str:
    return "tool calls written as text" if reply == "call_as_text" else "empty or cut off"


def denied(by: str, why: str = "") -> str:
    advice = (
        f"Heed this: {why}" if why else "Do not try to get round it: go on without it, or say so."
    )
    return f"Error (permission): denied by {by}. {advice}"


def unknown_tool(name: str, agent: Agent) -> str:
    offered = ", ".join(agent.profile.prompt.tools)
    return f"Error (schema): the tool {brief(name, 64)!r} does not exist. You have: {offered}."


def user_answered(text: str, why: str) -> str:
    return f"The user answers: {text}" + (f"\n{why}" if why else "")


def check_failed(agent: Agent, output: str) -> str:
    request = agent.queue[0]
    can_ask = request.parent or not request.terms.unattended
    asking = ""
    if can_ask and "preguntar" in agent.profile.prompt.tools:
        asking = " If you need an answer first, use preguntar."
    return (
        f"The task is not done until `{request.check}` passes, and it failed. Fix the cause."
        f"{asking} If you end again with no call, the task has failed.\n\n{output}"
    )


def gave_up(answer: str, command: str, output: str) -> str:
    return f"{answer}\n\nThe check `{command}` still fails:\n{output}".lstrip()


def setup_failed(command: str, output: str) -> str:
    return f"Your folder's set-up command, `{command}`, failed:\n\n{output}"


def unfinished(status: str, why: str, results: str) -> str:
    text = (
        f"Your last request ended unfinished ({status}: {brief(why)}). Go on with it only if asked."
    )
    return f"{text} You had not read these results:\n\n{results}" if results else text


def roster(agent: Agent) -> str:
    def line(colleague: Agent) -> str:
        task = colleague.request or colleague.latest
        state = "no task" if not task else task.result.status if task.result else "running"
        dismissed = ", dismissed" if colleague.dismissed else ""
        return f"- {colleague.name} ({state}{dismissed})" + (
            f": {brief(task.text)}" if task else ""
        )

    return "\n".join(["Your colleagues:", *map(line, agent.colleagues)]) if agent.colleagues else ""


def recap(agent: Agent, summary: str, warning: str = "") -> str:
    """What stands for the turns that M no longer holds. The request in hand follows it."""
    steers = agent.queue[0].steers
    parts = [
        agent.update,
        situation_text(agent.situation),
        f"Summary of your earlier turns:\n{summary}" if summary else "Earlier turns are left out.",
        warning,
        roster(agent),
        "\n".join(["The user added to the request:", *steers]) if steers else "",
        "" if agent.queue[0].compacts else "The request in hand:",
    ]
    return "\n\n".join(filter(None, parts))
