"""The one definition of "the same page", for the crawl, comparisons and baselines, and the crawl's sort key."""

import hashlib
import re
from urllib.parse import unquote

from cwac_mcp.model.credential_patterns import REDACTED, redact_credentials
from cwac_mcp.model.urls import UrlParts, split_url

_TRACKING_PARAMETER = re.compile(
    r"(?:(?:utm|mtm|hsa)_\w+|pk_(?:campaign|cpn|kwd|keyword|source|medium|content|[cv]id)|mc_[ce]id"
    r"|[gdy]clid|[gw]braid|(?:fb|tt|tw)clid|msclkid|gclsrc|gad_\w+|igshid|srsltid"
    r"|_ga|_gl|_hsenc|_hsmi|__hs\w+|mkt_tok|li_fat_id|phpsessid|jsessionid|aspsessionid\w*|cfid|cftoken)(?:=|$)",
    re.I,
)
_SESSION_PATH_PARAMETER = re.compile(r";jsessionid=[^/]*", re.I)
_INDEX_FILE = re.compile(r"/(?:index\.(?:html?|php)|default\.aspx?)$", re.I)
_DOUBLE_ENCODED_BYTE = re.compile(r"%25([0-9a-f]{2})", re.I)
_DELIMITER_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/?#&"})


def compute_url_key(url: str, *, include_origin: bool = True) -> str:
    """Return a key that is equal for two URLs of one page. The key is only compared, never requested.

    It ignores user info, the host's case, a trailing slash, an index file name, percent-encoding (CWAC encodes a path
    twice), the order of query parameters, tracking, session and credential parameters, and a fragment that is no
    client-side route. A crawl passes `include_origin=False`, since a site may answer at both `www` and the bare host.
    """
    parts = split_url(redact_credentials(url))
    origin = parts.origin.lower() if include_origin else ""
    path = _INDEX_FILE.sub("/", _DOUBLE_ENCODED_BYTE.sub(r"%\1", _SESSION_PATH_PARAMETER.sub("", parts.path)))
    segments = [_normalize_encoding(segment) for segment in path.split("/") if segment]
    pairs = [pair.replace("+", " ") for pair in parts.query.split("&") if _is_content_parameter(pair)]
    key = f"{origin}/{'/'.join(segments)}"
    if pairs:
        key += f"?{'&'.join(sorted(map(_normalize_encoding, pairs)))}"
    return f"{key}#/{parts.route}" if parts.route else key


def strip_tracking_parameters(url: str) -> UrlParts:
    """Return the components of `url` without its tracking and session parameters."""
    parts = split_url(url)
    query = "&".join(pair for pair in parts.query.split("&") if pair and not _TRACKING_PARAMETER.match(pair))
    return parts._replace(path=_SESSION_PATH_PARAMETER.sub("", parts.path), query=query)


def _is_content_parameter(pair: str) -> bool:
    return bool(pair) and not _TRACKING_PARAMETER.match(pair) and pair.partition("=")[2] != REDACTED


def _normalize_encoding(component: str) -> str:
    return unquote(component, errors="backslashreplace").translate(_DELIMITER_ESCAPES)


def compute_site_url_key(url: str) -> str:
    """Return the key of `url` within one site, which may answer at both `www` and the bare host."""
    return compute_url_key(url, include_origin=False)


def compute_sort_hash(text: str) -> bytes:
    """Return the 8-byte BLAKE2b digest of `text`, used as a deterministic pseudo-random sort key."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
