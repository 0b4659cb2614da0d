"""Recognises undeclared credentials in URLs and markup, by their names and shapes.

Pages whose URLs differ only in a credential count as one page. So a name that sites also use for content, such as
`key`, `code` or `sessionId`, counts only when its value looks random.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

REDACTED = "[redacted]"

_CREDENTIAL_NAME = re.compile(
    r".*(?:(?:access|auth|id|refresh|api|session|security|private|login|reset|bearer|csrf|xsrf|oauth|preview)token"
    r"|(?:api|access|secret|auth|private|subscription|license|licence)key(?:id)?"
    r"|pass(?:word|wd|code|phrase)|clientsecret|csrf|xsrf|.bypass)"
    r"|pwd|jwt|cftoken|x\w+signature|phpsessid|jsessionid|aspsessionid\w*"
)
_LIKELY_CREDENTIAL_NAME = re.compile(r".*(?:token|secret|nonce)|hmac|otp")
_OPAQUE_CREDENTIAL_NAME = re.compile(
    r".*(?:sess(?:ion)?(?:id\w*|key(?:id)?)|resourcekey|credential|signature|(?:oauth|code)verifier"
    r"|(?:reset|activation|verification|confirmation|invite|login|auth|authorization|access|oob)(?:code|key))"
    r"|sig|auth|authorization|bypass|pass|pw"
)
"""A credential unless its value is readable. `sessionId=43` is a parliament's session, and `auth=1207` an author."""
_AMBIGUOUS_NAME = re.compile(r"key|code|sid|session|ticket|saml(?:request|response|art)")
_READABLE_VALUE = re.compile(
    r".{1,7}|(?:(?:\d{1,9}|\d{0,4}(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,6}+)(?:[A-Z][a-z]{2,15}+)*+\d{0,4})(?:[-_.+]|%20|$))++"
)
"""A short value, or words and numbers with separators."""
_TOKEN_ADDRESS = re.compile(r"0x[\da-fA-F]{40}")
"""The public address of a blockchain token."""
_PAGINATION_NAME = re.compile(r".*(?:page|paging|next|prev|previous|continuation|skip|cursor)token")
_RANDOM_RUN = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}|(?:[a-z\d]{4,}-){4}[a-z\d]{12}", re.I)
_MIXED_CASE_AND_DIGITS = re.compile(r"(?=.*[a-z][A-Z])(?=.*[A-Z]{2})(?=.*\d[A-Za-z])[\w-]+")
"""Base64url, whose `-` and `_` can break every `_RANDOM_RUN`."""
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.I)

_KEYWORD = re.compile(
    r"token|key|pass|pw|secret|credential|sess|[cx]srf|sig|nonce|hmac|otp|auth|code=|code%|code\\|sid|ticket|saml|jwt"
    r"|eyj|@|\(s\(|reset|confirm|verif|activat|invit|magic|unsubscribe|bearer"
)
_PARAMETER = re.compile(
    r"(?:[?&;#]|%(?:25)*(?:3F|26|23)|\\u0026)(?P<name>(?:[\w.\[\]-]|%5[BD]){1,60})"
    r"""(?=\\?(?:=|(?P<nested>%(?:25)*3D))(?P<value>(?:(?(nested)(?!%(?:25)*26))(?:[^\s?&#"'<>;\[\]\\]|\\[^\s"&#]))"""
    r"{1,8192}(?<![.,:)])))",
    re.I,
)
_QUOTE = r"""(?:\\*["']|&quot;)"""
_PROPERTY = re.compile(
    rf"(?<![\w-])(?P<name>[\w-]{{1,60}})(?:{_QUOTE}?: ?|=){_QUOTE}(?P<value>[\w+/=\\.:~-]+(?<![.\\]))"
)
_FIELD_TAG = re.compile(r"<(?:input|meta)\s[^<>]*")
_FIELD_NAME = re.compile(r'\s(?:name|id)="([^"]*)')
_FIELD_VALUE = re.compile(r'\s(?:value|content)="([^"\[]+)')
_PATH_TOKEN = re.compile(
    r"/(?:[\w-]{0,20}[-_])?(?:reset|confirm(?:ation)?|verify|activate|invit(?:e|ation)s?|magic|unsubscribe|tokens?)"
    r"(?:[-_]\w{1,20})?/(?:[\w-]{1,12}/){0,2}(?P<value>[\w-]{20,}+)(?!\.\w)",
    re.I,
)
_SELF_EVIDENT_CREDENTIAL = re.compile(
    r"(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)|\bBearer ((?=[\w.~+/-]{0,60}\d)[\w.~+/-]{16,}=*)"
    r"|://(?:[^\s/:@\"'<>]{0,200}:([^\s/?#@\"'<>\[]+)|([\w-]{20,200}))@|/\(S\((\w+)\)\)/"
)
"""A JSON Web Token, a bearer token, the password or token in user info, and ASP.NET's session id in a path."""


