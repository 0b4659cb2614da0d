"""Truncates replies to a size that fits a model's context."""

from bisect import bisect_right
from collections.abc import Callable

from pydantic import BaseModel

REPLY_LIMIT = 24_000
"""Characters of JSON, which is about 8,000 tokens."""


def estimate_reply_size(reply: BaseModel) -> int:
    """Return an upper bound on the length of `reply` in a client that adds a space after each comma and colon."""
    text = reply.model_dump_json(by_alias=True)
    return len(text) + text.count(",") + text.count(":")


def truncate_reply[Reply: BaseModel](build: Callable[[int], Reply], count: int, limit: int = REPLY_LIMIT) -> Reply:
    """Return the reply with the most items, up to `count`, whose size is within `limit`.

    `build(n)` returns the whole reply for the first n items, including its note on what was omitted.
    """
    full_reply = build(count)
    if estimate_reply_size(full_reply) <= limit:
        return full_reply
    return build(bisect_right(range(1, count), limit, key=lambda items: estimate_reply_size(build(items))))


def truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
