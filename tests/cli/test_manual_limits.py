"""Each limit that the manual states is the real one."""

import pkgutil
import re
from operator import attrgetter
from pathlib import Path

from orchestrator.settings.schema import Settings

PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text()
CONSTANTS = {
    "Tokens of unknown price in a request": "orchestrator.settings.schema.UNPRICED_MAX_TOKENS",
    "The same call and result in a row": "orchestrator.rules.limits.REPEATS_TO_STOP",
    "Failed checks with no call between them": "orchestrator.rules.limits.MAX_FAILED_CHECKS",
    "Empty or cut replies in a row": "orchestrator.rules.limits.MAX_BAD_REPLIES",
    "A task or a note": "orchestrator.rules.limits.MAX_TASK_BYTES",
    "A subagent's task": "tools.delegar.MAX_ENCARGO_CHARS",
    "A message on a line": "orchestrator.team.conversar.MAX_MESSAGE_CHARS",
    "A line's topic": "orchestrator.rules.lines.MAX_TOPIC_CHARS",
    "An agent's name": "projections.state.names.MAX_NAME_CHARS",
    "The text of `--key`": "orchestrator.intake.send.MAX_KEY_CHARS",
    "Requests queued for an agent": "orchestrator.rules.limits.MAX_QUEUED_REQUESTS",
    "Notes that an agent has not read": "orchestrator.rules.limits.MAX_PENDING_NOTES",
    "Colleagues' results, together": "orchestrator.rules.loop.MAX_WAKE_CHARS",
    "A tool's output": "orchestrator.rules.limits.MAX_OBSERVATION_BYTES",
    "A file to edit or write": "tools.files.text.MAX_FILE_BYTES",
    "A path": "tools.files.paths.MAX_PATH_CHARS",
    "A search": "tools.files.search.listing.MAX_SECONDS",
    "A command's text": "tools.ejecutar.MAX_COMMAND_BYTES",
    "A command's time, by default": "tools.ejecutar.DEFAULT_SECONDS",
    "A command's time, at most": "tools.ejecutar.MAX_SECONDS",
    "The project's instructions": "orchestrator.settings.instructions.MAX_CHARS",
    "A settings or agent file": "orchestrator.settings.files.MAX_FILE_BYTES",
    "A model's reply": "orchestrator.models.receiving.MAX_CONTENT_BYTES",
    "A body sent to the API": "orchestrator.api.app.MAX_BODY_BYTES",
    "Events that a client has not read": "orchestrator.engine.feed.MAX_BEHIND_BYTES",
}


def rows(index):
    """The cells of one table under "Limits"."""
    tables = re.findall(r"(?:^\|.*\n)+", PAGE.partition("\n## Limits\n")[2], re.MULTILINE)
    return [line.strip("| ").split(" | ") for line in tables[index].splitlines()[2:]]


def test_the_limits_that_can_be_changed_name_their_settings():
    named = [setting.strip("`") for _, _, setting in rows(0)]
    assert "budget" in named
    assert all(attrgetter(setting)(Settings()) > 0 for setting in named)


def test_the_built_in_limits_are_those_of_the_code():
    stated = {what: int(limit.split()[0].replace(",", "")) for what, limit, _ in rows(1)}
    assert stated == {what: pkgutil.resolve_name(name) for what, name in CONSTANTS.items()}
