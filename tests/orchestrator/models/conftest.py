import asyncio
import json

import pytest

from events.values import Model
from orchestrator.models.client import Models
from orchestrator.models.server import server_of
from orchestrator.settings.schema import ModelSettings


class Asker:
    """The real client, on a loop of its own."""

    def __init__(self, env):
        self.models, self.env, self.runner = Models(), env, asyncio.Runner()
        self.run, self.said = self.runner.run, []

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
            on_text=self.said.append,
        )

    def __call__(self, *args, **options):
        return self.run(self.start(*args, **options))

    def describe(self, name, **limits):
        return self.run(self.models.describe(server_of(self.env), name, **limits))


@pytest.fixture
def ask(model):
    asker = Asker(model.env)
    yield asker
    asker.run(asker.models.close())
    asker.runner.close()
