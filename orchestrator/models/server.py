"""Which server a request goes to, and as whom: decided by its sender's environment alone."""

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from events.values import Api
from orchestrator.errors import BadInput
from orchestrator.models import claude

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
PREFIXES = ("ANTHROPIC_", "OPENAI_")
ENDPOINT = re.compile(r"/(v1/messages|chat/completions|responses)$")
ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}
FEDERATION = "oidc_federation"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[ -~\t]*", re.ASCII)
NO_CREDENTIALS = (
    "There is no model to ask. Set ANTHROPIC_API_KEY, or set ANTHROPIC_BASE_URL to a local server "
    "such as http://127.0.0.1:8080. `orq demo` shows orq at work with neither."
)
NO_OPENAI_KEY = (
    "There is no model to ask. Set OPENAI_API_KEY, or set OPENAI_BASE_URL to a local server such "
    "as http://127.0.0.1:8080/v1."
)


class Server(msgspec.Struct, frozen=True, cache_hash=True):
    url: str
    api: Api = "anthropic"
    key: str = ""
    key_variable: str = ""  # where the key is, or would be
    bearer: bool = True  # else the key goes in `x-api-key`
    profile: bytes = b""  # in place of a key: the SDK's `config`, as JSON
    identity_token: str = ""  # what a federated profile exchanges
    headers: tuple[tuple[str, str], ...] = ()
    proxy: str = ""
    ca_file: str = ""
    ca_folder: str = ""

    def __repr__(self) -> str:
        return f"Server({self.url!r})"  # every other field may hold a secret

    @property
    def maker(self) -> str:
        """Whose SDK talks to it."""
        return maker_of(self.api)

    @property
    def official(self) -> bool:
        return _is_official(self.url, self.api)

    def masked(self, text: str) -> str:
        """Servers quote credentials in their errors."""
        for secret in (self.key, self.identity_token, *(value for _, value in self.headers)):
            if len(secret) >= 8:
                text = text.replace(secret, "[masked]")
        return text


def maker_of(api: Api) -> str:
    return "anthropic" if api == "anthropic" else "openai"


@lru_cache(256)
def origin_of(server: Server, model: str) -> str:
    """Names who may be sent a reply's reasoning. Every Claude takes what another one wrote."""
    reader = "claude" if server.api == "anthropic" and claude.is_claude(model) else model
    return sha256(f"{server.api} {server.url} {reader}".encode()).hexdigest()[:8]


def server_of(env: Mapping[str, str], url: str = "", api: Api = "anthropic") -> Server:
    """The server at `url`, else the protocol's usual one, with the protocol's usual credentials."""
    prefix, anthropic = maker_of(api).upper(), api == "anthropic"
    url = (url or env.get(f"{prefix}_BASE_URL", "")).strip()
    local = bool(url) and not _is_official(url, api)
    variables = [f"{prefix}_API_KEY"]
    if anthropic:  # with both set, the token is a gateway's and the key Anthropic's
        variables.insert(0 if local else 1, "ANTHROPIC_AUTH_TOKEN")
    variable = next((name for name in variables if env.get(name, "").strip()), f"{prefix}_API_KEY")
    key = env.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput("The API key holds a line break or a non-ASCII character. Copy it again.")
    profile = _profile(env, implied=not local) if anthropic and not key else {}
    url = url or str(profile.get("base_url") or _official(api))
    address = _address(url, "The model's address")
    headers = _headers(env, prefix)
    if address.username:
        login = f"{unquote(address.username)}:{unquote(address.password or '')}"
        headers += (("Authorization", f"Basic {b64encode(login.encode()).decode()}"),)
    if not (key or profile or local or headers):
        raise BadInput(NO_CREDENTIALS if anthropic else NO_OPENAI_KEY)
    return Server(
        url=_base(url, api),
        api=api,
        key=key,
        key_variable=variable,
        profile=msgspec.json.encode(profile) if profile else b"",
        identity_token=env.get("ANTHROPIC_IDENTITY_TOKEN", "") if anthropic else "",
        headers=headers,
        proxy=proxy_for(env, address),
        ca_file=env.get("SSL_CERT_FILE", ""),
        ca_folder=env.get("SSL_CERT_DIR", ""),
    )


def own_server(
    env: Mapping[str, str], api: Api, url: str, *, key_variable: str = "", usual: str = ""
) -> Server:
    """A named model's or an agent type's. It gets no credentials that are meant for another.

    `usual` is the address that the protocol's own variables are for, if a setting gives it.
    """
    prefix = maker_of(api).upper()
    usual = usual or env.get(f"{prefix}_BASE_URL", "").strip() or _official(api)
    if not key_variable and _base(url, api) == _base(usual, api):
        return server_of(env, url if "@" in url else usual, api)
    bare = {name: value for name, value in env.items() if not name.startswith(PREFIXES)}
    if key_variable:
        bare[f"{prefix}_API_KEY"] = env[key_variable]
    return msgspec.structs.replace(server_of(bare, url, api), key_variable=key_variable)


def speaking(server: Server, api: Api) -> Server:
    """The same address and credentials, under another protocol."""
    if maker_of(api) == server.maker:
        return msgspec.structs.replace(server, api=api)
    url = _base(server.url, api) if api == "anthropic" else f"{server.url}/v1"
    return msgspec.structs.replace(server, api=api, url=url)


def _official(api: Api) -> str:
    return ANTHROPIC if api == "anthropic" else OPENAI


def _is_official(url: str, api: Api) -> bool:
    return f"{url}/".startswith(_official(api).removesuffix("/v1") + "/")


def _base(url: str, api: Api) -> str:
    """As the protocol's SDK wants it: OpenAI's holds the `/v1`, and Anthropic's does not."""
    address = _address(url, "The model's address")
    path = ENDPOINT.sub("", address.path.rstrip("/"))
    path = path.removesuffix("/v1") if api == "anthropic" else path or "/v1"
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{path}"


def _address(url: str, what: str) -> SplitResult:
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address
    except ValueError:
        pass
    shown = url.rpartition("@")[2]
    raise BadInput(f"{what}, {shown!r}, must look like http://HOST:PORT or https://HOST.")


def _headers(env: Mapping[str, str], prefix: str) -> tuple[tuple[str, str], ...]:
    lines = env.get(f"{prefix}_CUSTOM_HEADERS", "").split("\n")
    for variable, header in ACCOUNT_HEADERS.items():
        if variable.startswith(prefix) and env.get(variable):
            lines.append(f"{header}: {env[variable]}")
    pairs = [line.partition(":") for line in lines if ":" in line]
    headers = tuple((name.strip(), value.strip()) for name, _, value in pairs)
    if not all(HEADER.fullmatch(f"{name}:{value}") for name, value in headers):
        raise BadInput(f"{prefix}_CUSTOM_HEADERS must be lines of `Name: value`, in ASCII.")
    return headers


def proxy_for(env: Mapping[str, str], address: SplitResult) -> str:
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
