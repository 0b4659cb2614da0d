"""`Redactor`, which removes a site's secrets, and any recognisable credential, from data that came from a page."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from typing import Any
from urllib.parse import unquote

from cwac_mcp.model.credential_patterns import find_credential_spans, replace_spans
from cwac_mcp.model.finding import Rule
from cwac_mcp.model.page import CrawlHints, PageResult
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.secret_matcher import SecretMatcher
from cwac_mcp.security.storage_state import StorageState

MIN_ISSUED_LENGTH = 12
"""The length from which a credential in a link is also removed outside URLs."""
_TOKEN = re.compile(r"(?=.*\d)[\w.~+/=-]{16,}")
_VERBATIM_TYPES = (Rule, CrawlHints)
"""A rule has no text from the page, and crawl hints are never stored."""
_VERBATIM_FIELDS = frozenset({"audit", "dialog", "outcome", "retry_after", "rules"})
"""Fields that the code interprets. A password such as `audit` must not alter them."""


class Redactor:
    def __init__(self, logins: Iterable[Credentials | None] = (), issued_secrets: Iterable[str] = ()) -> None:
        """Remove the secrets of `logins`, and `issued_secrets`, which a site put in its own links."""
        self._issued_secrets = frozenset(issued_secrets)
        self._logins = [login for login in logins if login]
        self._fill_actions = [action for login in self._logins for action in login.before if action.value]
        self._matchers: dict[tuple[bool, ...], SecretMatcher] = {}

    def __bool__(self) -> bool:
        """Whether the value of any secret is known."""
        return bool(self._get_matcher())

    def redact_text(self, text: str) -> str:
        spans, matcher = find_credential_spans(text), self._get_matcher()
        return replace_spans(text, matcher.find_spans(text).union(spans) if matcher else spans)

    def redact_data(self, value: Any) -> Any:
        """Return a copy of `value` with every string redacted, in nested dataclasses, dicts, lists and tuples.

        Dict keys, enum members, `_VERBATIM_TYPES` and `_VERBATIM_FIELDS` are unchanged.
        """
        if isinstance(value, str):
            return self.redact_text(value) if value and not isinstance(value, Enum) else value
        if isinstance(value, dict):
            return {key: self.redact_data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self.redact_data, value))
        if names := _list_redacted_fields(value.__class__):
            return replace(value, **{name: self.redact_data(getattr(value, name)) for name in names})
        return value

    def extend_from_urls(self, urls: Iterable[str]) -> Redactor:
        """Return a redactor that also removes the credentials in `urls` wherever else a page repeats them."""
        values = {value for url in urls for value in _find_url_credentials(url) if len(value) >= MIN_ISSUED_LENGTH}
        return Redactor(self._logins, self._issued_secrets | values) if values else self

    def _get_matcher(self) -> SecretMatcher:
        """Return the matcher, rebuilt whenever a fill action turns out to type into a password field."""
        key = tuple([action.is_password for action in self._fill_actions])
        if key not in self._matchers:
            secrets = [secret for login in self._logins for secret in _iterate_secrets(login)]
            self._matchers[key] = SecretMatcher(secrets + [(value, False) for value in self._issued_secrets])
        return self._matchers[key]


@cache
def _list_redacted_fields(value_type: type) -> tuple[str, ...]:
    if not is_dataclass(value_type) or issubclass(value_type, _VERBATIM_TYPES):
        return ()
    return tuple(field.name for field in fields(value_type) if field.name not in _VERBATIM_FIELDS)


def _iterate_secrets(login: Credentials) -> Iterator[tuple[str, bool]]:
    """Yield each secret value of `login`, and whether it is a password."""
    for action in login.before:
        if action.value:
            yield action.value.get_secret_value(), action.is_password
    if login.username is not None:
        # With no password, the user name is a token.
        yield login.reveal_password() or login.username, True
    yield from ((value, False) for value in _find_url_credentials(login.url))
    for value in login.reveal_headers().values():
        yield value, False
        scheme, _, credentials = value.partition(" ")
        if scheme.lower() in ("basic", "bearer", "token", "apikey"):
            yield credentials, False
        if scheme.lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(credentials).decode().partition(":")[2], True
    state = login.storage_state or StorageState(cookies=())
    items = [item for stored in state.origins for item in (*stored.localStorage, *stored.sessionStorage)]
    origin = f"{split_url(login.url).origin}/"
    for secret in [cookie.value for cookie in (*login.cookies, *state.cookies)] + [item.value for item in items]:
        decoded = unquote(secret.get_secret_value())
        # Sites store their own URLs in cookies. Redacting those would remove the URL of every page.
        if decoded in origin or (decoded.startswith(origin) and "?" not in decoded):
            continue
        yield secret.get_secret_value(), False
        with suppress(ValueError, RecursionError):
            yield from ((token, False) for token in _iterate_tokens(json.loads(decoded)))
    for stored in state.origins:
        yield from ((token, False) for token in _iterate_tokens(list(stored.indexedDB)))


def _find_url_credentials(url: str) -> list[str]:
    return [unquote(url[start:end]) for start, end in find_credential_spans(url)]


def _iterate_tokens(data: object) -> Iterator[str]:
    """Yield the token-shaped strings in the JSON `data`. Its other strings may be ordinary words of the page."""
    if isinstance(data, str) and _TOKEN.fullmatch(data):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _iterate_tokens(item)


def redact_result(result: PageResult, redactor: Redactor) -> PageResult:
    """Return a redacted copy of `result`. A crawler must take the links to follow from the original."""
    page_redactor = redactor.extend_from_urls([result.url, result.final_url, *result.links])
    # URLs are redacted by `redactor` alone, so that a URL has one stored form whichever page links to it.
    urls = redactor.redact_data({"url": result.url, "final_url": result.final_url, "links": result.links})
    redacted: PageResult = page_redactor.redact_data(replace(result, links=[]))
    return replace(redacted, **urls)
