"""The one owner of URL parsing: `parse_url` validates user input, and `split_url` splits any text."""

import re
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote

from ada_url import URL, check_url, join_url

from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.interface_names import format_name

MAX_URL_LENGTH = 8192

# `localhost:3000` and `user:password@host` look as if they had a scheme, and have none.
_SCHEME = re.compile(r"(?:https?|mailto|javascript|data|about|tel|view-source):|[a-z][a-z0-9+.-]*:[/\\]", re.I)
# None of these endings is a top-level domain, and a first segment with no dot or port is a directory.
_FILE_NAME = re.compile(r"(?:[^/?#]*|(?!localhost/|//)[^/.:]*/.*(?=\.[ctx])|\.\.?/.*)\.(csv|tsv|txt|xlsx?|html?)", re.I)
_TRIMMED_CHARACTERS = " \t\r\n\u00a0\u200b\u200e\u200f\ufeff"
_LOCAL_HOST_SUFFIXES = (".localhost", ".local", ".test")
_URL_PARTS = re.compile(r"([^/?#]*//[^/?#]*)?([^?#]*)\??([^#]*)#?(.*)", re.S)
_HOST_PARTS = re.compile(r"(?:\[(.*)\]|([^:]*))(?::([0-9]{1,5})$)?", re.S)


class UrlParts(NamedTuple):
    """The components of a URL as written: without delimiters or user info, and not decoded."""

    origin: str
    path: str
    query: str
    fragment: str

    @property
    def url(self) -> str:
        return f"{self.origin}{self.path}{self.query and '?'}{self.query}{self.fragment and '#'}{self.fragment}"

    @property
    def scheme(self) -> str:
        """The scheme in lower case without its colon, or "" for a relative URL."""
        match = re.match(r"([a-z][a-z\d+.-]*):", (self.origin or self.path).lower())
        return match[1] if match else ""

    @property
    def host(self) -> str:
        """The host name and port, such as `localhost:3000`."""
        return self.origin.partition("//")[2]

    @property
    def hostname(self) -> str:
        """The host name in lower case, without the port or the brackets of an IPv6 address."""
        match = _HOST_PARTS.match(self.host.lower())
        return (match and (match[1] or match[2])) or ""

    @property
    def port(self) -> int | None:
        match = _HOST_PARTS.match(self.host)
        return int(match[3]) if match and match[3] else None

    @property
    def segments(self) -> tuple[str, ...]:
        """The decoded segments of the path that are not empty."""
        return tuple(unquote(segment, errors="backslashreplace") for segment in self.path.split("/") if segment)

    @property
    def route(self) -> str:
        """The client-side route in the fragment, or "" for the root route and for an anchor in the page."""
        return self.fragment.lstrip("!").strip("/") if self.fragment.startswith(("/", "!")) else ""


@lru_cache
def split_url(url: str) -> UrlParts:
    """Return the components of `url` without normalizing them. It accepts any text, such as a redacted URL."""
    match = _URL_PARTS.match(url)
    assert match
    origin, path, query, fragment = match.groups("")
    if "@" in origin:
        origin = f"{origin.partition('//')[0]}//{origin.rpartition('@')[2]}"
    return UrlParts(origin, path, query, fragment)


def resolve_url(base_url: str, reference: str) -> str | None:
    """Return `reference` resolved against `base_url` as a browser does it, or None if the result is not a URL."""
    try:
        return join_url(base_url, reference)
    except ValueError:
        return None


def parse_url(text: str) -> str:
    """Return the normalized http or https URL for `text`, as an address bar reads it. User info is kept."""
    text = text.strip(_TRIMMED_CHARACTERS)
    if len(text) > MAX_URL_LENGTH:
        raise InvalidInputError(f"A URL is longer than the limit of {MAX_URL_LENGTH:,} characters.")
    if re.search(r"[\t\r\n]|^[^?#]*[,;|]https?://| https?://", text):
        raise InvalidInputError(f"{_quote_for_error(text)} looks like more than one URL. Give each by itself.")
    lacks_scheme = not _SCHEME.match(text)
    if lacks_scheme and (file := _FILE_NAME.fullmatch(text)):
        is_html = file[1].lower().startswith("htm")
        advice = "Serve it over HTTP." if is_html else f"Give a list of sites as {format_name('sites_file')}."
        raise InvalidInputError(f"{_quote_for_error(text)} looks like a file, and not a URL. {advice}")
    absolute_text = f"http://{text}" if lacks_scheme else text
    if not check_url(absolute_text) or (lacks_scheme and re.match(r"\.|/(?!/)|[^/:]*@|\d+(\.\d+)?$|https?/", text)):
        raise InvalidInputError(
            f"{_quote_for_error(text)} is not a URL. Give one such as https://example.org/ or localhost:3000."
        )
    url = URL(absolute_text)
    if url.protocol not in ("http:", "https:"):
        raise InvalidInputError(
            f"{_quote_for_error(text)} is not an http or https URL. To scan local files, serve them over HTTP."
        )
    if not re.fullmatch(r"\[.+\]|[\w-]+(\.[\w-]+)*\.?", url.hostname):
        raise InvalidInputError(f"{_quote_for_error(text)} is not a URL: its host is not a valid name.")
    if lacks_scheme and _should_use_https(url, text):
        url.protocol = "https:"
    return url.href


def split_userinfo(url: str) -> tuple[str, str | None, str | None]:
    """Return a parsed `url` without its user info, then its decoded user name and password."""
    parts = URL(url)
    username, password = unquote(parts.username), unquote(parts.password)
    if not (username or password):
        return url, None, None
    parts.username = parts.password = ""
    return parts.href, username, password


def get_storable_url(url: str) -> str:
    """Return a parsed `url` without its user name and password, and with each other credential redacted."""
    return redact_credentials(split_userinfo(url)[0])


def get_origin(url: str) -> str:
    return URL(url).origin


def _should_use_https(url: URL, text: str) -> bool:
    """Return whether a browser tries https for `url`: not for an IP address, a local name or an explicit port."""
    if url.port or re.match(r"[^/]*:80(/|$)", text):
        return url.port == "443"
    try:
        ip_address(url.hostname.strip("[]"))
    except ValueError:
        host = url.hostname.rstrip(".")
        return "." in host and not host.endswith(_LOCAL_HOST_SUFFIXES)
    return False


def _quote_for_error(text: str) -> str:
    """Return `text` quoted and truncated, without credentials. Any text before an `@` may be a password."""
    return repr(redact_credentials(re.sub(r"^([a-z]+://)?.*@", r"\1…@", text, flags=re.I | re.S))[:200])
