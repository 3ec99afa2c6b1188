"""Calls as models learned them elsewhere, in orq's own names.

Only what is unambiguous is translated. Anything else stays as it came, for the schema step to
refuse, so no argument that changes a call's meaning is ever dropped.
"""

import re
import shlex
import unicodedata
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from tools.shell.folder import in_folder

Input = dict[str, Any]

MAX_PLAIN_SECONDS = 600  # a bare `timeout` up to this is in seconds, and whole thousands are ms


def _table(**spellings: str) -> dict[str, str]:
    return {alias: name for name, words in spellings.items() for alias in (name, *words.split())}


# Spellings are in lower case, with no accents, hyphens or underscores.
_LISTERS = "ls listdir listdirectory listfiles"
_FINDERS = "glob findfiles filesearch"
_EDITORS = ("strreplaceeditor", "strreplacebasededittool")
_TOOLS = _table(
    leer=f"read readfile view viewfile cat openfile {_LISTERS}",
    buscar=f"grep search rg ripgrep searchfiles grepsearch searchfilecontent {_FINDERS}",
    editar="edit editfile strreplace replace replaceinfile multiedit",
    escribir="write writefile writetofile createfile create",
    ejecutar="bash sh shell run runcommand runshellcommand shellcommand exec execute execcommand "
    "executecommand executebash terminal",
    delegar="task agent delegate subagent",
    preguntar="ask askuser askuserquestion question",
    decir="sendmessage tell",
    despedir="dismiss",
    integrar="integrate",
)
_PATH = "path filepath file filename targetfile absolutepath archivo fichero"
_FOLDER = "dir directory dirpath folder carpeta directorio"
_AGENT = "agent name to recipient nombre colega"
_ARGUMENTS = {
    "leer": _table(
        ruta=f"{_PATH} {_FOLDER}", desde="offset startline start fromline", lineas="limit lines"
    ),
    "buscar": _table(
        patron="pattern regex query",
        ruta=f"{_PATH} {_FOLDER}",
        glob="include filepattern",
        contexto="context contextlines c",
        solo_rutas="solorutas filesonly fileswithmatches l",
    ),
    "editar": _table(
        ruta=_PATH,
        viejo="old oldstring oldstr oldtext search find",
        nuevo="new newstring newstr newtext replace replacement",
        todas="all replaceall todos",
    ),
    "escribir": _table(ruta=_PATH, contenido="content contents text filetext texto"),
    "ejecutar": _table(
        comando="command cmd script",
        segundos="seconds timeoutseconds timeouts",
        red="network",
        fondo="background runinbackground isbackground",
        fuera="dangerouslydisablesandbox",
    ),
    "delegar": _table(encargo="prompt task question query tarea pregunta"),
    "preguntar": _table(pregunta="question prompt message text", opciones="options choices"),
    "abrir": _table(colegas="colleagues agents"),
    "decir": _table(agente=_AGENT, mensaje="message text content task tarea"),
    "mirar": _table(agente=_AGENT, pagina="page"),
    "despedir": _table(agente=_AGENT),
    "integrar": _table(agente=_AGENT),
    "conversar": _table(agente=_AGENT, proyecto="project", tema="topic", mensaje="message"),
}
_COLLEAGUE = _table(
    nombre="name",
    tarea="task prompt",
    tipo="type",
    aislado="isolated",
    comprobar="check",
    remoto="remote",
)
_REMARKS = {"description", "descripcion", "explanation", "reason", "justification", "thought"}
# These ask for what happens anyway, or for less output than the limits allow.
_HARMLESS: dict[str, Collection[str]] = {
    "buscar": ("n", "linenumbers", "headlimit", "maxresults", "limit"),
    "preguntar": ("header", "multiselect"),
}
_HARMLESS_VALUES: dict[str, Collection[object]] = {
    "encoding": ("utf-8", "utf8", "UTF-8"),
    "outputmode": ("content",),
    "subagenttype": ("Explore", "explore"),
    "expectedreplacements": (1,),
    "overwrite": (True,),
    **dict.fromkeys(("multiline", "append", "runinbackground", "background"), (False,)),
    **dict.fromkeys(("i", "ignorecase", "caseinsensitive", "literal"), (False,)),
}
_GLOBS_OF_TYPE = {  # ripgrep's `--type`
    **dict.fromkeys(("py", "python"), "*.py,*.pyi"),
    **dict.fromkeys(("ts", "typescript"), "*.ts,*.tsx,*.cts,*.mts"),
    "js": "*.js,*.jsx,*.cjs,*.mjs,*.vue",
    "go": "*.go",
    "rust": "*.rs",
}
_HAVE_LISTS = ("abrir", "preguntar")


