"""Every setting: its default, its bounds and the line that explains it."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from events.values import Api

MAX_COUNT = 10**12
MAX_PORT = 65_535
MAX_SECONDS = 365 * 86_400
UNPRICED_MAX_TOKENS = 10_000_000  # the limit when no price is known and none is set
MODEL_ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}


def split_list(value: Any) -> Any:
    """A list written as text: a JSON array, or items between commas outside parentheses."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    items, start, depth = [], 0, 0
    for mark in re.finditer(r"[(),\n]", value):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] in ",\n" and depth <= 0:
            items.append(value[start : mark.start()])
            start, depth = mark.end(), 0
    return [item.strip() for item in (*items, value[start:]) if item.strip()]


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _address(value: str) -> str:
    if value and not re.fullmatch(r"https?://[^\s/]+\S*", value, re.IGNORECASE):
        raise ValueError("should be an address that starts with http:// or https://")
    return value


def _host(value: str) -> str:
    found = re.fullmatch(
        r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:]+\])\.?(:\d+)?", value.strip().lower(), re.ASCII
    )
    if not found or (found[4] and not 0 < int(found[4][1:]) <= MAX_PORT):
        raise ValueError("should be a host, such as example.com, *.example.com or example.com:8443")
    return found[1] + (found[4] or "")


def _port(value: Any) -> str:
    text = str(value).strip()
    if text.isdecimal() and 0 < int(text) <= MAX_PORT:
        return str(int(text))
    if not text.startswith(("/", "~/")):
        raise ValueError("should be a port's number, or the full path of a socket")
    return text


def _prices(value: Any) -> Any:
    prices = split_list(value)
    if not isinstance(prices, list | tuple):
        prices = [prices]
    if len(prices) == 1 and str(prices[0]) in ("0", "0.0"):
        return (0, 0)
    if len(prices) not in (0, 2, 3, 4):
        raise ValueError("should be 0, or dollars a million tokens in and out, such as [3, 15]")
    return prices


def _key_variable(name: str) -> str:
    """Only under such a name is a key hidden from commands, and masked."""
    if name and not re.fullmatch(r"(\w+_)?(API_?)?(KEY|TOKEN)(_\w+)?", name, re.ASCII):
        raise ValueError("should be the name of a variable with KEY or TOKEN in it, not a key")
    return name


def _model_id(name: str) -> str:
    return MODEL_ALIASES.get(name.strip().lower(), name.strip())


Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_number)]
Positive = Annotated[int, Field(ge=1, le=MAX_COUNT), BeforeValidator(_number)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_number)]
Wait = Annotated[float, Field(gt=0, le=MAX_SECONDS), BeforeValidator(_number)]
Dollars = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Balance = Annotated[Literal[2, 4, 6, 10, 20], BeforeValidator(_number)]
Texts = Annotated[tuple[str, ...], BeforeValidator(split_list)]
Hosts = Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], BeforeValidator(split_list)]
Ports = Annotated[
    tuple[Annotated[str, BeforeValidator(_port)], ...],
    BeforeValidator(split_list),
    Field(max_length=100),
]
Address = Annotated[str, AfterValidator(_address)]
ModelId = Annotated[str, Field(max_length=300), AfterValidator(_model_id)]
Effort = Literal["", "low", "medium", "high", "xhigh", "max"]
Rate = Annotated[float, Field(ge=0, le=MAX_COUNT), BeforeValidator(_number)]
Price = Annotated[tuple[Rate, ...], BeforeValidator(_prices)]


def setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class ModelSettings(Section):
    name: ModelId = setting(
        MODEL_ALIASES["sonnet"], "A model id, or fable, opus, sonnet or haiku.", min_length=1
    )
    api: Api = setting("anthropic", "The server's protocol: anthropic, chat or responses.")
    url: Address = setting("", "The model server. Empty: ANTHROPIC_BASE_URL or OPENAI_BASE_URL.")
    price: Price = setting((), "Dollars a million tokens: in, out, cache read, cache write.")
    window: Count = setting(0, "Tokens that the model can read. 0: the model's own.")
    max_output: Count = setting(0, "Tokens in one reply. 0: the model's own.")
    effort: Effort = setting("", "low, medium, high, xhigh or max. Empty: high for Claude.")
    concurrency: Positive = setting(64, "Model calls in flight at once.")
    compact_at: Positive = setting(200_000, "Tokens at which a conversation is summarised.")
    first_byte_seconds: Wait = setting(900, "How long a reply may take to begin.")
    idle_seconds: Wait = setting(300, "How long a reply may be silent once begun.")
    patience_seconds: Seconds = setting(86_400, "How long to wait out an outage.")
    fallback: ModelId = setting("", "The model that takes over during a long outage.")
    fallback_seconds: Wait = setting(120, "How long an outage lasts before it does.")


class NamedModel(Section):
    """One entry of `models`."""

    id: ModelId = ""  # as its server knows it. Empty: the entry's name
    api: Api = "anthropic"
    url: Address = ""
    key: Annotated[str, AfterValidator(_key_variable)] = ""  # the variable that holds it
    window: Count = 0
    max_output: Count = 0
    effort: Effort = ""
    price: Price = ()


class SubagentSettings(Section):
    model: ModelId = setting("", "The subagents' model. Empty: the request's.")
    max_turns: Positive = setting(6, "Turns that a subagent may take.")


class TeamSettings(Section):
    depth: Count = setting(3, "Levels of colleagues below the user's agent.")
    colleagues: Count = setting(50, "Colleagues that one request may bring, at all depths.")
    setup: str = setting("", "A command that runs once in each new worktree.")
    tools: Literal["auto", "on", "off"] = setting(
        "auto", "Offer the team's tools. auto: unless the window is under 16,000 tokens."
    )


