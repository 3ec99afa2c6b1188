"""Which variables, values and files are secret. A secret value reaches neither model nor log."""

import fnmatch
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from urllib.parse import unquote

from tools.files.needles import FEW, MAX_CACHED_SETS, Needles

MASK = "[secret hidden by orq]"
MIN_SECRET_CHARS = 8
MAX_WORD_CHARS = 15  # a longer run of letters is not an ordinary word

# Gitignore patterns, in lower case: letter case is ignored. Exceptions come last.
SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", "client_secret*.json", "service-account*.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "*.tfstate", "*.tfstate.*"),
    *("**/.aws/credentials", "**/.docker/config.json", "**/.kube/config", "**/.git/config"),
    *("!*.example", "!*.sample", "!*.template", "!*.dist", "!*.pub"),
    *("!example.env", "!sample.env", "!template.env", "!cacert.pem"),
    *("!id_*.py", "!id_*.go", "!id_*.rs"),
)

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)\d*(_|$)"
    r"|(^|_)(KEYS|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|HEADERS|JWT|WEBHOOK)(_|$)"
    r"|_PWD$|CONNECTION_STRING"
)
# AUTH_URL and API_KEY_NAME are about a credential, and hold none.
_ABOUT = re.compile(r"(AUTH|TOKEN)_(URL|URI|ENDPOINT)$|(_HOST|_DOMAIN|NAME|_TYPE|_METHOD|_MODE)$")
URL_PASSWORD = re.compile(r"://(?:[^/:@\s]*:([^/\s]+)|([^/:@\s]{20,}))@")
_BEARER = re.compile(r"(?:Bearer|Basic)(?: |%20)([^\s,\"]+)", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"([-_ ]|sk|api|key|token|secret|password|dummy|test|fake|local|no|not|needed|required)+"
)
_DEFAULT_PASSWORD = re.compile(
    r"postgres|root|admin|guest|mysql|redis|pass|dev(elopment)?|example|change_?-?me|todo|x+|\*+"
    r"|your[-_][a-z_-]+"
)
_ALSO_SECRET = re.compile(r"(^|_)(PWD?|SALT|EXTRAHEADER)$|(?<!BY)PASS$|^BUNDLE_\w+__(COM|ORG|IO)$")
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|save)|~)$")


