"""What an agent gets only when it needs it: a skill's text, and a subfolder's instructions."""

import asyncio
import os
from dataclasses import dataclass, field

from events.rule import DeniedPaths
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.settings import instructions
from projections.state.session import Agent, Call
from projections.views.display import brief
from tools.files.paths import DEPENDENCIES

MAX_LIST_CHARS = 16_000  # of all skills' descriptions
MIN_ABOUT_CHARS = 80


@dataclass
class Guide:
    """What one request has found in one folder. It looks at each subfolder once."""

    scoped: list[tuple[str, tuple[str, ...], str]]  # see `instructions.for_some_paths`
    subfolders: dict[str, str] = field(default_factory=dict)


def survey(sender: Sender, folder: str) -> Guide:
    """Blocking. As a request begins."""
    env = sender.env if sender.settings.user_files else None
    guide = Guide(list(instructions.for_some_paths(folder, sender.settings.deny, env)))
    sender.guides[folder] = guide
    return guide


def skills(sender: Sender, folder: str) -> str:
    """Blocking. One line each. Descriptions share what room there is."""
    offered = [skill for skill in sender.setup.imported.skills.values() if skill.for_model]
    lines = []
    for skill in offered:
        path = skill.path.removeprefix(f"{sender.project}/")
        if not os.path.exists(os.path.join(folder, path)):
            continue  # git ignores it, so a worktree lacks it
        about = brief(skill.description, max(MIN_ABOUT_CHARS, MAX_LIST_CHARS // len(offered)))
        lines.append(f"- {skill.name} ({path}): {about}")
    return "\n".join(lines)


async def news(agent: Agent, call: Call, sender: Sender) -> dict[str, str]:
    """By their source, the instructions that the call's files bring and the agent lacks."""
    folder = agent.profile.folder
    guide: Guide = sender.guides.get(folder) or await asyncio.to_thread(survey, sender, folder)
    files, subfolders = _touched(call, sender.subfolder)
    found = {}
    for subfolder in subfolders:
        if subfolder not in guide.subfolders:
            guide.subfolders[subfolder] = await _read(folder, subfolder, sender)
        if text := guide.subfolders[subfolder]:
            found[subfolder] = f"The project's instructions for {subfolder}/:\n\n{text}"
    for name, patterns, text in guide.scoped:
        if any(map(DeniedPaths(patterns).covers, files)):
            found[name] = f"The instructions in {name}:\n\n{text}"
    masked = {source: sender.masked(text) for source, text in found.items()}
    return {source: text for source, text in masked.items() if agent.guided.get(source) != text}


def _touched(call: Call, sent_from: str) -> tuple[list[str], list[str]]:
    """The call's files, and the folders on the way to them, outermost first."""
    files, places = [], [sent_from]
    for need in call.plan.needs:
        if need.kind in ("read", "change"):
            files.append(need.subject)
            places.append(need.subject if need.tool == "buscar" else os.path.dirname(need.subject))
        elif need.subject.startswith("cd "):
            places.append(os.path.normpath(need.subject[3:]))
    subfolders = []
    for place in places:
        parts = place.split("/")
        if parts[0] not in ("", ".", "..", ".claude") and DEPENDENCIES.isdisjoint(parts):
            subfolders += ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    return files, subfolders


async def _read(folder: str, subfolder: str, sender: Sender) -> str:
    names = (name for group in instructions.NAMES for name in group)
    if not any(os.access(f"{folder}/{subfolder}/{name}", os.F_OK) for name in names):
        return ""  # the usual case, which is not worth a thread
    try:
        deny = sender.settings.deny
        return await asyncio.to_thread(instructions.of_subfolder, folder, subfolder, deny)
    except BadInput as error:
        return f"[Not included: {error}]"
