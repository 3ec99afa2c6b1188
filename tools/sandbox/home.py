"""A project's private home folder, which commands see at the path of the user's own.

It lasts, in orq's state, and the project's agents share it:

    homes/KEY/home      the home folder itself, with copies of the user's settings
              copied    which version of each setting was copied
              caches    where the launcher mounts the user's caches, and what commands wrote in them
              agents    each agent's stand-ins and git settings
              all-agents  the name of each that ever worked here, for `orq forget`
              own       names of what commands made, which needs no guard
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from events.home.files import use_folder
from tools.files import paths, secret_text
from tools.git import layout
from tools.sandbox import known
from tools.sandbox.sight import Sight
from tools.tool import Context

UNUSED_HOME_SECONDS = 30 * 86_400
UNUSED_AGENT_SECONDS = 7 * 86_400
MAX_SETTINGS_FILES = 100

_RELATIVE_INCLUDE = re.compile(r'^\s*path\s*=\s*+"?+(?![/~])', re.IGNORECASE | re.MULTILINE)


class PrivateHome:
    """Blocking."""

    def __init__(self, context: Context, folder: Path | None = None) -> None:
        project = layout.main_checkout(context.folder) or context.folder
        self.folder = folder or Path(
            context.home, "homes", digest(project, context.env.get("HOME"))
        )
        self.files = self.folder / "home"
        self.agents = self.folder / "agents" / (context.agent.replace("/", "_") or "-")

    def furnish(self, sight: Sight) -> None:
        use_folder(self.folder, UNUSED_HOME_SECONDS)
        if not self.agents.exists():
            (self.folder / "all-agents").mkdir(exist_ok=True)
            (self.folder / "all-agents" / self.agents.name).touch()
        use_folder(self.agents, UNUSED_AGENT_SECONDS)
        self.files.mkdir(0o700, exist_ok=True)
        if not sight.home:
            return
        for name in sight.moved.values():
            clear_way(str(self.files), name)
            (self.files / name).mkdir(parents=True, exist_ok=True)
        for name, source in _settings(sight).items():
            self._copy(source, name, _additions(name, sight))

    def own_git_settings(self, sight: Sight) -> bytes:
        """The user's, and the files that they include as they were before any command's change."""
        files = _settings(sight) if sight.home else {}
        for name, source in files.items():
            if name not in known.SETTINGS:
                Path(self._record(name)).unlink(missing_ok=True)
                self._copy(source, name, {})
        texts = []
        for config in reversed(layout.user_configs(sight.env)):
            text = secret_text.without_secrets("config", layout.text_of(config))
            beside = str(config.parent).replace("\\", "\\\\")
            texts.append(_RELATIVE_INCLUDE.sub(rf"\g<0>{beside}/", text))
        return os.fsencode("\n".join(texts))

    def cache(self, place: str) -> str:
        """The mount point for the user's cache at `place`."""
        point = self.folder / "caches" / digest(place)
        if not point.exists():
            point.mkdir(parents=True, exist_ok=True)
        return str(point)

    def owns(self, *name: object) -> bool:
        return os.path.exists(f"{self.folder}/own/{digest(*name)}")

    def adopt(self, *name: object) -> None:
        (self.folder / "own").mkdir(parents=True, exist_ok=True)
        (self.folder / "own" / digest(*name)).touch()

    def _record(self, name: str) -> str:
        return f"{self.folder}/copied/{digest(name)}"

    def _copy(self, source: str, name: str, additions: dict[str, str]) -> None:
        """A copy, since tools replace these files. It is made again when the user's changes."""
        record, version = self._record(name), ""
        with suppress(OSError):
            status = os.stat(source)
            version = digest(status.st_ino, status.st_ctime_ns, status.st_size)
        version += "".join(additions.values())
        if version == layout.text_of(record):
            return
        text = secret_text.without_secrets(os.path.basename(name), layout.text_of(source))
        text += "".join(f"\n{line}\n" for key, line in additions.items() if key not in text)
        clear_way(str(self.files), os.path.dirname(name))
        with suppress(IsADirectoryError):
            _write(paths.Place(str(self.files), name), os.fsencode(text))
        os.makedirs(os.path.dirname(record), exist_ok=True)
        Path(record).write_bytes(os.fsencode(version))


def _write(place: paths.Place, data: bytes) -> None:
    """Writes where commands write too, so it follows no link, symbolic or hard."""
    parent = paths.open_parent(place, create=True)
    try:
        new = f".orq-{os.urandom(6).hex()}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(new, flags, 0o600, dir_fd=parent), "wb") as file:
            file.write(data)
        os.rename(new, place.name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        os.close(parent)


def clear_way(folder: str, path: str, *, to_a_file: bool = False) -> None:
    """Removes a link or a file that a command left where a folder is to be made or mounted."""
    names = path.split("/")
    for number, name in enumerate(names, 1):
        folder = f"{folder}/{name}"
        in_the_way = os.path.isfile(folder) and not (to_a_file and number == len(names))
        if in_the_way or os.path.islink(folder):
            os.unlink(folder)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _settings(sight: Sight) -> dict[str, str]:
    """By name in the home folder, the user's file. Git's may include others."""
    files = {name: sight.place(name) for name in known.SETTINGS}
    of_git = [files[".gitconfig"], files[".config/git/config"]]
    for config in of_git:
        for given in layout.values_in(layout.text_of(config), "path"):
            path = os.path.join(os.path.dirname(config), paths.expand_home(given, sight.env))
            for home in (sight.home, sight.env.get("HOME")):
                name = os.path.relpath(path, home or "/")
                if not name.startswith("..") and name not in files:
                    files[name] = path
                    of_git.append(path)
        del of_git[MAX_SETTINGS_FILES:]
    return files


def _additions(name: str, sight: Sight) -> dict[str, str]:
    """By a key that the user's own file may have, the line to add if it has not."""
    # pnpm cannot link from one mount to another, and would start a second store in the project.
    store = sight.place(".local/share/pnpm/store")
    if name == ".config/pnpm/rc":
        return {"store-dir": f"store-dir={store}"}
    if name == ".config/pnpm/config.yaml":
        return {"storeDir": f"storeDir: {store}"}
    return {}
