"""A request's environment and settings. They hold keys, so they stay out of the log."""

import asyncio
import os
from contextlib import suppress
from functools import cached_property
from secrets import token_hex
from typing import Any

from pydantic import BaseModel

from events.home.paths import Home
from events.values import Model
from orchestrator.errors import Refused
from orchestrator.models.choice import server_for
from orchestrator.models.server import Server
from orchestrator.settings.load import Setup
from orchestrator.settings.schema import Settings
from tools.files.paths import within
from tools.files.secrets import mask, secret_values
from tools.shell.folder import in_folder
from tools.tool import Context


class Sender(BaseModel):
    project: str
    env: dict[str, str]
    setup: Setup
    subfolder: str = ""  # of the project, where the user typed the request

    @property
    def check(self) -> str:
        """One that was typed runs where it was typed, and one from a file at the root."""
        check = self.settings.check
        typed = self.setup.sources.get("check") in ("flag", "ORQ_CHECK")
        return in_folder(self.subfolder, check) if check and typed else check

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        settings = self.settings
        own = {"ORQ_WORKERS_API_KEY": settings.workers.api_key, "ORQ_MODEL_URL": settings.model.url}
        own |= {f"ORQ_MODELS_{n}_URL": one.url for n, one in enumerate(settings.models.values())}
        return secret_values(self.env | own)

    @cached_property
    def servers(self) -> dict[tuple[str, str], Server]:
        return {}

    @cached_property
    def guides(self) -> dict[str, Any]:
        """By folder: see `intake.guidance`."""
        return {}

    @cached_property
    def looks(self) -> dict[str, Any]:
        """By folder: see `intake.situation.look_ahead`."""
        return {}

    @cached_property
    def skill_folders(self) -> tuple[str, ...]:
        """Those of the user's own skills, which tools and commands may read."""
        skills = (skill for skill in self.setup.imported.skills.values() if skill.has_folder)
        home = os.path.realpath(self.env.get("HOME", "/"))
        folders = (s.folder for s in skills if not within(s.folder, self.project))
        # A SKILL.md may be a link to a file that lies among everything else.
        return tuple(f for f in folders if not within(home, f) and os.path.dirname(f) != home)

    def server_at(self, alias: str, url: str) -> Server:
        """Of a named model, at an agent type's own address, or else the default one."""
        if (alias, url) not in self.servers:
            self.servers[alias, url] = server_for(self.setup, self.env, alias, url)
        return self.servers[alias, url]

    def server_for(self, model: Model) -> Server:
        return self.server_at(model.alias, model.url)

    def context(self, folder: str, home: str, job: str) -> Context:
        """For a call in `folder`: all that follows from this sender's settings."""
        settings = self.settings
        return Context(
            folder=folder,
            home=home,
            job=job,
            env=self.env,
            pass_env=settings.pass_env,
            pass_files=settings.pass_files,
            secrets=self.secrets,
            sandbox=settings.sandbox == "on",
            writable=settings.writable,
            readable=(*settings.readable, *self.skill_folders),
            skills=self.skill_folders,
            hosts=settings.hosts,
            ports=settings.ports,
            max_commands=settings.max_commands,
            project=self.project,
        )

    def masked(self, text: str) -> str:
        return mask(text, self.secrets)


class Senders:
    def __init__(self, home: Home) -> None:
        self._folder = home.folder / "requests"
        self._known: dict[str, Sender] = {}

    async def keep(self, sender: Sender) -> str:
        """Returns the name that the request's terms carry, once the file is on disk."""
        name = token_hex(8)
        await asyncio.to_thread(self._write, name, sender.model_dump_json(exclude_defaults=True))
        self._known[name] = sender
        return name

    async def get(self, name: str) -> Sender:
        if name not in self._known:
            try:
                data = await asyncio.to_thread((self._folder / name).read_bytes)
                self._known[name] = Sender.model_validate_json(data)
            except (OSError, ValueError) as error:
                lost = f"The request's environment, {self._folder / name}, is lost. Send it again."
                raise Refused(lost) from error
        return self._known[name]

    def drop(self, name: str) -> None:
        self._known.pop(name, None)
        with suppress(FileNotFoundError):
            os.unlink(f"{self._folder}/{name}")

    def stored(self) -> set[str]:
        self._folder.mkdir(0o700, exist_ok=True)
        return set(os.listdir(self._folder))

    def _write(self, name: str, text: str) -> None:
        path = f"{self._folder}/{name}"
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file)
        except OSError as error:
            self.drop(name)
            cause = f"{self._folder} cannot be written ({error.strerror}), so nothing was sent."
            raise Refused(cause) from error