def redact_credentials(text: str) -> str:
    """Return `text` with `REDACTED` in place of each credential that its name or shape reveals."""
    return replace_spans(text, find_credential_spans(text))


@lru_cache(maxsize=4096)
def find_credential_spans(text: str) -> tuple[tuple[int, int], ...]:
    """Return the start and end index of each credential in `text`. The spans may overlap."""
    return tuple(_iterate_credential_spans(text)) if _KEYWORD.search(text.lower()) else ()


def replace_spans(text: str, spans: set[tuple[int, int]] | tuple[tuple[int, int], ...]) -> str:
    """Return `text` with `REDACTED` in place of each of `spans`, merging those that overlap."""
    if not spans:
        return text
    pieces, copied_length = [], 0
    for start, end in sorted(spans):
        if start >= copied_length:
            pieces += [text[copied_length:start], REDACTED]
        copied_length = max(copied_length, end)
    return "".join([*pieces, text[copied_length:]])


def _iterate_credential_spans(text: str) -> Iterator[tuple[int, int]]:
    for match in _PARAMETER.finditer(text):
        if _is_credential_parameter(_normalize_name(match["name"]), match["value"]):
            yield match.span("value")
    for match in _PROPERTY.finditer(text):
        if _is_credential_field(match["name"], match["value"]):
            yield match.span("value")
    for tag in _FIELD_TAG.finditer(text):
        value = _FIELD_VALUE.search(text, *tag.span())
        names = _FIELD_NAME.findall(tag[0])
        # Frameworks copy what a user types into the `value` attribute.
        if value and (' type="password"' in tag[0] or any(_is_credential_field(name, value[1]) for name in names)):
            yield value.span(1)
    for match in _PATH_TOKEN.finditer(text):
        if _looks_random(match["value"]) and not _TOKEN_ADDRESS.fullmatch(match["value"]):
            yield match.span("value")
    for match in _SELF_EVIDENT_CREDENTIAL.finditer(text):
        yield match.span(match.lastindex or 0)


def _normalize_name(name: str) -> str:
    return re.sub(r"%5[bd]|[^a-z\d]", "", name.lower())


def _looks_random(value: str) -> bool:
    is_random = _RANDOM_RUN.search(value[:100]) or _MIXED_CASE_AND_DIGITS.fullmatch(value[:100])
    return bool(is_random) and not _READABLE_VALUE.fullmatch(value)


def _is_credential_parameter(name: str, value: str) -> bool:
    if _CREDENTIAL_NAME.fullmatch(name):
        return value.lower() not in ("0", "1", "true", "false", "yes", "no")
    if _LIKELY_CREDENTIAL_NAME.fullmatch(name):
        is_word = len(value) < 6 or (len(value) < 16 and not re.search(r"\d", value))
        return not (is_word or _PAGINATION_NAME.fullmatch(name) or _TOKEN_ADDRESS.fullmatch(value))
    if _OPAQUE_CREDENTIAL_NAME.fullmatch(name):
        return not _READABLE_VALUE.fullmatch(value)
    if not _AMBIGUOUS_NAME.fullmatch(name) or (name == "key" and _UUID.fullmatch(value)):
        return False
    return len(value) >= 16 and _looks_random(value)


def _is_credential_field(name: str, value: str) -> bool:
    """Whether an attribute, JSON property or form field holds a credential. These names often label plain words."""
    name = _normalize_name(name)
    if len(value) < 10 or " " in value or not re.search(r"\d|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]", value[:100]):
        return False
    if _OPAQUE_CREDENTIAL_NAME.fullmatch(name):
        return not _READABLE_VALUE.fullmatch(value)
    return bool(_CREDENTIAL_NAME.fullmatch(name) or _LIKELY_CREDENTIAL_NAME.fullmatch(name))
