"""Telemetry is on only when the user's settings or OTEL_ variables ask. Off, it loads no SDK."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

from events.home.files import replace_file
from events.home.paths import Home
from orchestrator.errors import BadInput
from orchestrator.settings.load import users_settings

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
REMEMBERED = "telemetry.json"  # the variables of the last daemon, unless the user stopped it
LABELS = ("OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES")  # these suit any collector
ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def variables(home: Home, env: Mapping[str, str]) -> dict[str, str]:
    """What configures the exporter, from the first source that says where spans go."""
    kept = _to_keep(home, env)
    return _given(kept) or (_from_settings(home) | kept)


def forget(home: Home) -> None:
    (home.folder / REMEMBERED).unlink(missing_ok=True)


def _to_keep(home: Home, env: Mapping[str, str]) -> dict[str, str]:
    return _given(env) or (_remembered(home) | {n: env[n] for n in LABELS if n in env})


def _given(env: Mapping[str, str]) -> dict[str, str]:
    if not (_disabled(env) or any(env.get(name) for name in ("OTEL_TRACES_EXPORTER", *ENDPOINTS))):
        return {}
    return {name: value for name, value in env.items() if name.startswith("OTEL_")}


def _disabled(env: Mapping[str, str]) -> bool:
    return env.get("OTEL_SDK_DISABLED", "").lower() == "true"


def _remembered(home: Home) -> dict[str, str]:
    try:
        return msgspec.json.decode((home.folder / REMEMBERED).read_bytes(), type=dict[str, str])
    except (OSError, ValueError):
        return {}


def _from_settings(home: Home) -> dict[str, str]:
    try:
        settings = users_settings(home).telemetry
    except BadInput:  # each request names the mistake, and the daemon is needed to correct it
        return {}
    values = {
        ENDPOINTS[0]: settings.endpoint,
        "OTEL_EXPORTER_OTLP_HEADERS": settings.headers,
        CONTENT_VARIABLE: "true" if settings.content else "",
    }
    return {name: value for name, value in values.items() if value}


def wanted(env: Mapping[str, str]) -> bool:
    exporters = env.get("OTEL_TRACES_EXPORTER", "").lower()
    if _disabled(env):
        return False
    if exporters:
        return "otlp" in exporters
    return any(env.get(f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT") for signal in ("", "TRACES_"))


def obstacle(env: Mapping[str, str]) -> str:
    """Why spans cannot be sent, or nothing."""
    from importlib.metadata import PackageNotFoundError, version

    general = env.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")
    if env.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", general) == "grpc":
        return "orq sends OTLP over HTTP, not gRPC. Use the collector's HTTP port, usually 4318."
    try:
        version("opentelemetry-exporter-otlp-proto-http")
    except PackageNotFoundError:
        return "Install orq with its `otel` extra to send spans."
    return ""


@contextmanager
def exporting(home: Home, after: int) -> Iterator[None]:
    """Sends the spans of every event after the `seq` given. Leaving sends the last ones."""
    if kept := _to_keep(home, os.environ):
        with suppress(OSError):  # a full disk must not keep the daemon from starting
            replace_file(home.folder / REMEMBERED, msgspec.json.encode(kept))
    env = variables(home, os.environ)
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]  # a header from one source must not reach another's collector
    os.environ.update(env)  # where the SDK looks for them
    if not wanted(env):
        yield
    elif why := obstacle(env):
        logging.getLogger(__name__).warning("telemetry_off why=%s", why)
        yield
    else:
        from orchestrator.telemetry.exporter import Exporter

        content = env.get(CONTENT_VARIABLE, "").lower() in ("true", "span_only", "span_and_event")
        exporter = Exporter(home, after, content)
        exporter.start()
        try:
            yield
        finally:
            exporter.finish()