class LineSettings(Section):
    balance: Balance = setting(4, "Messages that one yes allows on a line: 2, 4, 6, 10 or 20.")


class WorkerSettings(Section):
    address: str = setting("", "The Temporal server, as host:port. Empty: no workers.")
    git_remote: str = setting("", "The git remote through which workers get and return files.")
    namespace: str = setting("default", "The Temporal namespace.")
    tls: bool = setting(False, "Reach Temporal over TLS.")
    tls_ca: str = setting("", "File with the certificate of the server's authority.")
    tls_cert: str = setting("", "File with the client's certificate.")
    tls_key: str = setting("", "File with the client's private key.")
    api_key: str = setting("", "The Temporal API key.")
    silence_seconds: Wait = setting(30, "How long a worker may be silent before it counts as lost.")
    whole_history: bool = setting(
        False, "Send workers all that is committed: old versions, and committed secret files."
    )
    disk_mb: Positive = setting(20_000, "On a worker: megabytes that its folder may keep.")


class HistorySettings(Section):
    limit_mb: Positive = setting(5000, "Megabytes of file history, for all projects together.")


class TelemetrySettings(Section):
    endpoint: Address = setting("", "An OpenTelemetry collector's HTTP address. Empty: none.")
    headers: str = setting("", "Headers for the collector, as name=value,name=value.")
    content: bool = setting(False, "Put tasks, results, and tools' arguments and output in spans.")


class CanvasSettings(Section):
    subagents: bool = setting(True, "Show subagents' panels on the canvas.")


class VoiceSettings(Section):
    model: str = setting("small", "The Whisper model: a size or a folder.")


class McpLogin(Section):
    """For a server that does not register clients by itself."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    client_id: str = Field(default="", validation_alias=AliasChoices("client_id", "clientId"))
    client_secret: str = Field(
        default="", validation_alias=AliasChoices("client_secret", "clientSecret")
    )
    issuer: str = ""  # the only login service that gets the secret
    callback_port: int = Field(
        default=0, ge=0, le=MAX_PORT, validation_alias=AliasChoices("callback_port", "callbackPort")
    )
    scopes: Annotated[tuple[str, ...], BeforeValidator(split_list)] = ()


class McpServer(Section):
    """One entry of `.mcp.json`: a program to start, or an address."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    type: Literal["", "stdio", "local", "http", "streamable-http", "streamableHttp", "sse"] = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""  # from the agent's folder
    url: str = Field(default="", validation_alias=AliasChoices("url", "httpUrl", "serverUrl"))
    headers: dict[str, str] = {}
    oauth: McpLogin = McpLogin()
    tools: tuple[str, ...] | None = Field(
        default=None, validation_alias=AliasChoices("tools", "includeTools", "enabled_tools")
    )
    disabled_tools: tuple[str, ...] = Field(
        default=(), validation_alias=AliasChoices("disabled_tools", "disabledTools", "excludeTools")
    )
    always_load: bool = Field(
        default=False, validation_alias=AliasChoices("always_load", "alwaysLoad")
    )
    disabled: bool = False
    start_seconds: Wait = 30  # to connect and list its tools
    call_seconds: Wait = 300

    @model_validator(mode="after")
    def _has_one_target(self) -> "McpServer":
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.oauth.client_secret and not self.oauth.issuer:
            raise ValueError("needs oauth.issuer: the login service that may have the secret")
        return self

    @property
    def may_log_in(self) -> bool:
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)


class McpSettings(Section):
    servers: dict[str, McpServer] = setting({}, "MCP servers whose tools agents get, by name.")


class Settings(Section):
    model: ModelSettings = ModelSettings()
    models: dict[ModelId, NamedModel] = setting({}, "Models by name, each with its own server.")
    subagent: SubagentSettings = SubagentSettings()
    team: TeamSettings = TeamSettings()
    lines: LineSettings = LineSettings()
    workers: WorkerSettings = WorkerSettings()
    history: HistorySettings = HistorySettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    canvas: CanvasSettings = CanvasSettings()
    voice: VoiceSettings = VoiceSettings()
    mcp: McpSettings = McpSettings()
    max_turns: Positive = setting(200, "Turns that an agent may take on one request.")
    budget: Dollars = setting(20, "Dollars for a request and all that it starts.")
    max_tokens: Count = setting(0, "Tokens for the same. 0: limited only if the price is unknown.")
    timeout: Seconds = setting(0, "Seconds for the same. 0: no limit.")
    yes: bool = setting(False, "Allow changes and sandboxed commands without asking.")
    unattended: bool = setting(False, "Never wait for a person: what would ask is denied.")
    allow: Texts = setting((), "Rules that allow without asking.")
    ask: Texts = setting((), "Rules that always ask, whatever allows.")
    deny: Texts = setting((), "Rules that deny, whatever else allows.")
    check: str = setting("", "A command that decides whether a request succeeded.")
    sandbox: Literal["on", "off"] = setting("on", "off runs commands outside the OS sandbox.")
    writable: Texts = setting((), "Folders outside the project that commands may write.")
    readable: Texts = setting((), "Files and folders outside the project that commands may read.")
    pass_env: Texts = setting((), "Variables with keys or tokens that commands may have.")
    pass_files: Texts = setting((), "Patterns of secret files that commands may read.")
    hosts: Hosts = setting((), "Hosts that commands may reach unasked, such as *.example.com.")
    ports: Ports = setting((), "Ports and sockets of this machine that commands may reach.")
    max_commands: Count = setting(0, "Commands at once. 0: twice the processors, and at least 8.")
    user_files: bool = setting(True, "Read your own instructions, skills, rules and hooks.")
    notify: str = setting("", "A command that runs when a request ends or a question waits.")
