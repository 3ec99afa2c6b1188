"""The `orq` command. Only the module of the command being run is imported."""

import gc
import io
import os
import sys
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click
from click import Command, Context, HelpFormatter, UsageError

from cli.errors import FAILED, INTERRUPTED, USAGE, Failure
from cli.options import options
from cli.terminal.output import say, show_json
from events.version import VERSION

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Section, then command: its module, which has a function of the same name, and its summary.
SECTIONS = {
    "Work": {
        "send": ("cli.commands.send", "Give an agent a task and print its result."),
        "chat": ("cli.commands.chat", "Hold a conversation with an agent."),
        "wait": ("cli.commands.send", "Follow an agent's latest request to its result."),
        "watch": ("cli.commands.watch", "Follow an agent, or the whole project, live."),
        "questions": ("cli.commands.questions", "List what waits for your answer."),
        "answer": ("cli.commands.questions", "Answer a question."),
        "canvas": ("canvas.command", "Open the project's live canvas in a browser."),
    },
    "Team": {
        "agents": ("cli.commands.agents", "Draw the tree of agents, with their states."),
        "cancel": ("cli.commands.agents", "Stop a request and everything that it started."),
        "dismiss": ("cli.commands.agents", "Send an agent away. Its conversation stays."),
        "recall": ("cli.commands.agents", "Bring a dismissed agent back."),
        "clear": ("cli.commands.agents", "Start an agent's conversation afresh."),
        "integrate": ("cli.commands.agents", "Merge a worktree's work into your files."),
        "jobs": ("cli.commands.jobs", "List, follow or stop agents' background commands."),
        "forward": ("cli.commands.jobs", "Open a port of an agent's server to your browser."),
        "talk": ("cli.commands.send", "Open a line between agents of two projects."),
    },
    "History": {
        "sessions": ("cli.commands.past.sessions", "List sessions, or report on one."),
        "cost": ("cli.commands.past.sessions", "Show tokens, cache hits and dollars by agent."),
        "replay": ("cli.commands.past.replay", "Rebuild a session's trace from the log alone."),
        "diff": ("cli.commands.past.changes", "Show what a request changed."),
        "undo": ("cli.commands.past.changes", "Take back what a request changed."),
        "land": ("cli.commands.past.evidence", "Make a branch with only an agent's changes."),
        "why": ("cli.commands.past.evidence", "Say which request wrote a line, and why."),
        "search": ("cli.commands.past.search", "Find words in every conversation."),
        "bisect": ("cli.commands.past.evidence", "Find the step that broke a check."),
        "fork": ("cli.commands.past.history", "Start a new session from any event of another."),
        "export": ("cli.commands.past.history", "Write a session to a portable file."),
        "backup": ("cli.commands.admin.state", "Write orq's state to one file, without keys."),
        "restore": ("cli.commands.admin.state", "Make a working state folder from a backup."),
        "gc": ("cli.commands.admin.state", "Free the room that old versions and worktrees take."),
        "forget": ("cli.commands.admin.state", "Remove sessions for good."),
        "relocate": ("cli.commands.admin.state", "Find a moved project's agents again."),
    },
    "Set-up": {
        "demo": ("cli.demo.command", "See orq work, with no key."),
        "doctor": ("cli.commands.admin.setup", "Say what is wrong here, and how to fix it."),
        "config": ("cli.commands.admin.setup", "Show or change settings."),
        "trust": ("cli.commands.admin.setup", "Let this project's own files grant permissions."),
        "login": ("cli.commands.admin.logins", "Log in to an MCP server."),
        "logout": ("cli.commands.admin.logins", "Revoke and delete an MCP server's tokens."),
        "types": ("cli.commands.admin.setup", "List the agent types."),
        "models": ("cli.commands.admin.models", "List the models, with their windows and prices."),
        "daemon": ("cli.commands.admin.daemon", "Start, stop, inspect or install the daemon."),
    },
    "More": {
        "eval": ("cli.eval.command", "Measure how often agents solve a set of tasks."),
        "scripted": ("cli.demo.command", "Serve a scripted model."),
        "acp": ("cli.acp.command", "Be the agent of Zed, JetBrains or Neovim."),
        "mcp": ("cli.commands.mcp", "Serve orq to another agent program over MCP."),
        "worker": (
            "cli.commands.workers",
            "Run colleagues' tools on this machine for a daemon elsewhere.",
        ),
        "workers": ("cli.commands.workers", "List the remote workers."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
# What people type out of habit, where the nearest spelling would mislead.
INSTEAD = {
    "redo": "`orq undo` again, or `orq undo --redo`",
    "resume": "`orq chat --continue`",
    "continue": "`orq chat --continue`",
    "status": "`orq agents`, or `orq daemon status`",
    "stop": "`orq cancel AGENT`, or `orq daemon stop`",
    "log": "`orq sessions`, or `orq replay`",
    "run": '`orq send "TASK"`',
    "exec": '`orq send "TASK"`',
    "merge": "`orq integrate AGENT`",
    "help": "`orq --help`",
}
HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


def set_json(_: Context, __: object, given: bool) -> None:
    options.json = options.json or bool(given)


def set_folder(_: Context, __: object, folder: str | None) -> None:
    if folder is not None and not os.path.isdir(folder):
        raise Failure(f"-C {folder}: there is no such folder.", USAGE)
    try:
        options.folder = os.path.abspath(folder or options.folder)
    except FileNotFoundError:
        raise Failure("The current folder no longer exists. Use -C FOLDER.", USAGE) from None


def add_shared_options(command: Command) -> None:
    shared: list[dict[str, Any]] = [
        {"param_decls": ["--json"], "callback": set_json, "is_flag": True, "help": "Print JSON."},
        {"param_decls": ["-C"], "callback": set_folder, "metavar": "FOLDER", "help": "Run there."},
    ]
    command.params += [click.Option(expose_value=False, **option) for option in shared]


@cache  # click takes a function's options from it, so each is made a command only once
def load(name: str) -> Command:
    module, summary = COMMANDS[name]
    command: Command = click.command(name)(getattr(import_module(module), name))
    command.help = command.help or summary
    add_shared_options(command)
    return command


class Lazy(click.Group):
    """Lists and completes commands from the table, and loads one only to run it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {name: Command(name) for name in COMMANDS}  # for "Did you mean"
        add_shared_options(self)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        return load(cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: Context, args: list[str]
    ) -> tuple[str | None, Command | None, list[str]]:
        instead = INSTEAD["run"] if " " in args[0] else INSTEAD.get(args[0])
        if instead and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Use {instead}.")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except UsageError as error:
            if "--json" in sys.argv:  # parsing may have stopped before it reached the flag
                show_json({"error": error.format_message(), "candidates": []})
            raise

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", text) for name, (_, text) in section.items()])

    def shell_complete(self, ctx: Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        items = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        return items + Command.shell_complete(self, ctx, incomplete)


def show_completion(context: Context, _: object, given: bool) -> None:
    if given and not context.resilient_parsing:
        from cli import completion

        print(completion.script(context.command))
        context.exit()


def install_completion(context: Context, _: object, given: bool) -> None:
    if given and not context.resilient_parsing:
        from cli import completion

        print(f"Wrote {completion.install(context.command)}. It applies in new terminals.")
        context.exit()


action_flag = partial(click.option, is_flag=True, expose_value=False)


@click.group(cls=Lazy, context_settings=HELP)
@click.version_option(VERSION, message="orq %(version)s", help="Print the version.")
@action_flag("--install-completion", callback=install_completion, help="Complete in your shell.")
@action_flag("--show-completion", callback=show_completion, help="Print the completion script.")
def orq() -> None:
    """Runs coding agents, alone or in teams. Their work goes on after a crash, and can be undone.

    Start with `orq chat` or `orq send "TASK"` in a repository, or with `orq demo`.
    """


def main() -> None:
    gc.freeze()  # nothing imported so far is garbage: looking for some would slow every command
    if sys.stdin is None:  # closed, as by some job runners
        sys.stdin = open(os.devnull)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if os.environ.get("_ORQ_COMPLETE") == "complete_bash":
            from cli.completion import answer_bash

            answer_bash(orq)
        else:
            orq(prog_name="orq")
    except Exception as error:
        failure = as_failure(error)
        if options.json:
            show_json({"error": str(failure), "candidates": failure.candidates})
        say(f"orq: {failure}", "red")
        if any(name not in str(failure) for name in failure.candidates):
            say(f"Candidates: {', '.join(failure.candidates)}")
        sys.exit(failure.status)


def as_failure(error: Exception) -> Failure:
    """What the user can act on. Anything else is a bug, and keeps its traceback."""
    from events.errors import Expected

    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError) and error.filename:
        return Failure(f"{error.filename}: {error.strerror}.", FAILED)
    if isinstance(error, Expected | OSError):
        return Failure(str(error), FAILED)
    raise error
