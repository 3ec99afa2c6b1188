import asyncio
import json

import pytest

from events.values import Model
from orchestrator.models.choice import Choice
from orchestrator.models.client import Models
from orchestrator.models.server import server_of
from orchestrator.settings.schema import ModelSettings, NamedModel


class Asker:
    """The real client, on a loop of its own."""

    def __init__(self, env):
        self.models, self.env, self.runner = Models(), env, asyncio.Runner()
        self.run, self.said, self.thought = self.runner.run, [], []

    def start(self, task="go", *, env=None, name="claude-sonnet-5-6", session="s", **settings):
        messages = [{"role": "user", "content": task}]
        body = {"model": name, "max_tokens": 99, "stream": True, "messages": messages}
        return self.models.ask(
            server_of(env or self.env),
            Model(name, 200_000, 99),
            lambda: json.dumps(body).encode(),
            settings=ModelSettings(**settings),
            session=session,
            used_ids={"used"},
            on_delta=lambda text, thinking: (self.thought if thinking else self.said).append(text),
        )

    def __call__(self, *args, **options):
        return self.run(self.start(*args, **options))

    def describe(self, name, **limits):
        choice = Choice(NamedModel(id=name, **limits))
        return self.run(self.models.describe(choice, server_of(self.env))).model


@pytest.fixture
def ask(model):
    asker = Asker(model.env)
    yield asker
    asker.run(asker.models.close())
    asker.runner.close()
