"""Codex's own record of a conversation, for what it leaves out over ACP.

It does not report a command that its sandbox stopped, the line of one that only reads, or how many
of a call's tokens were cached. The record is no public format: what is not understood is skipped.
"""

import glob
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from orchestrator.models.catalog import count
from orchestrator.programs.acp.reports import at

MAX_READ_BYTES = 8_000_000
FAILURE = re.compile(r"^Process exited with code ([1-9]\d{0,2})\n(?:.*\n)*?Output:\n", re.MULTILINE)


class Transcript:
    def __init__(self, env: Mapping[str, str], conversation: str) -> None:
        """Blocking. It follows the record from its present end."""
        home = env.get("CODEX_HOME") or os.path.join(env.get("HOME", ""), ".codex")
        name = f"rollout-*-{glob.escape(conversation)}.jsonl"
        self._pattern = f"{glob.escape(home)}/sessions/*/*/*/{name}"
        self._path = self._find()
        self._offset = os.path.getsize(self._path) if self._path else 0
        self._looks = 3  # a new conversation's file appears with its first prompt
        self.commands: dict[str, str] = {}  # by call
        self.failures: list[dict[str, Any]] = []  # each as the update that it could have sent
        self.ran_script = False  # the commands within one are not in the record
        self.counts: dict[str, dict[str, int]] = {}  # by model call

    def read(self) -> None:
        if not self._path and self._looks:
            self._path, self._looks = self._find(), self._looks - 1
        data = b""
        with suppress(OSError), open(self._path, "rb") as file:
            data = os.pread(file.fileno(), MAX_READ_BYTES, self._offset)
        if len(data) < MAX_READ_BYTES:
            data = data[: data.rfind(b"\n") + 1]  # the last line may be half written
        self._offset += len(data)
        for line in data.splitlines():
            with suppress(ValueError, RecursionError):
                self._take(at(json.loads(line), dict, "payload"))

    def _find(self) -> str:
        return next(glob.iglob(self._pattern), "")

    def _take(self, item: Any) -> None:
        call, usage = at(item, str, "call_id") or "", at(item, dict, "usage")
        if usage and (response := at(item, str, "response_id")):
            cached = count(usage, "cached_input_tokens")
            self.counts[response] = {
                "input_tokens": count(usage, "input_tokens") - cached,
                "cache_read_input_tokens": cached,
                "output_tokens": count(usage, "output_tokens"),
            }
        elif at(item, str, "name") == "exec":
            self.ran_script = True
        elif at(item, str, "name") == "exec_command":
            self.commands[call] = at(json.loads(at(item, str, "arguments") or ""), str, "cmd") or ""
        elif call in self.commands:
            output = at(item, str, "output") or ""
            header = output[: output.find("Output:\n") + len("Output:\n")]
            if failed := FAILURE.search(header):
                self.failures.append(
                    {
                        "toolCallId": call,
                        "kind": "execute",
                        "status": "failed",
                        "rawInput": {"command": self.commands[call]},
                        "rawOutput": {"exit_code": int(failed[1]), "output": output[len(header) :]},
                    }
                )
