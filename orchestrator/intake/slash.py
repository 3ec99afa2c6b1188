"""`/NAME ARGUMENTS`: a custom command or a skill. The request keeps the words that were typed,
and carries the text that they stand for.
"""

import asyncio
import os
import re
import shlex
from dataclasses import dataclass
from secrets import token_hex

from msgspec.structs import replace

from events.rule import denies
from events.values import Attachment, Plan
from orchestrator.engine.senders import Sender
from orchestrator.errors import Unknown
from orchestrator.settings.imported.found import rules_of
from orchestrator.settings.imported.skills import SHELL, Skill
from orchestrator.settings.layers import nearest
from tools import catalog
from tools.files import ruled
from tools.jobs import job
from tools.pipeline import fit
from tools.shell import users
from tools.shell.needs import needs_of
from tools.tool import ToolError

COMMAND = re.compile(r"/(\w[\w.:-]*)(?:\s+(.*))?", re.DOTALL)
SOURCE = "a command or skill"
MAX_COMMAND_SECONDS = 20
MAX_COMMAND_OUTPUT_BYTES = 30_000
_PLACE = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]|\$(\d{1,3})(?![\d.,]?\d)|\$\{(\w+)\}|\$(\w+)")


@dataclass(frozen=True)
class Invoked:
    skill: Skill
    arguments: str

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.arguments)
        except ValueError:  # an apostrophe
            return self.arguments.split()

    def rules(self, sender: Sender, *, grants: bool) -> tuple[str, ...]:
        """What it allows, or denies, for the request that it starts."""
        if grants and not self.skill.trusted:
            return ()
        rules = self.skill.allowed if grants else self.skill.disallowed
        return rules_of(rules, sender.project, sender.env.get("HOME", "/"), grants=grants)


def invoked(text: str, sender: Sender) -> Invoked | None:
    """Nothing for a plain task, which may start with a path."""
    if not (found := COMMAND.fullmatch(text)):
        return None
    name = found[1].lower()
    skills = {n: skill for n, skill in sender.setup.imported.skills.items() if skill.for_user}
    # A command in a subfolder is `/folder:name`, and `/name` too while that is clear.
    named = [name] if name in skills else [n for n in skills if n.endswith(f":{name}")]
    if len(named) == 1:
        return Invoked(skills[named[0]], (found[2] or "").strip())
    if not named and os.path.lexists(f"/{found[1].rstrip('.:')}"):
        return None
    near = [f"/{one}" for one in named or [nearest(name, skills)] if one]
    hint = f"Did you mean {' or '.join(near)}?" if near else "`orq doctor` lists them."
    raise Unknown(
        f"There is no command or skill /{found[1][:100]}, so nothing was sent. {hint} "
        "To send it as a task, put a space before it."
    )


async def apply(call: Invoked, sender: Sender, state_folder: str) -> Attachment:
    """Adds its rules to the request's, and returns its text."""
    setup = sender.setup
    allow = (*setup.imported.allow, *call.rules(sender, grants=True))
    setup.imported = setup.imported.model_copy(update={"allow": allow})
    if deny := call.rules(sender, grants=False):
        setup.settings = setup.settings.model_copy(update={"deny": (*setup.settings.deny, *deny)})
        setup.sources["deny"] = SOURCE
    return await _expanded(call, sender, state_folder)


async def _expanded(call: Invoked, sender: Sender, state_folder: str) -> Attachment:
    skill = call.skill
    values = dict.fromkeys(skill.arguments, "") | dict(
        zip(skill.arguments, call.words, strict=False)
    )
    values |= {
        "ARGUMENTS": call.arguments,
        "CLAUDE_SKILL_DIR": skill.folder.removeprefix(f"{sender.project}/"),
    }
    parts, end = [], 0
    for found in SHELL.finditer(skill.body):
        parts.append(_filled(skill.body[end : found.start()], values, call.words))
        parts.append(await _output(found[1] or found[2], call, values, sender, state_folder))
        end = found.end()
    parts.append(_filled(skill.body[end:], values, call.words))
    if call.arguments and not re.search(r"\$\{?ARGUMENTS(?!\[)", skill.body):
        parts.append(f"\n\nARGUMENTS: {call.arguments}")
    if skill.has_folder:
        parts.insert(0, f"The skill's own files are in {values['CLAUDE_SKILL_DIR']}.\n\n")
    return Attachment(f"/{skill.name}", sender.masked("".join(parts)), command=True)


def _filled(text: str, values: dict[str, str], words: list[str]) -> str:
    """One pass, so that an argument is never read as a place for another."""

    def value(found: re.Match[str]) -> str:
        if index := found[1] or found[2]:
            return words[int(index)] if int(index) < len(words) else found[0]
        return values.get(found[3] or found[4], found[0])

    return _PLACE.sub(value, text)


async def _output(
    line: str, call: Invoked, values: dict[str, str], sender: Sender, state_folder: str
) -> str:
    """It only reads. Arguments reach it as variables, so none can become part of the line."""
    if not call.skill.trusted:
        return f"[`{line}` was not run: the project is not trusted]"
    settings = sender.settings
    context = replace(
        sender.context(sender.project, state_folder, f"command-{token_hex(6)}"),
        writable=(),
        ports=(),
        deny=settings.deny,
        ask=settings.ask,
        path_tools=catalog.PATH_TOOLS,
    )
    order = users.UsersLine(
        line=re.sub(r"\$ARGUMENTS\[(\d+)\]", r"${\1}", line),
        seconds=MAX_COMMAND_SECONDS,
        writes=False,
        variables=values | {"CLAUDE_PROJECT_DIR": sender.project},
        words=call.words or [""],
    )
    try:
        needs = await asyncio.to_thread(needs_of, line, sender.project, False, True)
        for rule in (*settings.deny, *settings.ask):
            if any(denies(rule, need, catalog.PATH_TOOLS) for need in needs):
                raise ToolError(f"the rule {rule} covers it")
        ended = await users.run(order, ruled.as_allowed(Plan(), context), asyncio.Event())
    except (ToolError, OSError, ValueError) as error:
        sender.setup.warnings.append(f"/{call.skill.name}: `{line}` was not run: {error}")
        return f"[`{line}` was not run: {error}]"
    finally:
        await asyncio.to_thread(job.forget, context.home, context.job)
    text = fit(f"{ended.out}\n{ended.err}".strip(), ended.secrets, MAX_COMMAND_OUTPUT_BYTES)
    if ended.exit == 0:
        return text
    how = f"exit {ended.exit}" if ended.exit else ended.ending
    failure = f"`{line}` failed ({how}); it ran in the sandbox, read-only"
    sender.setup.warnings.append(f"/{call.skill.name}: {failure}.")
    return f"{text}\n[{failure}]"