def translate(name: str, given: Input, offered: Mapping[str, Collection[str]]) -> tuple[str, Input]:
    """`offered` has the agent's own tools, each with the names of its arguments."""
    fields = offered.get(name)
    if fields and name not in _HAVE_LISTS and _is_plain(given, fields):
        return name, given
    spelled = _plain(name).removeprefix("functions")
    own = _unwrapped(given)
    if spelled in _EDITORS:
        spelled = _plain(str(own.pop("command", "")))
    true_name = name if name in offered else _TOOLS.get(spelled, spelled)
    if true_name not in offered:
        return name, given
    fields = offered[true_name]
    if true_name == "buscar" and spelled in _FINDERS.split() and "pattern" in own:
        own.setdefault("glob", own["pattern"])
        if own["glob"] == own["pattern"]:
            del own["pattern"]
    if true_name == "preguntar":
        own = _only_item(own, "questions")
    own = _renamed(own, _ARGUMENTS.get(true_name, {}), fields, _HARMLESS.get(true_name, ()))
    if spelled in _LISTERS.split():
        own.setdefault("ruta", ".")
    if name == "Bash" and "timeout" in own:  # in the program that calls it so, it is in ms
        own["timeout_ms"] = own.pop("timeout")
    if adapt := _ADAPTERS.get(true_name):
        adapt(own)
    return true_name, own


def _is_plain(given: Input, fields: Collection[str]) -> bool:
    return all(key in fields and isinstance(v, str | int | float) for key, v in given.items())


