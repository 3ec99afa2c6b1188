"""Which part of a request a server refuses, when it is a part that orq can do without."""

import re
from typing import Any

from events.values import Part
from orchestrator.models.outcome import Failure

WORDINGS: dict[Part, str] = {
    "images": r"image input|(not support|unsupported|n't support).{0,40}(image|vision|multimodal)"
    r"|(image|vision|multimodal).{0,60}(not supported|only supported|not enabled)"
    r"|not a multimodal|unknown variant .image",
    "image": r"media_processing_failed|image",
    "unsigned_call": r"missing a .?thought_signature",
    "no_reasoning": r"(reasoning_content|thinking).{0,80}(is missing|must be passed back)"
    r"|missing .?reasoning_content",
    "long_cache": r"\bttl\b",
    "top_cache": r"(?<![.\w])cache_control: extra",
    "cache": r"cache_control|prompt_cache|prompt caching",
    "deferred_tools": r"defer_loading|tool_reference",
    "stream_options": r"stream_options|include_usage",
    "include": r"encrypted.content|['\"`]include['\"`]| include$",
    "tool_choice": r"tool.choice",
    "max_tokens_name": r"(unsupported|unknown|unrecognized|not support).{0,40}max_(\w+_)?tokens"
    r"|max_(\w+_)?tokens.{0,20}(not supported|not permitted|unsupported)",
    "max_tokens": r"max_?(completion_|output_?|new_)?tokens|output tokens|maximum tokens",
    "effort": r"effort|output_config",
    "reasoning": r"(messages|input)[.\[]\d+|['\"]messages['\"], ?\d+"
    r"|reasoning_(content|details)|role:assistant",
    "thinking": r"thinking|reasoning",
}
PATTERNS = {part: re.compile(wording, re.IGNORECASE) for part, wording in WORDINGS.items()}
BAD_FILE = re.compile(r"unsupported image|image (format|type)|invalid.image", re.IGNORECASE)
NUMBER = re.compile(r"(?<![\w.-])\d{4,7}(?![\w-])")
PLACE = re.compile(r"messages\.(\d+)\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?")


def refusal_of(status: int, clues: str, error: dict[str, Any], message: str) -> Failure | None:
    parts = [part for part, pattern in PATTERNS.items() if pattern.search(clues)]
    if status in (404, 500):  # OpenRouter's and llama.cpp's answers to an image
        parts = ["images"] if "images" in parts else []
    elif status not in (400, 422):
        return None
    if "images" in parts and BAD_FILE.search(clues):
        parts.remove("images")
    if not parts or "/v1/responses" in clues:
        return None
    limit = min(map(int, NUMBER.findall(clues)), default=0)
    if limit and "(exclusive)" in clues:
        limit -= 1
    found = PLACE.findall(f"{error.get('paths')} {error.get('details')} {clues}")
    places = tuple(tuple(int(step) for step in place if step) for place in found)
    return Failure("unsupported", message, parts=tuple(parts), limit=limit, places=places)
