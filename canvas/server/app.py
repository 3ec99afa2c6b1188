"""The canvas's web server: the page's files, its sockets and its actions, on loopback only."""

import asyncio
import base64
import html
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from canvas.server import actions, messages
from canvas.server.asked import Asked
from canvas.server.guard import HOST, Guard, add_headers
from canvas.server.project import Project
from canvas.server.shell import Shell
from canvas.server.speech import MAX_AUDIO_BYTES, SpeechUnavailable
from canvas.server.viewer import Viewer
from canvas.server.views.markdown import clean
from cli.client.api import Client
from cli.errors import Failure
from cli.options import options
from cli.terminal.output import report, say
from events.codec import encode
from events.home.paths import project_of
from projections.wire.api import MAX_UPLOAD_BYTES

PAGE = Path(__file__).parents[1] / "page"
SHUTDOWN_SECONDS = 0.5
MAX_BODY_BYTES = max(MAX_AUDIO_BYTES, 2 * MAX_UPLOAD_BYTES)  # base64 takes more room


_decode = msgspec.json.Decoder(messages.FromPage).decode


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")


@web.middleware
async def explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except SpeechUnavailable as missing:
        return json_response({"error": missing.detail, "reason": f"speech.{missing.reason}"}, 400)
    except (Failure, OSError, ValueError) as error:
        return json_response({"error": clean(str(error))}, 400)


class Server:
    def __init__(self, first: str, guard: Guard, libraries: dict[str, Path]) -> None:
        self.first = first
        self.projects: dict[str, Project] = {}
        self.opening = asyncio.Lock()
        self.shells: dict[tuple[str, str], Shell] = {}
        self.html = (PAGE / "index.html").read_text().replace("SECRET", guard.secret)
        self.app = web.Application(
            middlewares=[guard.admit, explain], client_max_size=MAX_BODY_BYTES
        )
        self.app.on_response_prepare.append(add_headers)
        self.app.on_shutdown.append(self.close)
        self.app.add_routes(
            [
                web.get("/", self.page),
                web.get("/live", self.live),
                web.get("/shell", self.shell),
                web.get(r"/attachment/{seq:\d{1,18}}/{number:\d{1,2}}", self.attachment),
                web.post("/api/transcribe", self.transcribe),
                web.post(f"/api/{{action:{'|'.join(actions.ACTIONS)}}}", self.act),
                *(
                    web.static(f"/files/{guard.secret}/{name}", at)
                    for name, at in libraries.items()
                ),
                web.static(f"/files/{guard.secret}", PAGE),
            ]
        )

    async def project(self, folder: str | None = None) -> Project:
        path = project_of(folder) if folder else self.first
        async with self.opening:
            if path not in self.projects:
                if not Path(path).is_dir():
                    raise Failure(f"{path} is not a folder.")
                project = Project(path)
                await project.open()
                self.projects[path] = project
        return self.projects[path]

    async def close(self, _: web.Application) -> None:
        for shell in self.shells.values():
            shell.close()
        await asyncio.gather(*(project.close() for project in self.projects.values()))

    async def page(self, request: web.Request) -> web.Response:
        try:
            project = await self.project(request.query.get("project"))
        except Failure as failure:
            raise web.HTTPBadRequest(text=str(failure)) from None
        page = self.html.replace('"PROJECT"', f'"{html.escape(project.path)}"')
        return web.Response(text=page, content_type="text/html")

    async def act(self, request: web.Request) -> web.Response:
        project = await self.project(request.query.get("project"))
        asked = msgspec.json.decode(await request.read(), type=Asked)
        return json_response(await actions.ACTIONS[request.match_info["action"]](project, asked))

    async def attachment(self, request: web.Request) -> web.Response:
        project = await self.project(request.query.get("project"))
        seq, number = int(request.match_info["seq"]), int(request.match_info["number"])
        found = await actions.attachment(project, request.query.get("agent", ""), seq, number)
        if not found.image:
            return web.Response(text=found.text)
        image = base64.b64decode(found.image.data)
        return web.Response(body=image, content_type=found.image.media_type)

    async def transcribe(self, request: web.Request) -> web.Response:
        project = await self.project(request.query.get("project"))
        language = request.query.get("language", "")
        return json_response(await actions.transcribe(project, await request.read(), language))

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        project = await self.project(request.query.get("project"))
        link = web.WebSocketResponse(compress=False)
        await link.prepare(request)
        viewer = Viewer(link)
        project.greet(viewer)
        tasks = [asyncio.create_task(viewer.deliver()), asyncio.create_task(viewer.tell_drafts())]
        try:
            async for message in link:
                match _decode(message.data):
                    case messages.Watch(agent, events):
                        tasks.append(asyncio.create_task(project.watch(viewer, agent, events)))
                    case change:
                        await project.arrange(change)
        except (ValueError, TypeError):
            await link.close(code=1003)
        finally:
            project.viewers.discard(viewer)
            for task in tasks:
                task.cancel()
        return link

    async def shell(self, request: web.Request) -> web.WebSocketResponse:
        project = await self.project(request.query.get("project"))
        link = web.WebSocketResponse(compress=False)
        await link.prepare(request)
        try:
            shell = await self._shell_of(project, request.query.get("agent", ""))
            await shell.serve(link)
        except (Failure, OSError, ValueError, TypeError) as error:
            with suppress(ConnectionError):
                await link.send_str(f"The shell cannot run: {error}")
        await link.close()
        return link

    async def _shell_of(self, project: Project, agent: str) -> Shell:
        if agent not in project.agents:
            raise Failure(f"there is no agent {agent} here.")
        async with self.opening:
            shell = self.shells.get((project.path, agent))
            if not shell or shell.ended:
                shell = Shell(project.agents[agent].folder)
                await shell.start()
                self.shells[project.path, agent] = shell
        return shell


async def serve(folder: str, libraries: dict[str, Path], port: int, open_browser: bool) -> None:
    """Serves until the process is told to end."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise Failure(f"Cannot listen on port {port}: {error}. Try another --port.") from None
    await asyncio.to_thread(Client(folder).status)  # starts the daemon
    guard = Guard(listener.getsockname()[1])
    server = Server(folder, guard, libraries)
    await server.project()
    runner = web.AppRunner(server.app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    leave = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, leave.set)
    report({"url": guard.url}, guard.url)
    sys.stdout.flush()
    if not options.json:
        say("Keep this address to yourself. Ctrl-C closes the canvas; the agents go on.", "dim")
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[guard.launch_url()], daemon=True).start()
    await leave.wait()
    await runner.cleanup()
