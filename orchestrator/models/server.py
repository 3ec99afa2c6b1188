"""Which server a request goes to, and as whom: decided by its sender's environment alone."""

import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from orchestrator.errors import BadInput

ANTHROPIC = "https://api.anthropic.com"
FEDERATION = "oidc_federation"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[ -~\t]*", re.ASCII)
NO_CREDENTIALS = (
    "There is no model to ask. Set ANTHROPIC_API_KEY, or set ANTHROPIC_BASE_URL to a local server "
    "such as http://127.0.0.1:8080. `orq demo` shows orq at work with neither."
)


class Server(msgspec.Struct, frozen=True, cache_hash=True):
    url: str
    key: str = ""
    profile: bytes = b""  # in place of a key: the SDK's `config`, as JSON
    identity_token: str = ""  # what a federated profile exchanges
    headers: tuple[tuple[str, str], ...] = ()
    proxy: str = ""
    ca_file: str = ""
    ca_folder: str = ""

    def __repr__(self) -> str:
        return f"Server({self.url!r})"  # every other field may hold a secret

    def masked(self, text: str) -> str:
        """Servers quote credentials in their errors."""
        for secret in (self.key, self.identity_token, *(value for _, value in self.headers)):
            if len(secret) >= 8:
                text = text.replace(secret, "[masked]")
        return text


def server_of(env: Mapping[str, str], url: str = "") -> Server:
    url = (url or env.get("ANTHROPIC_BASE_URL", "")).strip()
    key = env.get("ANTHROPIC_API_KEY", "").strip() or env.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput("The API key holds a line break or a non-ASCII character. Copy it again.")
    local = bool(url) and not f"{url}/".startswith(f"{ANTHROPIC}/")
    profile = {} if key else _profile(env, implied=not local)
    address = _address(url or str(profile.get("base_url") or ANTHROPIC), "The model's address")
    headers = _headers(env.get("ANTHROPIC_CUSTOM_HEADERS", ""))
    if address.username:
        login = f"{unquote(address.username)}:{unquote(address.password or '')}"
        headers += (("Authorization", f"Basic {b64encode(login.encode()).decode()}"),)
    if not (key or profile or local or headers):
        raise BadInput(NO_CREDENTIALS)
    path = address.path.rstrip("/").removesuffix("/v1")
    return Server(
        url=f"{address.scheme}://{address.netloc.rpartition('@')[2]}{path}",
        key=key,
        profile=msgspec.json.encode(profile) if profile else b"",
        identity_token=env.get("ANTHROPIC_IDENTITY_TOKEN", ""),
        headers=headers,
        proxy=_proxy(env, address),
        ca_file=env.get("SSL_CERT_FILE", ""),
        ca_folder=env.get("SSL_CERT_DIR", ""),
    )


def _address(url: str, what: str) -> SplitResult:
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address
    except ValueError:
        pass
    shown = url.rpartition("@")[2]
    raise BadInput(f"{what}, {shown!r}, must look like http://HOST:PORT or https://HOST.")


def _headers(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [line.partition(":") for line in text.split("\n") if ":" in line]
    headers = tuple((name.strip(), value.strip()) for name, _, value in pairs)
    if not all(HEADER.fullmatch(f"{name}:{value}") for name, value in headers):
        raise BadInput("ANTHROPIC_CUSTOM_HEADERS must be lines of `Name: value`, in ASCII.")
    return headers


def _proxy(env: Mapping[str, str], address: SplitResult) -> str:
    def variable(name: str) -> str:
        return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY", "")

    proxy = variable(address.scheme) or variable("all")
    if not proxy or address.hostname in LOOPBACK:
        return ""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(address.netloc.rpartition("@")[2], {"no": variable("no")}):
        return ""
    return _address(proxy if "://" in proxy else f"http://{proxy}", "The proxy").geturl()


def _profile(env: Mapping[str, str], implied: bool) -> dict[str, object]:
    """A named profile, else federation, else, if `implied`, the active profile on disk."""
    name = env.get("ANTHROPIC_PROFILE", "")
    if not name and _federated(env):
        return _filled({"authentication": {"type": FEDERATION}}, env)
    home = env.get("HOME") and f"{env['HOME']}/.config/anthropic"
    if not (place := env.get("ANTHROPIC_CONFIG_DIR") or home) or not (name or implied):
        return {}
    folder = Path(place)
    try:
        if not name and (folder / "active_config").exists():
            name = (folder / "active_config").read_text().strip()
        file = f"{name or 'default'}.json"
        if not name and not (folder / "configs" / file).exists():
            return {}
        profile = msgspec.json.decode((folder / "configs" / file).read_bytes())
        profile["authentication"].setdefault("credentials_path", str(folder / "credentials" / file))
        return _filled(profile, env)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"The Anthropic profile in {folder} cannot be read: {error}") from error


def _federated(env: Mapping[str, str]) -> bool:
    token = env.get("ANTHROPIC_IDENTITY_TOKEN_FILE") or env.get("ANTHROPIC_IDENTITY_TOKEN")
    rule, owner = env.get("ANTHROPIC_FEDERATION_RULE_ID"), env.get("ANTHROPIC_ORGANIZATION_ID")
    return bool(token and rule and owner)


def _filled(profile: dict[str, Any], env: Mapping[str, str]) -> dict[str, object]:
    """Variables fill what a profile leaves unset. The SDK does so only from its own process's."""

    def fill(part: dict[str, Any], *fields: str) -> None:
        for field in fields:
            if not part.get(field) and (value := env.get(f"ANTHROPIC_{field.upper()}")):
                part[field] = value

    login = profile["authentication"]
    fill(profile, "organization_id", "workspace_id")
    fill(login, "scope")
    if login.get("type") == FEDERATION:
        fill(login, "federation_rule_id", "service_account_id")
        if not login.get("identity_token") and (file := env.get("ANTHROPIC_IDENTITY_TOKEN_FILE")):
            login["identity_token"] = {"source": "file", "path": file}
    return profile