def _names(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


# One match a question: every read asks, and pathspec would try the patterns one by one.
_ENDINGS = [p for p in SECRET_FILES if p[0] == "*" and p[-1] != "*"]
_SECRET_ENDINGS = tuple(p.lstrip("*") for p in _ENDINGS)
_SECRET_NAMES = _names([p for p in SECRET_FILES if p[0] != "!" and p not in _ENDINGS])
_EXCEPTIONS = _names([p[1:] for p in SECRET_FILES if p[0] == "!"])


def may_name_secret_file(names: Iterable[str]) -> bool:
    """If not, none of them is one, in any folder. Far quicker than to ask of each."""
    return bool(_secret_parts().search(f"/{'/'.join(names)}".lower()))


@cache
def _secret_parts() -> re.Pattern[str]:
    """Finds how each secret name starts (`/id_rsa`), or else what follows its star (`.pem`)."""
    by_start: dict[str, list[str]] = {}  # so that most places are passed over at once
    for pattern in SECRET_FILES:
        if not pattern.startswith("!"):
            part = f"/{os.path.basename(pattern)}".removeprefix("/*").partition("*")[0]
            by_start.setdefault(re.escape(part[0]), []).append(re.escape(part[1:]))
    return re.compile("|".join(f"{start}(?:{'|'.join(rest)})" for start, rest in by_start.items()))


def is_secret_file(relative_path: str) -> bool:
    """Only the file's own name counts, so a virtual environment in `.env/` is not secret."""
    path = "/" + _BACKUP.sub("", relative_path.lower())
    name = path.rpartition("/")[2]
    listed = _SECRET_NAMES.match(name) or path.endswith(_SECRET_ENDINGS)
    return bool(listed) and not _EXCEPTIONS.match(name)


def is_secret_name(name: str) -> bool:
    """Whether an environment variable's name says that it holds, or leads to, a credential."""
    # GIT_CONFIG_KEY_0 names a git setting, and git refuses to start without it.
    return bool(_SECRET_NAME.search(name.upper())) and not name.startswith("GIT_CONFIG_KEY_")


def names_a_secret_value(key: str) -> bool:
    """For a key in a file of settings, in any style: `_authToken`, `api-key`, `db.password`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", key).upper()
    if _ABOUT.search(name) or re.search("PUBLIC_KEY|PUBLISHABLE", name):
        return False
    return is_secret_name(name) or bool(_ALSO_SECRET.search(name))


def is_placeholder(value: str) -> bool:
    """What every tutorial has in a secret's place."""
    return bool(_PLACEHOLDER.fullmatch(value.lower()) or _DEFAULT_PASSWORD.fullmatch(value.lower()))


def worth_masking(values: Iterable[str]) -> tuple[str, ...]:
    """Each value, and each line of one, since a search shows a key one line at a time."""
    lines = (line.strip() for value in values for line in re.split(r"\n|\\n", value))
    return ordered({line for line in lines if _is_distinctive(line)})


def secret_values(env: Mapping[str, str]) -> tuple[str, ...]:
    """The values to mask."""
    found: set[str] = set()
    for name, value in env.items():
        found |= _url_passwords(value)
        if is_secret_name(name) and not _ABOUT.search(name.upper()) and not _is_path(name, value):
            # A search shows a key of many lines one line at a time.
            lines = (line for line in value.splitlines() if not line.startswith("-----"))
            found |= set(_BEARER.findall(value))
            found |= {value.strip(), *(s for line in lines if len(s := line.strip()) >= 32)}
    return ordered(filter(_is_distinctive, found))


def secrets_in(settings: str) -> tuple[str, ...]:
    """The values to mask for the addresses and headers in a file of settings."""
    return ordered(filter(_is_distinctive, {*_url_passwords(settings), *_BEARER.findall(settings)}))


def ordered(secrets: Iterable[str]) -> tuple[str, ...]:
    """Longest first, so that masking one leaves no part of another showing."""
    return tuple(sorted(secrets, key=lambda value: (-len(value), value)))


def _url_passwords(text: str) -> set[str]:
    found = URL_PASSWORD.findall(text)
    return {value for password, token in found for value in (password, unquote(password), token)}


def _is_path(name: str, value: str) -> bool:
    # A key in base64 can start with a slash too.
    return value.startswith(("/", "~/", "./")) and (
        name.upper().endswith(("FILE", "PATH", "DIR", "SOCK"))
        or "." in value
        or os.path.lexists(value)
    )


def _is_distinctive(value: str) -> bool:
    """Masking `postgres` or `test-key` would protect nothing and garble ordinary source."""
    word = value.isalpha() and len(value) <= MAX_WORD_CHARS
    ordinary = word and (value.islower() or value.isupper() or value.istitle())
    placeholder = _PLACEHOLDER.fullmatch(value.lower())
    return len(value) >= MIN_SECRET_CHARS and not ordinary and not placeholder


def mask(text: str, secrets: tuple[str, ...]) -> str:
    if len(secrets) > FEW:
        likely = _needles(secrets).candidates(text.encode(errors="surrogatepass"))
        secrets = ordered(value.decode(errors="surrogatepass") for value in likely)
    for value in secrets:
        text = text.replace(value, MASK)
    return text


@lru_cache(MAX_CACHED_SETS)
def _needles(secrets: tuple[str, ...]) -> Needles:
    return Needles(value.encode(errors="surrogatepass") for value in secrets)


def mask_head(text: str, secrets: tuple[str, ...]) -> str:
    """Masks the start of a longer text, whose cut may have fallen inside a secret."""
    text = mask(text, secrets)
    sizes = (n for value in secrets for n in range(4, len(value)) if text.endswith(value[:n]))
    return text[: len(text) - max(sizes, default=0)]


def holds_secret(data: bytes, secrets: tuple[str, ...]) -> bool:
    if secrets and b"\0" in data:  # ASCII in UTF-16 or UTF-32 is padded with zeros
        data = data.replace(b"\0", b"")
    return any(os.fsencode(value) in data for value in secrets)
