"""A shell, in its sandbox if it has one, that is started first and given its command later."""

import os
import select
import signal
import time

from tools.jobs.launcher import children

GRACE_SECONDS = 0.5  # between TERM and KILL: enough for git to remove its locks
CHUNK_BYTES = 131_072
SIGPIPE_STATUS = 141  # how `yes | head` ends, and no failure

# The command gets a bash of its own. This one reports its status and then stays, so that what the
# command left behind can be seen before the sandbox ends.
_WAITING = """\
exec 2>/dev/null; trap : HUP INT TERM; echo ready >&{news}
set -- "$(</dev/fd/{script})"
( eval "$1" ) 2>&1 {script}<&-
echo "exit $?" >&{news}; kill -STOP $$"""
_RUN = "{setup} exec {bash} --norc -c -- {line} bash {files} {news}>&-"
# Reports each pipe's statuses, and leaves `$?`, `$_` and the line's own text as they were.
_WATCH_PIPES = """\
unset BASH_ENV; exec 212<&-
trap 'case ${PIPESTATUS[*]-} in *" "*)
printf "pipe %s\\n%.0s" "${PIPESTATUS[*]}" "$_" 2>/dev/null >&213 || :;; esac' DEBUG EXIT"""


class Shell:
    def __init__(
        self, argv: list[str], env: dict[str, str], options: list[str], folder: str
    ) -> None:
        """`argv` ends with bash. `options` are bubblewrap's, if that comes first."""
        self.bash, self.ready = argv[-1], False
        self.exit: int | None = None
        self.piped_exit = 0  # the last failure that a pipe hid
        self.pipe, written = os.pipe()
        self.news, self._their_news = os.pipe()
        their_script, self._script = os.pipe()
        self._unread, self._own = b"", list[int]()
        self._woken = children.wake_on_exits()
        self._open = [self.pipe, self.news, self._woken]
        theirs = [their_script, self._their_news]
        waiting = _WAITING.format(news=self._their_news, script=their_script)
        argv = [*argv, "--norc", "-c", waiting, "bash"]
        if options:  # through memory, since they hold the environment and `ps` shows arguments
            theirs.append(children.libc.memfd_create(b"orq", 0))  # conda's Python lacks os's
            os.pwrite(theirs[-1], os.fsencode("\0".join(options) + "\0"), 0)
            argv[1:1] = ["--args", str(theirs[-1])]
        for file in theirs:
            os.set_inheritable(file, True)
        os.chdir(folder)
        self.pid = os.posix_spawn(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, written, stream) for stream in (1, 2)],
            setpgroup=0,
            setsigdef=children.DEFAULT_SIGNALS,
        )
        for file in (*theirs, written):
            os.close(file)

    def run(self, line: str, watch_pipes: bool) -> None:
        self._own = children.descendants()
        setup, files = "SHLVL=$((SHLVL - 1))", ""
        if watch_pipes:
            setup += " BASH_ENV=/dev/fd/212"
            files = f"212<<<{_quoted(_WATCH_PIPES)} 213>&{self._their_news}"
        script = _RUN.format(
            setup=setup, bash=self.bash, line=_quoted(line), files=files, news=self._their_news
        )
        with open(self._script, "wb") as pipe:
            pipe.write(os.fsencode(script))

    def wait(self, seconds: float, *others: int) -> tuple[bytes, list[int]]:
        """What it printed within that time, if anything, and the files that were ready."""
        ready = select.select([*others, *self._open], [], [], max(0, seconds))[0]
        if self.news in ready:
            *lines, self._unread = (self._unread + self._read(self.news)).split(b"\n")
            for line in lines:
                self._hear(line.split())
        if self._woken in ready:
            self._read(self._woken)
            ended = children.reap()
            if self.exit is None:
                self.exit = ended.get(self.pid)
        return self._read(self.pipe) if self.pipe in ready else b"", ready

    def processes(self) -> list[int]:
        """Those of the command."""
        return [pid for pid in children.descendants() if pid not in self._own]

    def end(self) -> bytes:
        """TERM, a grace, then KILL. Gives the last that it printed."""
        printed, deadline = bytearray(), time.monotonic() + GRACE_SECONDS
        running = self.processes()
        children.send(signal.SIGTERM, running if self._own else [-self.pid])
        needs_grace = bool(running) or self.exit is None
        while self.ready and (running or self.exit is None) and time.monotonic() < deadline:
            printed += self.wait(0.02)[0]
            running = self.processes()
        if needs_grace:
            children.end_descendants(self.pid)
        else:  # only the idle shell is left, and taking down its mounts need not be waited for
            children.send(signal.SIGKILL, [*self._own, -self.pid])
        deadline = time.monotonic() + GRACE_SECONDS
        while (chunk := self.wait(0)[0]) and time.monotonic() < deadline:
            printed += chunk
        return bytes(printed)

    def _read(self, file: int) -> bytes:
        chunk = os.read(file, CHUNK_BYTES)
        if not chunk:
            self._open.remove(file)
        return chunk

    def _hear(self, words: list[bytes]) -> None:
        statuses = [int(word) for word in words if word.isdigit() and len(word) <= 3]
        match words:
            case [b"ready"]:
                self.ready = True
            case [b"exit", _] if statuses:
                self.exit = statuses[0]
            case [b"pipe", *_]:
                failures = [code for code in statuses[:-1] if code not in (0, SIGPIPE_STATUS)]
                self.piped_exit = failures[-1] if failures else self.piped_exit


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
