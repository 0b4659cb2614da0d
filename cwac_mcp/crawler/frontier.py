"""The queued URLs of a crawl, ordered so that any prefix is a varied sample, and the detection of crawler traps."""

import heapq
import re
from collections import Counter
from dataclasses import dataclass, field

from cwac_mcp.model.page_key import compute_sort_hash
from cwac_mcp.model.urls import UrlParts, split_url

MAX_URL_LENGTH = 2000
MAX_DEPTH = 20
MAX_REPEATS = 3
MAX_DEEPER_RUN = 8
MAX_QUERY_RUN = 100
MAX_NUMBER_RUN = 1000
MAX_FACETED_VARIANTS = 100
MIN_FACET_PARAMETERS = 3


def mask_digits(text: str) -> str:
    """Return `text` with each number replaced by 0, so that `/2019/page/3` equals `/2020/page/4`."""
    return re.sub(r"\d+", "0", text)


def compute_run_length(link: UrlParts, parent: UrlParts, parent_run_length: int) -> int:
    """Return how many consecutive links, up to `link`, only extend or renumber the URL of their parent."""
    return parent_run_length + 1 if _classify_run(link, parent) else 0


def detect_trap(link: UrlParts, parent: UrlParts, run_length: int, faceted_counts: Counter[str]) -> str | None:
    """Return a description of the trap that `link` is in, or None. `faceted_counts` has the queued URLs by path."""
    segments = [*link.segments, *filter(None, link.route.split("/"))]
    kind = _classify_run(link, parent)
    if len(link.url) > MAX_URL_LENGTH:
        return f"its URLs grow past {MAX_URL_LENGTH:,} characters"
    if len(segments) > MAX_DEPTH or (kind == "deeper" and min(run_length, len(segments)) > MAX_DEEPER_RUN):
        return "each page links one level deeper"
    if any(count > MAX_REPEATS and not segment.isdigit() for segment, count in Counter(segments).items()):
        return "its path repeats itself"
    if (kind == "query" and run_length > MAX_QUERY_RUN) or run_length > MAX_NUMBER_RUN:
        return "each page links to the next of an endless series"
    if is_faceted(link) and faceted_counts[link.path] >= MAX_FACETED_VARIANTS:
        return "its parameters combine without end"
    return None


def is_faceted(link: UrlParts) -> bool:
    return link.query.count("&") + 1 >= MIN_FACET_PARAMETERS


def _classify_run(link: UrlParts, parent: UrlParts) -> str | None:
    if link.url.startswith(parent.url.rstrip("/") + "/"):
        return "deeper"
    if link.path == parent.path and link.query and parent.query:
        return "query"
    return "number" if mask_digits(link.url) == mask_digits(parent.url) else None


@dataclass(slots=True)
class _Node:
    children: dict[str, _Node] = field(default_factory=dict)
    pending: list[tuple[int, bytes, str]] = field(default_factory=list)
    """A heap of the children that have a queued URL, by ascending `pop_count`."""
    pop_count: int = 0
    url: str | None = None


class Frontier:
    """A tree of URLs by path. Each `pop` descends through the children with the fewest earlier pops.

    Ties are broken by a hash of the name, so the order does not depend on the order of insertion.
    """

    def __init__(self) -> None:
        self._root = _Node()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, url: str) -> None:
        """Queue `url`, which must not have been added before."""
        node = self._root
        for name in _build_node_path(url):
            child = node.children.get(name) or node.children.setdefault(name, _Node())
            if not child.pending:
                heapq.heappush(node.pending, (child.pop_count, compute_sort_hash(name), name))
            node = child
        node.url = url
        self._count += 1

    def pop(self) -> str:
        self._count -= 1
        return _pop_url(self._root)


def _pop_url(node: _Node) -> str:
    node.pop_count += 1
    if node.url:
        return node.url
    _, sort_hash, name = heapq.heappop(node.pending)
    child = node.children[name]
    url = _pop_url(child)
    if child.pending:
        heapq.heappush(node.pending, (child.pop_count, sort_hash, name))
    elif child.url:
        del node.children[name]
    return url


def _build_node_path(url: str) -> list[str]:
    """Return the node names for `url`: its directories, "/", its page name with digits masked, and its full path."""
    parts = split_url(url)
    *directories, page = mask_digits(f"{parts.path}/{parts.route}" if parts.route else parts.path).split("/")
    return [*filter(None, directories), "/", page, parts._replace(origin="").url]
