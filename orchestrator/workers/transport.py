"""Files and large messages, carried through the git remote under `refs/orq/`.

Only commits made here travel: the project's own are packed in them. Everything here blocks.
"""

import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

import msgspec

from orchestrator.workers.wire import Envelope, Lease, Version
from tools.files.secrets import mask, secret_values
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.names import FILE
from tools.history.store import Store
from tools.tool import ToolError

MAX_INLINE_BYTES = 200_000  # Temporal takes 2 MB, but warns from 256 kB
MAX_CAUSE_CHARS = 300
# Of the user's own git variables, those that say how to reach a remote.
_TRANSPORT = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_CONFIG_")

T = TypeVar("T")


class Unreachable(ToolError):
    """The git remote failed. It may pass."""


def address(git_remote: str, project: str) -> str:
    """A URL or an absolute path, from one of those or the name of one of the project's remotes."""
    if ":" in git_remote:
        return git_remote
    config = layout.of(project).config
    ask = ("config", "--file", config, "--get", "--", f"remote.{git_remote}.url")
    url = Git(project).line(*ask, ok=(0, 1)) or git_remote
    return url if ":" in url else os.path.join(project, os.path.expanduser(url))


def without_login(url: str) -> str:
    """A worker logs in as itself."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url, flags=re.IGNORECASE)


def place(store: Store) -> Path:
    """Refs and indexes, among the scratch folders: they go when the store's objects are pruned."""
    return store.path / "tmp" / "workers"


class GitTransport:
    def __init__(self, store: Store, url: str, env: Mapping[str, str]) -> None:
        self.store, self.url = store, url
        self.secrets = secret_values({**env, "ORQ_GIT_REMOTE": url})
        folder = place(store) / f"{sha256(os.fsencode(url)).hexdigest()[:16]}.git"
        with store.locked(folder, "repository"):
            if not (folder / "HEAD").exists():
                Git(store.path)("init", "--quiet", "--bare", "--template=", folder)
        self.git = Git(folder, GIT_DIR=folder, GIT_OBJECT_DIRECTORY=store.objects)
        self._online = self.git.having(**_login(env))

    def commit(self, tree: str, parent: str = "") -> str:
        return self.git.commit(tree, parent, "orq\n")

    def tip(self, ref: str) -> str:
        return self.git.line("rev-parse", "--quiet", "--verify", ref, ok=(0, 1))

    def push(self, version: Version, negotiate: bool = False) -> None:
        """`negotiate` asks what the remote has, for when none of its refs is known here."""
        options = ("-c", "push.negotiate=true") if negotiate else ()
        self._push(f"+{version.commit}:{version.ref}", options=options)
        self.git("update-ref", version.ref, version.commit)

    def fetch(self, version: Version) -> None:
        if not re.fullmatch(r"refs/orq(/[\w-]+)+ [0-9a-f]{40}", f"{version.ref} {version.commit}"):
            raise ToolError(f"{version} is not one of orq's commits.")
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance")
        with self.store.locked(version.ref, "fetch"):
            self.reach("fetch", *quiet, "--", self.url, f"+{version.ref}:{version.ref}")

    def forget(self, lease: Lease) -> bool:
        """Removes a lease's refs here, and says whether there were any."""
        if known := self.git("for-each-ref", "--format=delete %(refname)", lease.refs):
            self.git("update-ref", "--stdin", stdin=known)
        return bool(known)

    def erase(self, lease: Lease) -> None:
        """Removes from the git remote those of a lease's refs that are not here."""
        self._push(f"{lease.refs}/*:{lease.refs}/*", "--prune")

    def wrap(self, lease: Lease, message: object) -> bytes:
        body: bytes | Version = msgspec.msgpack.encode(message)
        if isinstance(body, bytes) and len(body) > MAX_INLINE_BYTES:
            blob = self.git.line("hash-object", "-w", "--stdin", stdin=body)
            commit = self.commit(self.store.tree([(FILE, blob, "message")]))
            self.push(body := Version(f"{lease.refs}/{token_hex(8)}", commit))
        return msgspec.msgpack.encode(Envelope(lease.id, body))

    def unwrap(self, envelope: Envelope, shape: type[T]) -> T:
        if isinstance(body := envelope.body, Version):
            self.fetch(body)
            body = self.git("cat-file", "blob", f"{body.commit}:message")
        return msgspec.msgpack.decode(body, type=shape)

    def reach(self, *arguments: str) -> bytes:
        try:
            return self._online(*arguments)
        except GitError as error:
            said = " ".join(error.cause.split())
            cause = mask(said, self.secrets)[:MAX_CAUSE_CHARS]
            raise Unreachable(f"the git remote {without_login(self.url)} fails: {cause}") from None

    def _push(self, refspec: str, *flags: str, options: tuple[str, ...] = ()) -> None:
        plain = ("--quiet", "--no-follow-tags", "--no-signed", *flags)
        self.reach(*options, "push", *plain, "--", self.url, refspec)


def _login(env: Mapping[str, str]) -> dict[str, str]:
    """The user's own way to the remote: ssh agent, credential helpers, proxies."""
    kept = {
        name: value
        for name, value in env.items()
        if name.startswith(_TRANSPORT) or not name.startswith(("GIT_", "ANTHROPIC_", "LC_ALL"))
    }
    config = str(next(filter(os.path.isfile, layout.user_configs(env)), os.devnull))
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))
    usual = {"GIT_CONFIG_GLOBAL": config, "GIT_CONFIG_NOSYSTEM": "0"}
    return usual | kept | {"PATH": path, "GIT_ALLOW_PROTOCOL": "file:git:ssh:http:https"}
