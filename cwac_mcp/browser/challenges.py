"""Recognises a bot filter's challenge from its response headers. The scanner never tries to pass one."""

from collections.abc import Mapping

from cwac_mcp.model.reasons import FailureCode, FailureReason

_CHALLENGE_HEADERS = {
    "cf-mitigated": ("challenge",),
    "x-amzn-waf-action": ("challenge", "captcha"),
    "x-vercel-mitigated": ("challenge", "deny"),
    "sg-captcha": ("challenge",),
}
_DENIAL_HEADERS = ("x-dd-b", "x-datadome-cid", "x-kpsdk-ct", "x-sucuri-block")
"""These signal a challenge only on a response whose status is in `_DENIAL_STATUSES`."""
_DENIAL_STATUSES = (401, 403, 429)


def detect_challenge(status: int, headers: Mapping[str, str]) -> FailureReason | None:
    """Return a `bot_challenge` reason if `status` and `headers`, whose names are in lower case, signal a challenge."""
    names = [name for name, values in _CHALLENGE_HEADERS.items() if headers.get(name, "").strip().lower() in values]
    if status in _DENIAL_STATUSES:
        names += [name for name in _DENIAL_HEADERS if name in headers]
    if not names:
        return None
    return FailureReason(FailureCode.BOT_CHALLENGE, f"a bot filter's challenge (HTTP {status}, header {names[0]})")
