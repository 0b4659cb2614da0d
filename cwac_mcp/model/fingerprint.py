"""The identity of a finding's element across page loads, and the masking of the markup that varies between them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.finding import ElementLocation

_OPENING = re.compile(r"<([^\s/>]+)((?:\"[^\"]*\"?|[^>\"])*)")
ATTRIBUTE = re.compile(r"""([^\s"'=<>/]+)(?:="([^"]*)"?)?""")
_PART = re.compile(r"[A-Za-z0-9]+")
# The names of CSS-in-JS libraries and of React's useId, and the hash that ends a CSS module's name.
_GENERATED_NAME = re.compile(r"(css|sc|jsx|jss|svelte|astro|emotion)-[\w-]+|[:«_]r[\w]*[:»_]", re.IGNORECASE)
_MODULE_HASH = re.compile(r"(?<=[^_]_)([^_]+___?)[\w-]{5,6}$")
_GENERATED_PART = re.compile(
    r"\d+"
    r"|(?=.*\d).{4,}"
    r"|.*[A-Z][a-z]?[A-Z][a-z]?(?:[A-Z].*)?(?<![A-Z]{3})"  # No word of camelCase is so short.
    r"|(?i:.*[^aeiouy]{6}.*)"
)
TRUNCATED_HTML_LENGTH = 100
"""The length to which the `html` cell of an audit's CSV file is truncated."""
CONTEXT_NAME = re.compile(r"(?<=[#.])[^#.\s]+")
"""An id or class name in `ElementLocation.context`."""

_NAME_ATTRIBUTES = {"id", "class", "for", "form", "list", "headers", "popovertarget"} | {
    f"aria-{name}" for name in ("labelledby", "describedby", "controls", "owns", "activedescendant", "errormessage")
}
_URL_ATTRIBUTES = {"src", "srcset", "href", "xlink:href", "poster", "data", "data-src", "action", "style"}
_BUILD_ATTRIBUTE = re.compile(r"nonce|integrity|data-(v|astro-cid)-.*|data-react.*|_ng(content|host).*|b-\w{10}")
_STATE_ATTRIBUTE = re.compile(r"style|value|data-(?!src$).*")
_CACHE_PARAMETERS = "v|ver|t|ts|cb|_"
_PER_LOAD_PARAMETER = re.compile(rf"(?<=[?&;])(?:{_CACHE_PARAMETERS}|token|nonce|sig|signature)=[^&]*")
_ASSET_HASH = re.compile(
    r"(?<![a-zA-Z0-9])(?:[0-9a-f]{8,}|(?=[a-zA-Z0-9]*\d[a-zA-Z])[a-zA-Z0-9]{6,}|[0-9a-f]{6,7}(?=\.\w{2,5}\b))(?![a-zA-Z0-9])"
    rf"|(?<=[?&;])(?:{_CACHE_PARAMETERS}|version|h|hash|rev|dpl|itok)=[^&\s]*"
    r"|(?<=localhost:)\d+|(?<=127\.0\.0\.1:)\d+"
)
_BUNDLER_HASH = re.compile(r"(?<=[-.])(?=[\w-]{0,7}[A-Z])[\w-]{8}(?=\.\w{2,5}\b)")
_TAG = re.compile(r"<([a-zA-Z][^\s/>]*)((?:\"[^\"]*\"?|[^>\"])*)")
_TARGET_ID = re.compile(r"(?<=\[@id=').*?(?='\])", re.DOTALL)


class Tag(NamedTuple):
    name: str
    attributes: dict[str, str]


def parse_opening_tag(html: str) -> Tag:
    """Return the first tag of `html`, which may be truncated. Browsers serialize values with double quotes."""
    match = _OPENING.match(html)
    return Tag(match[1].lower(), dict(ATTRIBUTE.findall(match[2]))) if match else Tag("", {})


@lru_cache(maxsize=65_536)
def mask_name(name: str) -> str:
    """Return the id or class `name` with `*` for each part that looks generated: `card-8f3a2` gives `card-*`."""
    if _GENERATED_NAME.fullmatch(name):
        return "*"
    name = _MODULE_HASH.sub(r"\1*", name)
    return _PART.sub(lambda part: "*" if _GENERATED_PART.fullmatch(part[0]) else part[0], name)


def list_stable_names(names: str) -> list[str]:
    """Return the masked form of each of the space-separated `names` that is not wholly generated."""
    return [stable for name in names.split() if _PART.search(stable := mask_name(name))]


class Fingerprint(NamedTuple):
    """The parts of an ElementLocation by which FindingMatcher recognizes the element in another page load."""

    target: str
    html: str
    context: str
    is_truncated: bool
    """Whether the end of `html` may be missing."""

    @classmethod
    def from_element(cls, element: ElementLocation) -> Fingerprint:
        return cls(element.target, element.html, element.context, len(element.html) == TRUNCATED_HTML_LENGTH)

    def mask_generated_names(self) -> Fingerprint:
        """Return a copy with `*` for each generated name, which is the form that a baseline stores."""
        return Fingerprint(
            mask_target(self.target), mask_html(self.html), mask_context(self.context), self.is_truncated
        )


@lru_cache(maxsize=16_384)
def mask_target(target: str) -> str:
    """Return `target` with `*` for the generated parts of its ids."""
    return _TARGET_ID.sub(lambda match: mask_name(match[0]), target)


@lru_cache(maxsize=16_384)
def mask_context(context: str) -> str:
    """Return `context` with `*` for the generated parts of its ids and class names."""
    return CONTEXT_NAME.sub(lambda match: mask_name(match[0]), context)


@lru_cache(maxsize=16_384)
def mask_html(html: str) -> str:
    """Return `html` with `*` for each generated name and asset hash."""
    return rewrite_names(html, mask_name)


@lru_cache(maxsize=16_384)
def strip_names(html: str) -> str:
    """Return `html` without ids and class names, and with `*` for each asset hash."""
    return rewrite_names(html, lambda _: "")


def rewrite_names(html: str, rename: Callable[[str], str]) -> str:
    """Return `html` with `rename` applied to each id and class name, and without a build's hashes and attributes."""

    def rewrite_tag(match: re.Match[str]) -> str:
        attributes = []
        for name, value in ATTRIBUTE.findall(match[2]):
            if name in _NAME_ATTRIBUTES:
                if value := " ".join(filter(None, map(rename, value.split()))):
                    attributes.append(f' {name}="{value}"')
            elif name in _URL_ATTRIBUTES:
                is_anchor = value.startswith("#") and "/" not in value
                value = "#" + rename(value[1:]) if is_anchor else _ASSET_HASH.sub("*", _BUNDLER_HASH.sub("*", value))
                attributes.append(f' {name}="{value}"')
            elif not _BUILD_ATTRIBUTE.fullmatch(name):
                attributes.append(f' {name}="{mask_name(value) if name.startswith("data-") else value}"')
        return f"<{match[1]}{''.join(attributes)}"

    return " ".join(_TAG.sub(rewrite_tag, html.replace(REDACTED, "*")).split())


def strip_per_load_values(html: str) -> tuple[str, set[tuple[str, str]]]:
    """Return the tags and text of `html` without digits, and the attributes that every load of one build shares.

    Asset hashes are kept, since within one build another hash is another file.
    """
    attributes = {
        (name, _PER_LOAD_PARAMETER.sub("", value))
        for _, tag_text in _TAG.findall(html)
        for name, value in ATTRIBUTE.findall(tag_text)
        if not (name in _NAME_ATTRIBUTES or _BUILD_ATTRIBUTE.fullmatch(name) or _STATE_ATTRIBUTE.fullmatch(name))
    }
    return re.sub(r"\d+", "", _TAG.sub(r"<\1", html)), attributes