def _plain(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", word).lower())


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _decoded(value: Any) -> Any:
    """A list or an object that was sent as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _unwrapped(given: Input) -> Input:
    if len(given) == 1 and given.keys() <= {"arguments", "parameters", "input"}:
        inner = _decoded(*given.values())
        if isinstance(inner, dict):
            return dict(inner)
    return dict(given)


def _only_item(given: Input, key: str) -> Input:
    match _decoded(given.get(key)):
        case [dict() as item] if not item.keys() & given.keys():
            return {name: value for name, value in given.items() if name != key} | item
    return given


def _renamed(
    given: Input, aliases: Mapping[str, str], fields: Collection[str], harmless: Collection[str]
) -> Input:
    own = {key: value for key, value in given.items() if key in fields and value is not None}
    for key, value in given.items():
        if key in fields or value is None:
            continue
        spelled = _plain(key)
        target = aliases.get(spelled, spelled)
        if target in fields and own.setdefault(target, value) == value:
            continue
        if spelled in _REMARKS or spelled in harmless:
            continue
        if value not in _HARMLESS_VALUES.get(spelled, ()):
            own[key] = value
    return own


def _take(given: Input, fits: Callable[[Any], bool], *spellings: str) -> Any:
    """Removes and returns the argument with one of those names, if its value fits."""
    for key, value in given.items():
        if _plain(key) in spellings and fits(value):
            return given.pop(key)
    return None


def _leer(given: Input) -> None:
    if "lineas" in given:
        return
    match _decoded(given.get("view_range")):
        case [int() as first, int() as last] if "desde" not in given:
            del given["view_range"]
            given["desde"] = first
            if last != -1:
                given["lineas"] = last - first + 1
            return
    first = given.get("desde") or 1
    ends = ("endline", "end", "hasta")
    _take(given, lambda value: value == -1, *ends)  # to the end of the file
    if _is_number(first) and (last := _take(given, _is_number, *ends)):
        given["lineas"] = last - first + 1


def _buscar(given: Input) -> None:
    if _take(given, lambda value: value == "files_with_matches", "outputmode"):
        given["solo_rutas"] = True
    around = [_take(given, _is_number, side) for side in ("a", "b")]
    if any(around) and _is_number(given.get("contexto", 0)):
        given["contexto"] = max(*filter(None, around), given.get("contexto", 0))
    if "glob" not in given and (kind := _take(given, lambda v: str(v) in _GLOBS_OF_TYPE, "type")):
        given["glob"] = _GLOBS_OF_TYPE[kind]
    globs = _decoded(given.get("glob"))
    if isinstance(globs, list) and all(isinstance(glob, str) for glob in globs):
        given["glob"] = ",".join(globs)
    if not isinstance(given.get("patron"), str):
        return
    if _take(given, lambda value: value is True, "literal", "fixedstrings"):
        given["patron"] = re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", given["patron"])
    if _take(given, lambda value: value is True, "i", "ignorecase", "caseinsensitive"):
        given["patron"] = f"(?i){given['patron']}"


def _editar(given: Input) -> None:
    edits = _decoded(given.get("edits"))
    if not (edits and isinstance(edits, list) and all(isinstance(one, dict) for one in edits)):
        return
    fields = ("ruta", "viejo", "nuevo", "todas")
    first, *rest = (_renamed(one, _ARGUMENTS["editar"], fields, ()) for one in edits)
    if given.keys() & {*first, "todas", "luego"}:
        return
    del given["edits"]
    given |= first
    if rest:
        given["luego"] = rest


def _ejecutar(given: Input) -> None:
    words = given.get("comando")
    if isinstance(words, list) and words and all(isinstance(word, str) for word in words):
        if len(words) == 1:
            given["comando"] = words[0]
        elif " " not in words[0]:  # else it is a list of whole lines
            given["comando"] = shlex.join(words)
    if isinstance(given.get("comando"), str):
        spellings = ("cwd", "workdir", "workingdirectory", *_FOLDER.split())
        folder = _take(given, lambda value: isinstance(value, str), *spellings)
        given["comando"] = in_folder(folder or ".", given["comando"])
    if "segundos" in given:
        return
    if ms := _take(given, _is_many, "timeoutms") or _take(given, _is_thousands, "timeout"):
        given["segundos"] = ms / 1000
    elif seconds := _take(given, _is_few, "timeout"):
        given["segundos"] = seconds


def _is_thousands(value: Any) -> bool:
    return _is_many(value) and value % 1000 == 0


def _is_many(value: Any) -> bool:
    """Of milliseconds. Fewer were most likely meant as seconds."""
    return _is_number(value) and value > MAX_PLAIN_SECONDS


def _is_few(value: Any) -> bool:
    return _is_number(value) and 0 < value <= MAX_PLAIN_SECONDS


def _preguntar(given: Input) -> None:
    options = _decoded(given.get("opciones"))
    if isinstance(options, list):
        given["opciones"] = [_option(option) for option in options]


def _option(option: Any) -> Any:
    match option:
        case {"label": str() as label, "description": str() as more} if more:
            return f"{label}: {more}"
        case {"label": str() as label}:
            return label
    return str(option) if _is_number(option) else option


def _abrir(given: Input) -> None:
    if given and "colegas" not in given and all(_plain(key) in _COLLEAGUE for key in given):
        one = dict(given)
        given.clear()
        given["colegas"] = one
    colleagues = _decoded(given.get("colegas"))
    if isinstance(colleagues, dict):
        colleagues = [colleagues]
    if isinstance(colleagues, list):
        fields = set(_COLLEAGUE.values())
        given["colegas"] = [
            _renamed(one, _COLLEAGUE, fields, ()) if isinstance(one, dict) else one
            for one in colleagues
        ]


_ADAPTERS = {
    "leer": _leer,
    "buscar": _buscar,
    "editar": _editar,
    "ejecutar": _ejecutar,
    "preguntar": _preguntar,
    "abrir": _abrir,
}
