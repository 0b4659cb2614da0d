"""`SecretMatcher`, which finds known secret values in text from a page.

A page may escape a secret for a URL, HTML, JSON or CSS, in any combination, so the text and the secret are both
normalized before they are compared. Base64 encodings and truncated values also match.
"""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

MIN_DISTINCT_LENGTH = 8
"""A shorter secret may be an ordinary word. Unless it is a password, it matches only as a whole value."""
MIN_TRUNCATED_LENGTH = 4
"""The length from which a secret's prefix matches before an ellipsis."""
MIN_PREFIX_LENGTH = 24
"""The length from which a secret's prefix matches anywhere."""

_PERCENT = r"\\*%(?:25)*"
_ESCAPE = re.compile(
    rf"(?P<url>{_PERCENT}[c-f][0-9a-f](?:{_PERCENT}[89ab][0-9a-f]){{1,3}}|{_PERCENT}[0-7][0-9a-f])"
    r"|(?P<html>&(?:amp;)*(?:#\d{1,7}|#x[0-9a-f]{1,6}|amp|lt|gt|quot|apos|nbsp);)"
    r"|\\+(?:(?P<json>ud[89ab][0-9a-f]{2}\\+ud[c-f][0-9a-f]{2}|u[0-9a-f]{4})|(?P<css>3[0-9]) )?",
    re.IGNORECASE,
)
# An ellipsis or the end of the text, after the remainder of a truncated escape sequence.
_TRUNCATION = re.compile(
    r"((?:%[0-9a-f]{0,2}){1,4}|(?:&|(?<=&))[#\w;]{0,9}|(?<=%)\w|(?:u[0-9a-f]{0,4}|[\ud800-\udbff]){0,2})(\.\.\.|…|$)"
)
_FOLD_TABLE = str.maketrans({"+": " ", "\xa0": " ", "\n": " ", "\t": " ", "\r": " ", "İ": "i", "ς": "σ"})


class SecretMatcher:
    def __init__(self, secrets: Iterable[tuple[str, bool]]) -> None:
        """Index `secrets`, each a value and whether it is a password."""
        secrets = {(value.strip(), is_password) for value, is_password in secrets}
        distinct = {value for value, is_password in secrets if is_password or len(value) >= MIN_DISTINCT_LENGTH}
        encoded = {form for value in distinct if len(value) < 5000 for form in _iterate_base64_forms(value)}
        self._secrets_by_prefix: dict[str, set[str]] = {}
        for value in distinct | {form for form in encoded if len(form) >= 6}:
            for form in filter(None, (_normalize_text(value), _fold_text(value))):
                self._secrets_by_prefix.setdefault(form[:MIN_TRUNCATED_LENGTH], set()).add(form)
        self._prefix_lengths = set(map(len, self._secrets_by_prefix))
        short_values = filter(None, (_normalize_text(value) for value, _ in secrets if value not in distinct))
        short = "|".join(map(re.escape, short_values))
        pattern = rf'[=:] ?"({short})"|(?:^|>) *({short}) *(?=<|$)|[?&;#] ?[^ =&?;#<>"]{{1,60}}=({short})(?=[&#;" <]|$)'
        self._short_secret_pattern = re.compile(pattern) if short else None

    def __bool__(self) -> bool:
        return bool(self._secrets_by_prefix or self._short_secret_pattern)

    def find_spans(self, text: str) -> set[tuple[int, int]]:
        normalized, folded = _normalize_text(text), _fold_text(text)
        spans = self._find_substring_spans(normalized)
        if self._short_secret_pattern:
            spans |= {match.span(match.lastindex or 0) for match in self._short_secret_pattern.finditer(normalized)}
        if normalized != folded:
            indexes = _map_source_indexes(text) if spans else []
            spans = {(indexes[start], indexes[end]) for start, end in spans}
            # A secret's own characters may form an escape sequence with the adjacent text.
            spans |= self._find_substring_spans(folded)
        return spans

    def _find_substring_spans(self, text: str) -> set[tuple[int, int]]:
        """Search `text` for the secrets whose prefix occurs in it, since a storage state can have hundreds."""
        substrings = {text[i : i + length] for length in self._prefix_lengths for i in range(len(text) - length + 1)}
        prefixes = self._secrets_by_prefix.keys() & substrings
        candidates = (secret for prefix in prefixes for secret in self._secrets_by_prefix[prefix])
        return {span for secret in candidates for span in _find_secret_spans(secret, text)}


def _fold_text(text: str) -> str:
    """Return `text` in lower case with each `+` and whitespace character as a space. The length is unchanged."""
    return text.translate(_FOLD_TABLE).lower().replace("ς", "σ")


def _decode_escape(escape: re.Match[str]) -> str:
    if escape["url"]:
        decoded = unquote(re.sub(rf"{_PERCENT}(?=[0-9a-fA-F]{{2}})", "%", escape[0]))
    elif escape["html"]:
        decoded = html.unescape(re.sub(r"^&(?:amp;)+(?=.)", "&", escape[0].lower()))
    elif escape["json"]:
        decoded = json.loads('"' + re.sub(r"\\*u", r"\\u", escape["json"].lower()) + '"')
    else:
        decoded = chr(int(escape["css"], 16)) if escape["css"] else ""
    return decoded.replace("\\", "")


def _normalize_text(text: str) -> str:
    return _fold_text(_ESCAPE.sub(_decode_escape, text))


def _map_source_indexes(text: str) -> list[int]:
    """Return the index in `text` of each character of `_normalize_text(text)`, and of its end."""
    indexes: list[int] = []
    position = 0
    for escape in _ESCAPE.finditer(text):
        indexes += [*range(position, escape.start()), *[escape.start()] * len(_decode_escape(escape))]
        position = escape.end()
    return [*indexes, *range(position, len(text) + 1)]


def _iterate_base64_forms(secret: str) -> Iterator[str]:
    """Yield the Base64 of `secret`, alone and at each of the three alignments inside a longer value."""
    data = secret.encode(errors="replace")
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode().rstrip("=")
        for offset, skip in enumerate((0, 2, 3)):
            yield encode(b"\0" * offset + data).decode()[skip : (offset + len(data)) * 4 // 3]


def _find_secret_spans(secret: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(secret[:MIN_TRUNCATED_LENGTH])
    while start >= 0:
        length = len(secret) if text.startswith(secret, start) else MIN_TRUNCATED_LENGTH
        while length < len(secret) and text.startswith(secret[length], start + length):
            length += 1
        end = start + length
        truncation = _TRUNCATION.match(text, end) if length < len(secret) else None
        is_truncated = truncation is not None and (bool(truncation[2]) or length >= MIN_DISTINCT_LENGTH)
        # Many URLs share a prefix with a stored URL.
        is_prefix_match = (is_truncated or length >= MIN_PREFIX_LENGTH) and not secret.startswith("http")
        if is_match := length == len(secret) or is_prefix_match:
            yield start, truncation.end(1) if truncation else end
        start = text.find(secret[:MIN_TRUNCATED_LENGTH], end if is_match else start + 1)
