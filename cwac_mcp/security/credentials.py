"""The secrets of a site: `before` actions, cookies, storage state, headers and the credentials in its URL.

No error raised here quotes a value, or a header name that may be a misplaced value.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, PrivateAttr, SecretStr, ValidationError, model_validator

from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import InvalidInputError, format_validation_error
from cwac_mcp.model.input_files import parse_json_input, prefix_errors, read_input_file
from cwac_mcp.model.plan import FrozenModel, SecretKind
from cwac_mcp.model.urls import split_url, split_userinfo
from cwac_mcp.security.secret import Secret
from cwac_mcp.security.storage_state import Cookie, StorageState, convert_to_cookie_list

MAX_ACTIONS = 20
MAX_COOKIES = 1000
MAX_STATE_BYTES = 20_000_000
MAX_HEADERS = 50
MAX_HEADER_LENGTH = 16_384
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,200}")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_TRANSPORT_HEADER = re.compile(
    r"host|connection|keep-alive|content-length|transfer-encoding|te|trailer|upgrade|expect|accept-encoding"
    r"|set-cookie|cookie2|sec-.*"
)


class Action(FrozenModel):
    """One thing to do in the page before it is audited."""

    action: Literal["click", "fill", "waitFor"]
    selector: str = Field(min_length=1, max_length=2000, description="A CSS or Playwright selector")
    value: Secret | None = Field(None, description="For fill: a secret, typed literally. Empty clears the field")
    state: Literal["visible", "attached", "hidden", "detached"] = Field("visible", description="For waitFor")
    origin: str | None = Field(
        None, description="For fill: the origin where it may be typed, if that is not the site's own (single sign-on)"
    )
    _password_fields: set[str] = PrivateAttr(default_factory=set)

    @model_validator(mode="after")
    def _validate_value(self) -> Self:
        if self.action == "fill" and self.value is None:
            raise InvalidInputError("a fill step needs a value. An empty string clears the field")
        if self.action != "fill" and self.value is not None:
            raise InvalidInputError(f"a {self.action} step takes no value. Use a fill step to type one")
        return self

    def mark_as_password(self) -> None:
        """Record that `value` is typed into a password field, so that `Redactor` removes it at any length."""
        self._password_fields.add(self.selector)

    @property
    def is_password(self) -> bool:
        return bool(self._password_fields)


def _validate_headers(headers: object) -> object:
    """Return `headers` with each value stripped. Raises InvalidInputError for a name or value that cannot be sent."""
    if headers is None:
        return None
    if not isinstance(headers, dict):
        raise InvalidInputError('give an object of name to value, such as {"X-Preview-Token": "..."}')
    if len(headers) > MAX_HEADERS:
        raise InvalidInputError(f"there are {len(headers)} headers, and the limit is {MAX_HEADERS}")
    seen_names: set[str] = set()
    for position, (name, value) in enumerate(headers.items(), start=1):
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise InvalidInputError(
                f"the name of header {position} is invalid. A name has no colon, space or non-ASCII letter"
            )
        if reason := _get_refusal_reason(name.lower()):
            raise InvalidInputError(f"the header {name} cannot be set: {reason}")
        if name.lower() in seen_names:
            raise InvalidInputError(f"the header {name} is given twice")
        seen_names.add(name.lower())
        if isinstance(value, str) and not (len(value) <= MAX_HEADER_LENGTH and _HEADER_VALUE.fullmatch(value.strip())):
            raise InvalidInputError(
                f"the value of {name} must be one line of at most {MAX_HEADER_LENGTH:,} ASCII characters"
            )
    return {name: value.strip() if isinstance(value, str) else value for name, value in headers.items()}


def _get_refusal_reason(name: str) -> str | None:
    """Return why the header with the lower-case `name` is refused, or None."""
    if name == "cookie":
        return "give its value as cookies"
    if name == "user-agent":
        return "the scanner always identifies itself"
    if name.startswith("proxy-"):
        return "put a proxy's credentials in HTTPS_PROXY"
    return "the browser controls it" if _TRANSPORT_HEADER.fullmatch(name) else None


BeforeParameter = Annotated[
    list[Action] | None,
    Field(max_length=MAX_ACTIONS, description="Steps to run in order after the page loads, such as a login"),
]
CookiesParameter = Annotated[
    list[Cookie] | None,
    Field(max_length=MAX_COOKIES, description="Cookies to set before the page loads. Their values are secrets"),
    BeforeValidator(convert_to_cookie_list),
]
StorageStateParameter = Annotated[
    StorageState | str | None,
    Field(description="A Playwright storage state (cookies, local and session storage), or its JSON file's path"),
]
HeadersParameter = Annotated[
    dict[str, Secret] | None,
    Field(description="Request headers, name to value. The values are secrets, and go only to the site's own origin"),
    BeforeValidator(_validate_headers),
]


class CredentialParameters(FrozenModel):
    """The request parameters that hold secrets. The command line reads them from a file, not from its arguments."""

    before: BeforeParameter = None
    cookies: CookiesParameter = None
    storage_state: StorageStateParameter = None
    headers: HeadersParameter = None


class Credentials(FrozenModel):
    url: str
    """The URL of the only site that receives these secrets, without user info."""
    before: tuple[Action, ...] = Field((), max_length=MAX_ACTIONS)
    cookies: tuple[Cookie, ...] = ()
    storage_state: StorageState | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    username: str | None = Field(None, repr=False)
    password: Secret | None = None

    @property
    def needs(self) -> tuple[SecretKind, ...]:
        """The kinds of secret that are set."""
        values: dict[SecretKind, object] = {
            "before": self.before,
            "cookies": self.cookies,
            "storage_state": self.storage_state,
            "headers": self.headers,
            "url_password": self.username is not None,
            "url_credential": redact_credentials(self.url) != self.url,
        }
        return tuple(kind for kind, value in values.items() if value)

    @property
    def has_browser_state(self) -> bool:
        """Whether the login is kept in cookies or storage. Headers and an HTTP password are sent with each request."""
        return not {"headers", "url_password"}.issuperset(self.needs)

    def reveal_password(self) -> str:
        return self.password.get_secret_value() if self.password else ""

    def reveal_headers(self) -> dict[str, str]:
        """Return `headers` with plain values, by lower-case name."""
        return {name.lower(): value.get_secret_value() for name, value in self.headers.items()}


def build_credentials(
    url: str,
    before: Sequence[Action] | None = None,
    cookies: Sequence[Cookie] | None = None,
    storage_state: StorageState | str | None = None,
    headers: Mapping[str, SecretStr] | None = None,
    *,
    shared: bool = False,
) -> tuple[str, Credentials | None]:
    """Return `url` without user info, and its `Credentials`, or None if it has no secret.

    If `shared`, the parameters were given once for several origins, so only the entries for the host of `url` are kept.
    """
    url, username, password = split_userinfo(url)
    parts = split_url(url)
    state = read_storage_state(storage_state) if isinstance(storage_state, str) else storage_state
    if shared:
        _validate_shared_credentials(before or (), [*(cookies or ()), *(state.cookies if state else ())], headers)
        cookies = [cookie for cookie in cookies or () if cookie.matches_host(parts.hostname)]
        state = state if state and state.has_entries_for(parts.hostname) else None
    credentials = Credentials(
        url=url,
        before=tuple(action.model_copy(update={"origin": action.origin or parts.origin}) for action in before or ()),
        cookies=tuple(cookies or ()),
        storage_state=state,
        headers=dict(headers or {}),
        username=username,
        password=None if password is None else SecretStr(password),
    )
    return url, credentials if credentials.needs else None


def read_storage_state(path_or_json: str) -> StorageState:
    """Parse `path_or_json`, a file path or JSON text. No error quotes it, because it may be a misplaced token."""
    with prefix_errors("storage_state"):
        if path_or_json.lstrip().startswith("{"):
            return _parse_model(StorageState, path_or_json)
        advice = f"A relative path starts at {Path.cwd()}"
        return _parse_model(StorageState, read_input_file(Path(path_or_json).expanduser(), MAX_STATE_BYTES, advice))


def read_login_file(path: Path) -> CredentialParameters:
    """Parse the JSON file or pipe at `path`, or standard input if `path` is `-`."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.expanduser().read_bytes()
    with prefix_errors("The login file"):
        return _parse_model(CredentialParameters, content)


def _parse_model[Model: BaseModel](model: type[Model], content: str | bytes) -> Model:
    try:
        return model.model_validate(parse_json_input(content))
    except ValidationError as error:
        raise InvalidInputError(f"It cannot be used. {format_validation_error(error)}") from None


def _validate_shared_credentials(
    before: Sequence[Action], cookies: Sequence[Cookie], headers: Mapping[str, object] | None
) -> None:
    advice = "Put it in that site's own object in urls, as {url, before, cookies, headers}"
    if headers:
        raise InvalidInputError(f"A top-level header would go to every site of this scan. {advice}")
    if any(action.action == "fill" for action in before):
        raise InvalidInputError(f"A top-level fill step would type its value into every site of this scan. {advice}")
    if any(not cookie.domain and not cookie.url for cookie in cookies):
        raise InvalidInputError(f"A top-level cookie with no domain or url would go to every site. {advice}")
