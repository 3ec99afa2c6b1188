"""The tools' own tests, run again with every call carried through Temporal to a worker.

They set files up, and look at them, in the worker's clone.
"""

import asyncio
import inspect
import itertools
import json
import shutil
import threading
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
from cluster import Cluster
from commands import Shop
from file_agent import KEY, FileAgent

from orchestrator.effects.remote import relayed
from orchestrator.settings.schema import WorkerSettings
from orchestrator.workers.dispatch.mirror import Mirror
from orchestrator.workers.dispatch.placement import Placement
from orchestrator.workers.dispatch.pool import Pool
from orchestrator.workers.transport import GitTransport
from tools import pipeline
from tools.tool import Context

# These look inside the process that runs the tool, or take long and add nothing here.
LOCAL_ONLY = (
    "test_a_page_near_the_end_of_a_large_file_takes_little_memory",
    "test_reads_leave_no_descriptor_open",
    "test_a_folder_swapped_for_a_link_after_resolving_is_not_entered",
    "test_no_path_resolves_outside_the_project",
    "test_agents_that_edit_one_file_at_once_lose_no_edit",
    "test_the_preview_is_the_files_unified_diff",
    "test_a_torn_write_to_a_hard_linked_file_is_finished_after_a_crash",
    "test_modes_stay_and_no_draft_is_left",
    # A worker gets those rules with its clone, and never the environment that names their file.
    "test_the_senders_ignore_file_applies_wherever_git_would_find_it",
)
COMMANDS = (
    "test_the_observation_is_the_output_and_the_exit_status",
    "test_a_command_that_cannot_be_run_is_refused",
    "test_a_command_inherits_no_descriptor",
    "test_the_files_that_a_command_changed_are_reported",
    "test_the_hosts_sockets_are_out_of_reach_and_its_network_needs_red",
)


def adopt(*modules):
    for module in modules:
        spec = spec_from_file_location(module, Path(__file__).parents[2] / "tools" / module)
        spec.loader.exec_module(loaded := module_from_spec(spec))
        for name, test in vars(loaded).items():
            if name.startswith("test_") and name not in LOCAL_ONLY:
                takes = set(inspect.signature(test).parameters)
                if name in COMMANDS or ("agent" in takes and "monkeypatch" not in takes):
                    globals()[name] = test


adopt(
    "files/test_files_reading.py",
    "files/test_files_editing.py",
    "files/test_search.py",
    "files/test_paths.py",
)
adopt("jobs/test_commands.py", "sandbox/test_sandbox.py")


class Link:
    """The daemon's side of one lease, on a loop of its own."""

    def __init__(self, cluster, machine):
        self.home, self.folder = cluster.folder / "state", machine.folder / "worktrees/ws"
        (local := cluster.folder / "ws").mkdir()
        mirror, pool = (
            Mirror(str(self.home), str(local)),
            Pool(WorkerSettings(address=cluster.address)),
        )
        transport = GitTransport(mirror.store, str(cluster.remote), cluster.env)
        self.placement = Placement(pool, transport, mirror, "project", self)
        self.loop, self.jobs = asyncio.new_event_loop(), itertools.count()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def waiting(self, *news):
        pass

    leased = note = waiting

    def setup(self):
        return ""

    def spawn(self, work):
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def tool(self, name, arguments):
        data = json.dumps(arguments).encode()
        return relayed(name, data, self.placement, (), self.waiting), data


class RemoteAgent(FileAgent):
    """The key is one of the worker's own: the sender's never get there."""

    def __init__(self, link):
        super().__init__(link.folder, home=str(link.folder.parents[1]), secrets=())
        self.link = link

    async def _inspect(self, tool, arguments):
        self.context.job = f"job-{next(self.link.jobs)}"
        step = pipeline.inspect(*self.link.tool(tool, arguments), self.context, ())
        return await self.link.spawn(step)

    async def _run(self, tool, plan, arguments):
        context, stop = self.context, asyncio.Event()
        limit = context.max_output_bytes
        step = pipeline.run(*self.link.tool(tool, arguments), plan, context, stop, (), limit)
        outcome = await self.link.spawn(step)
        context.seen.update(outcome.seen)
        context.writers.update({change.after: self.name for change in outcome.changes})
        return outcome


class RemoteShop(Shop):
    def __init__(self, link, root):
        self.link, self.root = link, root

    def context(self, **fields):
        return Context("", "", f"job-{next(self.link.jobs)}", **fields)

    async def call(self, line, context, **arguments):
        tool, _ = self.link.tool("ejecutar", {"comando": line, **arguments})
        plan = await self.link.spawn(tool.inspect(None, context))
        return await self.link.spawn(tool.run(None, plan, context, asyncio.Event()))


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("tools") / "cluster") as cluster:
        (machine,) = cluster.add(SOME_TOKEN=KEY, ORQ_SANDBOX="off")
        made = Link(cluster, machine)
        assert RemoteShop(made, None).ok("pwd") == str(made.folder)
        yield made
        made.loop.call_soon_threadsafe(made.loop.stop)


@pytest.fixture
def empty(link):
    shutil.rmtree(link.folder)
    link.folder.mkdir()
    for beside in link.folder.parent.iterdir():
        if beside.stem != "ws":
            shutil.rmtree(beside) if beside.is_dir() else beside.unlink()
    return link


@pytest.fixture
def agent(empty, request, monkeypatch):
    """Made by the fixture of the test's own module."""
    own = request.function.__globals__
    monkeypatch.setitem(own, "FileAgent", lambda folder, *name, **context: RemoteAgent(empty))
    made = own["agent"].__wrapped__(empty.folder.parent)
    monkeypatch.undo()
    return made


@pytest.fixture
def shop(empty, tmp_path):
    return RemoteShop(empty, tmp_path)
