"""A real Temporal server, a git remote and `orq worker` processes, with ways to break each.

With `apart`, Temporal and each machine have a network namespace of their own, joined by veth pairs.
Run as a program, this is the relay through which the daemon reaches Temporal's namespace.
"""

import asyncio
import contextlib
import os
import re
import socket
import ssl
import subprocess
import sys
from pathlib import Path

PORT_INSIDE = 7233
# Less work, and it still survives a kill. A benchmark goes without, as the manual does.
QUICK = ("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF")


def sh(line):
    from harness import call

    return call("ejecutar", comando=line)


def results(model, task="work"):
    return [result for request in model.asked(task) for result in request.results]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(pid, port):
    rows = (row.split() for row in Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
    rows = [*rows, *(r.split() for r in Path(f"/proc/{pid}/net/tcp6").read_text().splitlines())]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


class Machine:
    def __init__(self, cluster, slots, env):
        self.cluster, self.slots, self.env = cluster, slots, env
        self.number = len(cluster.machines)
        self.folder = cluster.folder / f"worker-{self.number}"
        self.log = cluster.folder / f"worker-{self.number}.log"
        self.inside, self.address = [], cluster.address
        if cluster.hub:
            pid, self.inside = cluster.namespace()
            net, link = f"10.0.{self.number}", f"to{self.number}"
            cluster.ip(cluster.hub, f"link add name {link} type veth peer name out netns {pid}")
            cluster.ip(cluster.hub, f"addr add {net}.1/24 dev {link}", f"link set {link} up")
            cluster.ip(self.inside, f"addr add {net}.2/24 dev out", "link set out up")
            self.address = f"{net}.1:{PORT_INSIDE}"

    def start(self):
        from harness import BIN

        words = ["worker", "--address", self.address, "--dir", self.folder, "--slots", self.slots]
        env = {"ORQ_WRITABLE": str(self.cluster.shared)} | self.env
        self.process = self.cluster.spawn(*self.inside, BIN / "orq", *words, log=self.log, env=env)

    @property
    def name(self):
        """Waits until it has joined."""
        from harness import until

        def joined():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"joined +name=(\S+)", self.log.read_text())

        return until(joined)[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def link(self, state):
        self.cluster.ip(self.cluster.hub, f"link set to{self.number} {state}")


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, apart=False, options=QUICK):
        from harness import TOOLS, needs, scrubbed

        super().__init__()
        self.program = TOOLS / "temporal/bin/temporal"
        needs(str(self.program), "bwrap", *["unshare", "nsenter", "ip"] * apart)
        self.folder, self.apart, self.options = folder.resolve(), apart, options
        self.env, self.machines, self.hub = scrubbed(self.folder / "home"), [], []
        self.remote, self.shared = self.folder / "remote.git", self.folder / "shared"
        self.shared.mkdir()  # commands may write here, so it shows what ran, whatever was lost

    def __enter__(self):
        try:
            self.git("init", "-q", "--bare", "--template=")
            if self.apart:
                self.hub, self.port = self.namespace()[1], PORT_INSIDE
                self.address = self.relay()
            else:
                self.port = free_port()
                self.address = f"127.0.0.1:{self.port}"
            self.start_temporal()
        except BaseException:
            self.close()
            raise
        return self

    @property
    def settings(self):
        return {"workers__address": self.address, "workers__git_remote": str(self.remote)}

    @property
    def variables(self):
        return {"ORQ_WORKERS_ADDRESS": self.address, "ORQ_WORKERS_GIT_REMOTE": str(self.remote)}

    def add(self, count=1, slots=1, **env):
        """Starts workers, and waits until they have joined."""
        for _ in range(count):
            self.machines.append(Machine(self, slots, env))
            self.machines[-1].start()
        return [machine for machine in self.machines[-count:] if machine.name]

    def start_temporal(self):
        from harness import until

        where = ["--ip", "0.0.0.0" if self.apart else "127.0.0.1", "--port", self.port]
        server = ["server", "start-dev", "--headless", "--db-filename", self.folder / "temporal.db"]
        log = self.folder / "temporal.log"
        self.temporal = self.spawn(*self.hub, self.program, *server, *where, *self.options, log=log)
        until(lambda: "Temporal Server:" in log.read_text() or self.temporal.poll() is not None)
        assert self.temporal.poll() is None, log.read_text()

    def kill_temporal(self):
        self.temporal.kill()
        self.temporal.wait()

    def serve_git(self):
        """The remote's address over the network."""
        from harness import until

        port = free_port()
        where = ["--listen=127.0.0.1", f"--port={port}", f"--base-path={self.folder}"]
        program = subprocess.check_output(["git", "--exec-path"], text=True).strip() + "/git-daemon"
        daemon = self.spawn(program, *where, "--export-all", "--enable=receive-pack")
        until(lambda: listens(daemon.pid, port))
        return f"git://127.0.0.1:{port}/remote.git"

    def relay(self, *certificates):
        """An address of this namespace that leads to Temporal; over TLS, given its files."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            words = [sys.executable, "-I", __file__, listener.fileno(), self.port, *certificates]
            self.spawn(*self.hub, *words, pass_fds=[listener.fileno()])
            return f"127.0.0.1:{listener.getsockname()[1]}"

    def namespace(self):
        """A new network namespace: the process that holds it, and the words that enter it."""
        holder = self.spawn("unshare", "-n", "sh", "-c", "echo; exec cat", stdin=-1, stdout=-1)
        assert holder.stdout.readline(), "cannot make a network namespace"
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.ip(inside, "link set lo up")
        return holder.pid, inside

    def ip(self, inside, *lines):
        subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(lines).encode(), check=True)

    def git(self, *words):
        command = ["git", "--git-dir", self.remote, *words]
        return subprocess.check_output(command, env=self.env, text=True, errors="replace")

    def spawn(self, *words, log=os.devnull, env=None, **options):
        with open(log, "w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | options
            options["start_new_session"] = True
            process = subprocess.Popen(
                list(map(str, words)), env=self.env | (env or {}), cwd=self.folder, **options
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def __exit__(self, *failure):
        from tools.jobs import job as jobs

        super().__exit__(*failure)
        for machine in self.machines:
            jobs.sweep(str(machine.folder), set())


async def relay(descriptor, port, authority=None, certificate=None, key=None):
    async def pump(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65_536):
                writer.write(data)
                await writer.drain()

    async def serve(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            answers, questions = await asyncio.open_connection("127.0.0.1", int(port))
            await asyncio.gather(pump(reader, questions), pump(answers, writer))

    tls = None
    if authority:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_cert_chain(certificate, key)
        tls.set_alpn_protocols(["h2"])
    server = await asyncio.start_server(serve, sock=socket.socket(fileno=int(descriptor)), ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(relay(*sys.argv[1:]))
