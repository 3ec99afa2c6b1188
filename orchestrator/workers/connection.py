"""The connection to Temporal, from the `workers` settings."""

from functools import cache
from pathlib import Path

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from orchestrator.errors import BadInput
from orchestrator.settings.schema import WorkerSettings
from tools.files.secrets import mask

MAX_CAUSE_CHARS = 300
_REFUSED = "refuses orq. Check workers.api_key and the TLS settings"
_CAUSES = {
    RPCStatusCode.UNAUTHENTICATED: _REFUSED,
    RPCStatusCode.PERMISSION_DENIED: _REFUSED,
    RPCStatusCode.NOT_FOUND: "lacks the namespace in workers.namespace",
    RPCStatusCode.RESOURCE_EXHAUSTED: "is at one of its limits, and turns calls away",
    RPCStatusCode.UNIMPLEMENTED: "must be 1.31 or later, with activity.enableStandalone set",
}
# What the SDK raises when Temporal cannot be reached or says no.
OUTAGES = (RPCError, RuntimeError, TimeoutError)


async def connect(settings: WorkerSettings, identity: str | None = None) -> Client:
    """`identity` is a worker's name."""
    try:
        return await Client.connect(
            settings.address,
            namespace=settings.namespace,
            api_key=settings.api_key or None,
            tls=_tls(settings),
            identity=identity,
            runtime=None if identity else _quiet(),
        )
    except ValueError as error:
        raise BadInput(f"The workers settings cannot be used: {error}") from error


def outage(settings: WorkerSettings, error: BaseException) -> str:
    """One sentence. Without details, it stays the same for as long as the outage lasts."""
    cause = _CAUSES.get(error.status) if isinstance(error, RPCError) else None
    return f"Temporal at {settings.address} {cause or 'cannot be reached'}"


def explained(settings: WorkerSettings, error: BaseException) -> str:
    said = mask(str(error), (settings.api_key,) if settings.api_key else ())
    return f"{outage(settings, error)} ({said[:MAX_CAUSE_CHARS] or 'no answer'})."


@cache
def _quiet() -> Runtime:
    """A daemon tells of an outage in its log of events, and not in a line for each retry."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _tls(settings: WorkerSettings) -> TLSConfig | bool:
    """A key or a certificate turns TLS on, so that no key travels in the clear."""
    ca, cert, key = (_read(settings, name) for name in ("tls_ca", "tls_cert", "tls_key"))
    if bool(cert) != bool(key):
        raise BadInput("Set both workers.tls_cert and workers.tls_key, or neither.")
    if ca or cert:
        return TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=key)
    return settings.tls or bool(settings.api_key)


def _read(settings: WorkerSettings, name: str) -> bytes | None:
    if not (path := getattr(settings, name)):
        return None
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BadInput(f"workers.{name}: {path}: {error.strerror}.") from error
