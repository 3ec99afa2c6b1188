"""Whether a server's error will pass, and what cures it if not. Servers word errors differently."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from orchestrator.models.catalog import count
from orchestrator.models.outcome import Failure
from orchestrator.models.refusals import refusal_of
from orchestrator.models.server import Server

MAX_MESSAGE_CHARS = 600
MAX_WAIT_SECONDS = 7 * 86_400
RATE_LIMITED = 429
RATE_LIMIT_SECONDS = 1  # when the server does not say how long
# An error inside a stream has no status of its own.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": RATE_LIMITED,
    "overloaded_error": 529,
    "rate_limit_exceeded": RATE_LIMITED,
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
}
# No wait fills an empty account.
SPENT = re.compile(
    r"spend_limit_reached|insufficient[_ ](quota|balance|credits?|funds)|exceeded_current_quota"
    r"|credit balance|budget_exceeded|budget has been exceeded|billing_(hard_limit|not_active)"
    r"|no resource package|all available credits",
    re.IGNORECASE,
)
TOO_LONG = re.compile(
    r"(prompt|input|request) (is )?too (long|large)|exceed_context_size|context_length_exceeded"
    r"|maximum (context|model|prompt) length|too many (input )?tokens"
    r"|(exceed|longer than|greater than|overflow).{0,60}context[ _](size|length|window|limit)"
    r"|context (size|length|window).{0,30}(exceed|overflow|of only)"
    r"|exceeds the maximum number of tokens|prompt_too_long|exceeded model token limit"
    r"|input tokens exceed|ContextWindowExceeded",
    re.IGNORECASE,
)
# Limits that are not in tokens: compaction cures them too, but their numbers are not the window.
TOO_MUCH = re.compile(r"too much media|too many images|request_json_values_limit", re.IGNORECASE)
# One request above a whole minute's allowance: no wait lets it through.
ABOVE_ALLOWANCE = re.compile(r"Request too large.*tokens per min.*?Limit (\d{3,9})")
WINDOW = re.compile(
    r"> ?(\d{3,9})"
    r"|(?:context (?:size|length|window)|model length)(?: is| of| of only)? \(?(\d{3,9})"
    r"|(?:token limit:?|configured limit of|tokens allowed) \(?(\d{3,9})"
)
SIGNATURE = re.compile(
    r"thinking.*(signature|different conversation|cannot be modified)|signature.*thinking"
    r"|final block.*thinking|invalid_encrypted_content|encrypted content.*(verified|decrypted)"
    r"|(invalid|corrupted) thought.signature|thought.signature is not valid"
    r"|item .*(not found|without its required)",
    re.IGNORECASE,
)


def error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def status_in(body: Any) -> int:
    error = error_in(body)
    named = STATUS_OF_TYPE.get(str(error.get("type"))) or STATUS_OF_TYPE.get(str(error.get("code")))
    code = str(error.get("code"))
    return named or (int(code) if re.fullmatch(r"[45]\d\d", code) else 500)


def failure_of(status: int, body: Any, headers: Mapping[str, str], server: Server) -> Failure:
    error = error_in(body)
    said = " ".join(str(error.get("message") or error.get("detail") or "").split())
    if isinstance(metadata := error.get("metadata"), dict):  # OpenRouter quotes its provider here
        said = " ".join((said, *str(metadata.get("raw") or "").split())).strip()
    said = said[:MAX_MESSAGE_CHARS]
    details = error.get("details")
    code = error.get("error_code") or (isinstance(details, dict) and details.get("error_code"))
    clues = f"{code} {error.get('code')} {error.get('type')} {said} {error.get('param')}"
    id = headers.get("request-id") or headers.get("x-request-id")
    request = f" (its id for this call: {id[:64]})" if id else ""
    message = f"The model's server answered {status}{request}: {said.rstrip('.') or 'no reason'}."
    if 300 <= status < 400:
        target = headers.get("location", "another address")[:MAX_MESSAGE_CHARS]
        return Failure("final", f"The model's server redirects to {target}. Set that address.")
    if allowance := ABOVE_ALLOWANCE.search(said):
        return Failure("overflow", message, window=int(allowance[1]))
    if status == 413 or (status == 400 and TOO_MUCH.search(clues)):
        return Failure("overflow", message, parts=("size",))
    if SPENT.search(clues):
        return Failure("final", message)
    if status != RATE_LIMITED and TOO_LONG.search(clues):
        stated = WINDOW.search(said)
        window = count(error, "n_ctx") or (int(stated[stated.lastindex or 0]) if stated else 0)
        return Failure("overflow", message, window=window)
    if status == 401 and "x-api-key" in said.lower() and _may_want_key_header(server):
        return Failure("unsupported", message, parts=("bearer",))
    refusal = refusal_of(status, clues, error, message)
    if refusal and ("unsigned_call" in refusal.parts or not SIGNATURE.search(clues)):
        return refusal
    if status in (400, 404) and SIGNATURE.search(clues):
        return Failure("signature", message)
    passes = status in (408, 409, RATE_LIMITED) or status >= 500
    passes = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passes)
    if passes and "not supported" not in said:
        unstated = RATE_LIMIT_SECONDS if status == RATE_LIMITED else 0
        return Failure("passing", message, _wait_seconds(headers) or unstated)
    return Failure("final", message + _advice(status, said, server))


def _may_want_key_header(server: Server) -> bool:
    return server.api == "anthropic" and bool(server.key) and server.bearer and not server.official


def _advice(status: int, said: str, server: Server) -> str:
    if status == 401:
        return f" Check {server.key_variable}." if server.key_variable else " It was sent no key."
    if "/v1/responses" in said and server.api == "chat":
        return " Set model.api to responses."
    if status == 404:
        return " Check the model's name, its address and its protocol."
    return ""


def _wait_seconds(headers: Mapping[str, str]) -> float:
    seconds, after = 0.0, headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        seconds = parsedate_to_datetime(after).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(after)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return min(seconds, MAX_WAIT_SECONDS) if seconds > 0 else 0.0
