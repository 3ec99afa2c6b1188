"""Completion in the user's shell: the scripts, where they go, and the answers for bash."""

import os
from pathlib import Path

import click
from click.shell_completion import FishComplete, ShellComplete, ZshComplete, split_arg_string

from cli.errors import USAGE, Failure

VARIABLE = "_ORQ_COMPLETE"
# click's own script needs bash 4.4, and macOS has 3.2.
BASH = f"""_orq() {{
    local IFS=$'\\n'
    COMPREPLY=($(env COMP_WORDS="${{COMP_WORDS[*]}}" COMP_CWORD=$COMP_CWORD \\
        {VARIABLE}=complete_bash "$1"))
}}
complete -o default -F _orq orq"""
# Under the home folder: the script, then the start-up file and the line in it that loads it.
PLACES = {
    "bash": (".bash_completions/orq.sh", ".bashrc", "source '{script}'"),
    "zsh": (".zfunc/_orq", ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit"),
    "fish": (".config/fish/completions/orq.fish", None, ""),
}


def shell() -> str:
    name = Path(os.environ.get("SHELL", "")).name
    if name not in PLACES:
        raise Failure(f"orq completes in bash, zsh and fish, and SHELL names {name!r}.", USAGE)
    return name


def script(command: click.Command) -> str:
    if shell() == "bash":
        return BASH
    kind = ZshComplete if shell() == "zsh" else FishComplete
    return kind(command, {}, "orq", VARIABLE).source()


def install(command: click.Command) -> Path:
    place, startup, loading = PLACES[shell()]
    target = Path.home() / place
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(f"{script(command)}\n")
    if startup:
        line = os.fsencode(loading.format(script=target))
        with open(Path.home() / startup, "a+b") as file:
            file.seek(0)
            if line not in file.read():
                file.write(b"\n" + line + b"\n")
    return target


def answer_bash(command: click.Command) -> None:
    words, at = split_arg_string(os.environ["COMP_WORDS"]), int(os.environ["COMP_CWORD"])
    incomplete = words[at] if at < len(words) else ""
    completer = ShellComplete(command, {}, "orq", VARIABLE)
    for item in completer.get_completions(words[1:at], incomplete):
        if item.type == "plain":
            print(item.value)
