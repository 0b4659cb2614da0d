"""A response to a request for robots.txt or a sitemap, from the HTTP client or the browser."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

MAX_REDIRECTS = 5
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Download:
    status: int
    body: bytes = field(default=b"", repr=False)
    is_truncated: bool = False
    """Whether the body was longer than the limit."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Of the last response, with names in lower case."""

    @classmethod
    def decode(cls, status: int, headers: Mapping[str, str], body: bytes, limit: int) -> Download:
        """Return a download of at most `limit` bytes of `body`, decompressed. Raises zlib.error for corrupt gzip."""
        is_cut = len(body) > limit
        for _ in ("content encoding", ".gz file"):
            if body.startswith(_GZIP_MAGIC):
                body = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
                is_cut |= len(body) > limit
        return cls(status, body[:limit], is_cut, headers)
