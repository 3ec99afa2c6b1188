"""What a program needs to reach its model: files, variables and addresses. It gets no others."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

CODEX, OPENCODE = "codex-acp", "opencode"
_ADDRESS = re.compile(r"""base_?url["']?\s*[=:]\s*["'](https?://[^"'\s]+)""", re.IGNORECASE)
# As Codex and OpenCode write it.
_VARIABLE = re.compile(r"""(?:env_key\s*=\s*["']|\{env:)(\w+)""")


class Provider(NamedTuple):
    prefixes: tuple[str, ...]  # of its variables
    address_variable: str  # takes the place of `hosts`
    hosts: tuple[str, ...]  # of its models, and of renewing a login


ANTHROPIC = Provider(
    ("ANTHROPIC_", "CLAUDE_"), "ANTHROPIC_BASE_URL", ("api.anthropic.com", "platform.claude.com")
)
OPENAI = Provider(
    ("OPENAI_", "CODEX_"), "OPENAI_BASE_URL", ("api.openai.com", "chatgpt.com", "auth.openai.com")
)
GOOGLE = Provider(
    ("GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_"),
    "GOOGLE_GEMINI_BASE_URL",
    tuple(f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2")),
)
GATEWAYS = Provider(("OPENCODE_", "OPENROUTER_"), "", ("opencode.ai", "openrouter.ai"))


class Needs(NamedTuple):
    """Files are in the home folder."""

    providers: tuple[Provider, ...] = (ANTHROPIC, OPENAI, GOOGLE, GATEWAYS)
    login: str | None = None  # which it may renew
    settings: tuple[str, ...] = ()  # that name its model's server

    def variables(self, env: Mapping[str, str], settings: str) -> list[str]:
        prefixes = tuple(prefix for provider in self.providers for prefix in provider.prefixes)
        own = {name for name in env if name.startswith(prefixes)}
        named = _VARIABLE.findall("\n".join([settings, *(env[name] for name in own)]))
        return sorted(own.union(named))

    def addresses(self, env: Mapping[str, str], settings: str) -> set[tuple[str, int]]:
        values = (env.get(name, "") for name in self.variables(env, settings))
        urls = _ADDRESS.findall("\n".join([settings, *values]))
        for provider in self.providers:
            given = env.get(provider.address_variable)
            urls += [given] if given else [f"https://{host}" for host in provider.hosts]
        return set(_hosts_and_ports(urls))


KNOWN = {
    "claude-agent-acp": Needs((ANTHROPIC,), ".claude/.credentials.json"),
    CODEX: Needs((OPENAI,)),
    "gemini": Needs((GOOGLE,), ".gemini/oauth_creds.json", (".gemini/settings.json",)),
    OPENCODE: Needs(
        login=".local/share/opencode/auth.json",
        settings=(".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
    ),
}


def _hosts_and_ports(urls: list[str]) -> Iterable[tuple[str, int]]:
    for url in urls:
        try:
            parts = urlsplit(url)
            if parts.hostname:
                yield parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)
        except ValueError:
            continue  # the program cannot use it either
