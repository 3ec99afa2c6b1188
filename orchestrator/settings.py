"""Every setting, with its default."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(Section):
    name: str = "claude-sonnet-5-6"
    url: str = ""  # else ANTHROPIC_BASE_URL
    window: int = 0  # 0: the model's own
    max_output: int = 0
    effort: Literal["", "low", "medium", "high", "xhigh", "max"] = ""
    concurrency: int = 64
    compact_at: int = 200_000
    first_byte_seconds: float = 900
    idle_seconds: float = 300
    patience_seconds: float = 86_400


class SubagentSettings(Section):
    model: str = ""
    max_turns: int = 6


class TeamSettings(Section):
    depth: int = 3
    colleagues: int = 50
    setup: str = ""


class LineSettings(Section):
    balance: Literal[2, 4, 6, 10, 20] = 4


class WorkerSettings(Section):
    address: str = ""
    git_remote: str = ""
    namespace: str = "default"
    tls: bool = False
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    api_key: str = ""


class CanvasSettings(Section):
    subagents: bool = True


class VoiceSettings(Section):
    model: str = "small"


class Settings(Section):
    model: ModelSettings = ModelSettings()
    subagent: SubagentSettings = SubagentSettings()
    team: TeamSettings = TeamSettings()
    lines: LineSettings = LineSettings()
    workers: WorkerSettings = WorkerSettings()
    canvas: CanvasSettings = CanvasSettings()
    voice: VoiceSettings = VoiceSettings()
    max_turns: int = 200
    budget: float = 20
    max_tokens: int = 0
    timeout: float = 0
    yes: bool = False
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    check: str = ""
    sandbox: Literal["on", "off"] = "on"
    writable: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    notify: str = ""
