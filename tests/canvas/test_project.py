import asyncio

from canvas.server import project
from cli.client.stream import Logged
from events.kinds import ToolReturned


def test_background_commands_are_asked_for_only_when_one_may_run(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "SETTINGS_SECONDS", 0)
    canvas, reads, ticks = project.Project(str(tmp_path)), [], asyncio.Queue(1)

    async def read_jobs():
        reads.append(1)

    async def reads_in_some_rounds():
        reads.clear()
        for _ in range(5):
            await ticks.get()
        return len(reads)

    async def run():
        polling = asyncio.create_task(canvas._poll())
        assert await reads_in_some_rounds() == 0
        canvas._hear(Logged("s", ToolReturned("call", "", agent="Ana")))
        assert await reads_in_some_rounds() == 1
        canvas.jobs.running.append("a server")
        assert await reads_in_some_rounds() > 1
        polling.cancel()

    monkeypatch.setattr(canvas, "_read_jobs", read_jobs)
    monkeypatch.setattr(canvas, "read_settings", lambda: ticks.put(None))
    monkeypatch.setattr(canvas.client, "questions", list)
    asyncio.run(run())
