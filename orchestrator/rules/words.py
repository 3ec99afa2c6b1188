"""What the rules say to a model. Every text here reaches M through an event that holds it."""

from projections.session import Agent, Request
from projections.views import brief

MAX_RECEIPT_ITEMS = 20
MIN_RESULT_CHARS = 200

EMPTY = "Your reply was empty. Go on with the task, or give your final answer as text."
CUT = (
    "Your reply was cut off, so it was discarded and no tool ran. Send it again in smaller steps: "
    "write a long file in parts, and keep the answer short."
)
REPEATING = (
    "You have made the same call and got the same result three times running. Try something "
    "else, or say what blocks you. At six, the request stops."
)
LAST_TURN = "This is your last turn: call no tool. Answer with what you have found so far."
SUMMARISE = (
    "Summarise the conversation so far for yourself: the summary will replace it. Keep what the "
    "user asked for and forbade, what you learned (exact paths, names, errors), what you changed, "
    "what failed, and the next steps. Reply with the summary alone, in under {words} words, and "
    "call no tool."
)
NOT_RUN = "Error: not run, because the request ended first ({why})."
INTERRUPTED = "Error: interrupted, because the request ended ({why})."
UNREPORTED = "The program ended its turn without reporting this call's outcome."
ATTACHED = "Works from a program that the user runs, through `orq mcp`."
NOTE_ON_RESULTS = "Your last request ended before you read these results.\n\n"


def denied(by: str, why: str = "") -> str:
    advice = (
        f"They say: {why}" if why else "Do not try to get round it: go on without it, or say so."
    )
    return f"Error (permission): denied by {by}. {advice}"


def unknown_tool(name: str, agent: Agent) -> str:
    offered = ", ".join(agent.profile.prompt.tools)
    return f"Error (schema): the tool {brief(name, 64)!r} does not exist. You have: {offered}."


def check_failed(command: str, output: str) -> str:
    return (
        f"The task is not done until `{command}` passes, and it failed. Fix the cause.\n\n{output}"
    )


def setup_failed(command: str, output: str) -> str:
    return f"Your folder's set-up command, `{command}`, failed:\n\n{output}"


def results(tasks: list[Request], room_chars: int) -> str:
    """Each task's receipt and words, in the order tasked. Short ones leave room for long ones."""
    ended = [(task, task.result) for task in tasks if task.result]
    share, left = room_chars, len(ended)
    for length in sorted(len(result.text) for _, result in ended):
        share = max(room_chars // left, MIN_RESULT_CHARS)
        if length > share:
            break
        room_chars, left = room_chars - length, left - 1
    parts = []
    for task, result in ended:
        text = result.text[:share]
        if len(result.text) > share:
            text += f"\n[cut: mirar {task.agent} has the rest]"
        parts.append(f"## {task.agent}: {result.status}\n{receipt(task)}\n\n{text}")
    return "\n\n".join(parts)


def wake(tasks: list[Request], room_chars: int) -> str:
    lead = "Your colleagues have answered. Status, files and commands come from the log.\n\n"
    return lead + results(tasks, room_chars)


def receipt(task: Request) -> str:
    commands = [
        f"`{brief(command, 100)}` " + ("(no exit status)" if status is None else f"(exit {status})")
        for command, status in task.commands
    ]
    files = _some(list(task.files))
    return f"Task: {brief(task.text, 100)}\nFiles changed: {files}\nCommands: {_some(commands)}"


def _some(items: list[str]) -> str:
    earlier = len(items) - MAX_RECEIPT_ITEMS
    shown = ", ".join(items[-MAX_RECEIPT_ITEMS:]) or "none"
    return f"{earlier} earlier, then {shown}" if earlier > 0 else shown


def roster(agent: Agent) -> str:
    def line(colleague: Agent) -> str:
        task = colleague.request or colleague.latest
        state = "no task" if not task else task.result.status if task.result else "running"
        dismissed = ", dismissed" if colleague.dismissed else ""
        return f"- {colleague.name} ({state}{dismissed})" + (
            f": {brief(task.text)}" if task else ""
        )

    return "\n".join(["Your colleagues:", *map(line, agent.colleagues)]) if agent.colleagues else ""


def recap(agent: Agent, summary: str) -> str:
    """What stands for the turns that M no longer holds. The request in hand follows it."""
    steers = agent.queue[0].steers
    parts = [
        agent.update,
        f"Summary of your earlier turns:\n{summary}" if summary else "Earlier turns are left out.",
        roster(agent),
        "\n".join(["The user added to the request:", *steers]) if steers else "",
        "The request in hand:",
    ]
    return "\n\n".join(filter(None, parts))
