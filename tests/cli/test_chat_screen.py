"""What happens between two steps of the chat's drawing, which no terminal can be made to hit."""

import asyncio
import itertools

from prompt_toolkit.application import create_app_session
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output.vt100 import Vt100_Output

from cli.chat.conversation import Conversation
from cli.chat.screen import Screen
from projections.wire.settings import CommandView


def on_screen(scene):
    async def play():
        screen, begun = Screen(Conversation(None, {}, {}, "ask")), asyncio.Event()
        running = asyncio.create_task(screen.run(begun.set))
        await begun.wait()
        try:
            async with asyncio.timeout(60):
                await scene(screen)
        finally:
            screen.leave()
            await running

    with create_pipe_input() as keys, create_app_session(input=keys):
        asyncio.run(play())


def test_a_list_that_comes_while_offers_are_being_made_is_offered():
    async def scene(screen):
        screen.line.insert_text("/rev")
        await asyncio.sleep(0)  # the offers begin
        screen.chat.commands = [CommandView(name="review", description="", hint="", source="")]
        screen.offer_again()
        while not (screen.line.complete_state and screen.line.complete_state.completions):
            await asyncio.sleep(0.01)
        assert [offer.text for offer in screen.line.complete_state.completions] == ["/review"]

    on_screen(scene)


def test_a_frame_has_one_width_though_the_terminal_narrows_meanwhile(monkeypatch):
    widths = itertools.count(500, -1)
    monkeypatch.setattr(Vt100_Output, "get_size", lambda _: Size(40, next(widths)))

    async def scene(screen):
        seen = []
        screen.chat.live = lambda _: seen.append(screen.app.output.get_size().columns) or []
        screen.app.before_render += lambda app: seen.append(app.output.get_size().columns)
        screen.refresh()
        while len(seen) < 2:
            await asyncio.sleep(0.01)
        assert seen[0] == seen[1] > screen.app.output.get_size().columns

    on_screen(scene)
