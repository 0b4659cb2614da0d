"""The root cause of a finding: the component or color pair that one edit would change."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cwac_mcp.model.fingerprint import list_stable_names, parse_opening_tag
from cwac_mcp.results.formats import TARGET_SEPARATOR

PAGE_TEMPLATE = "the page template"
_PAGE_TAGS = {"", "html", "head", "body", "title", "meta"}
_REGIONS = {"header", "footer", "nav", "aside", "main", "form", "table", "dialog"}
# Such an element's id is a link's anchor, made from its heading, and names no component.
_ANCHORS = {"section", "article", "dt", "h1", "h2", "h3", "h4", "h5", "h6"}
_VARIANT = re.compile(
    r"(is|has|lang|language)-.*|.+--.+|active|current|selected|open|first|last|odd|even|focus|hover|show|visited"
)
_LABEL = re.compile(r"([^#.]*)(?:#([^.]*))?(.*)", re.DOTALL)
_STEP = re.compile(r"/([^/\[]+)(?:\[@id='(.*?)'\]|\[\d+\])?", re.DOTALL)


def format_color_pair(evidence: Mapping[str, Any]) -> str:
    """Return the colors in `evidence` in the form `#777777 on #ffffff`, or "" if it has no pair."""
    checks = evidence.get("checks")
    for data in (evidence, *(checks.values() if isinstance(checks, dict) else ())):
        if isinstance(data, dict):
            for foreground_key, background_key in (("fgColor", "bgColor"), ("foreground", "background")):
                if data.get(foreground_key) and data.get(background_key):
                    return f"{data[foreground_key]} on {data[background_key]}"
    return ""


def get_component_name(html: str, target: str, context: str, *, is_inherited: bool = False) -> str:
    """Return a selector-like name for the element's component, without its text, position or generated names.

    If the failure `is_inherited`, as a color is, an element with no name belongs to its nearest named ancestor.
    """
    name = _compute_component_name(html.partition(">")[0], context or _derive_context(target))
    ancestor = name.rpartition(" in ")[2]
    return ancestor if is_inherited and ("#" in ancestor or "." in ancestor) else name


@lru_cache(maxsize=16_384)
def _compute_component_name(opening: str, context: str) -> str:
    tag, attributes = parse_opening_tag(opening)
    if tag in _PAGE_TAGS:
        return PAGE_TEMPLATE
    kind = "".join(f"[{name}={attributes[name][:30]}]" for name in ("type", "role") if attributes.get(name))
    if own_names := _format_stable_names(tag, attributes.get("id", ""), attributes.get("class", "")):
        return tag + own_names + kind
    ancestor = _find_named_ancestor(tag, context)
    return f"{tag}{kind} in {ancestor}" if ancestor else tag + kind


@lru_cache(maxsize=16_384)
def _find_named_ancestor(tag: str, context: str) -> str:
    """Return the nearest ancestor in `context` with a name. A `tag` nested in itself is one pattern at any depth."""
    ancestors = [match.groups("") for label in context.split(" > ") if (match := _LABEL.fullmatch(label))]
    for name, ancestor_id, classes in reversed(ancestors):
        if name == tag and tag not in ("div", "span"):
            return tag
        if (names := _format_stable_names(name, ancestor_id, classes.replace(".", " "))) or name in _REGIONS:
            return name + names
    return " > ".join(name for name, _, _ in ancestors[-2:])


def _format_stable_names(tag: str, element_id: str, classes: str) -> str:
    if names := [name for name in list_stable_names(classes) if not _VARIANT.fullmatch(name)]:
        return "".join(f".{name[:40]}" for name in list(dict.fromkeys(names))[:4])
    return "" if tag in _ANCHORS else "".join(f"#{name[:40]}" for name in list_stable_names(element_id)[:1])


@lru_cache(maxsize=16_384)
def _derive_context(target: str) -> str:
    """Return the ancestors that `target` implies. A distant id is omitted, since it may name the page."""
    steps = _STEP.findall(target.rpartition(TARGET_SEPARATOR)[2])[-4:-1]
    first_named_index = len(steps) - 1 if steps and steps[-1][0] in ("div", "pre") else 0
    return " > ".join(
        f"{tag}#{step_id.replace('.', '-')}" if step_id and index >= first_named_index else tag
        for index, (tag, step_id) in enumerate(steps)
    )
