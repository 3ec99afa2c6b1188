"""Telemetry is on only when the standard OTEL_ variables ask. Otherwise nothing is imported."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from events.home.paths import Home


def wanted(env: Mapping[str, str]) -> bool:
    exporters = env.get("OTEL_TRACES_EXPORTER", "").lower()
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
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
def exporting(home: Home, env: Mapping[str, str], after: int) -> Iterator[None]:
    """Sends the spans of every event after the `seq` given. Leaving sends the last ones."""
    if not wanted(env):
        yield
    elif why := obstacle(env):
        import structlog

        structlog.get_logger().warning("telemetry_off", why=why)
        yield
    else:
        from orchestrator.telemetry.exporter import Exporter

        exporter = Exporter(home, env, after)
        exporter.start()
        try:
            yield
        finally:
            exporter.finish()
