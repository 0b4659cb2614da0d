"""Classifies a page's requests by URL: whose they are, and what they are for."""

import re
from enum import Enum, auto

from cwac_mcp.model.urls import UrlParts, split_url
from cwac_mcp.security.address_policy import parse_literal_address


def _compile_words(words: str) -> re.Pattern[str]:
    """Return a pattern that matches any of the space-separated `words` as a whole word of a host or path."""
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(words.split())})(?![a-z0-9])", re.IGNORECASE)


_OPTIONAL_WORDS = _compile_words(
    r"""\w*analytics ads? advert\w* adserver adservice adsbygoogle pagead pixel beacon collect telemetry
    track(?:er|ing)? metrics? insights rum vitals pageview logs? logger gtm gtag matomo piwik sentry cdn-cgi fonts?"""
)
_OPTIONAL_HOST_WORDS = _compile_words(
    """stats googletagmanager googlesyndication googleadservices doubleclick adnxs adsrvr amazon-adsystem criteo taboola
    outbrain facebook hotjar segment mixpanel amplitude clarity newrelic nr-data plausible posthog scorecardresearch
    cloudflareinsights chartbeat quantserve omtrdc demdex typekit"""
)
_LIBRARY_HOST = re.compile(
    r"(?:^|\.)(?:jsdelivr\.net|unpkg\.com|cdnjs\.cloudflare\.com|ajax\.googleapis\.com|code\.jquery\.com"
    r"|bootstrapcdn\.com|esm\.sh|cdn\.tailwindcss\.com)$"
)
_API_WORDS = _compile_words("api graphql")
_POLL_WORDS = _compile_words(
    r"(?:long)?poll(?:ing)? comet\w* subscribe listen watch wait stream sse socket sockjs signalr hmr heartbeat ping"
)
_SECOND_LEVEL_LABELS = frozenset({"ac", "co", "com", "edu", "go", "gov", "govt", "ne", "net", "nhs", "or", "org"})


class RequestRole(Enum):
    FIRST_PARTY = auto()
    """The site's own, or a library on a public CDN."""
    FIRST_PARTY_OPTIONAL = auto()
    """The site's own, with a URL that suggests analytics, an advert or a font."""
    THIRD_PARTY = auto()
    THIRD_PARTY_OPTIONAL = auto()


def classify_request(url: str, page_url: str) -> RequestRole:
    request, page = split_url(url), split_url(page_url)
    host = request.hostname
    is_first_party = _is_same_site(request, page) or bool(_LIBRARY_HOST.search(host))
    # The site's own name says nothing about a request, even if it is "stats" or "ads".
    labels = "" if host == page.hostname else host.removesuffix(_get_site_domain(page.hostname))
    if _OPTIONAL_WORDS.search(f"{labels} {request.path}") or _OPTIONAL_HOST_WORDS.search(labels):
        return RequestRole.FIRST_PARTY_OPTIONAL if is_first_party else RequestRole.THIRD_PARTY_OPTIONAL
    return RequestRole.FIRST_PARTY if is_first_party else RequestRole.THIRD_PARTY


def is_api_url(url: str) -> bool:
    return any(map(_API_WORDS.search, split_url(url)[:2]))


def is_poll_url(url: str) -> bool:
    return bool(_POLL_WORDS.search(split_url(url).path))


def _is_same_site(request: UrlParts, page: UrlParts) -> bool:
    """Compare the site domains. On an IP address or localhost, another port is another site, unless it is an API."""
    host, page_host = request.hostname, page.hostname
    if "." not in host or parse_literal_address(host):
        return host == page_host and (request.port == page.port or is_api_url(request.path))
    return _get_site_domain(host) == _get_site_domain(page_host)


def _get_site_domain(host: str) -> str:
    """Return the last two labels of `host`, or three under a suffix such as `co.uk`."""
    labels = host.split(".")
    has_long_suffix = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVEL_LABELS
    return ".".join(labels[-3 if has_long_suffix else -2 :])
