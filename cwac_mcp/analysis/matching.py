"""Matches fingerprints across page loads, for comparisons, baselines, SARIF, screenshots and remediation."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

from cwac_mcp.model.fingerprint import (
    CONTEXT_NAME,
    TRUNCATED_HTML_LENGTH,
    Fingerprint,
    list_stable_names,
    mask_context,
    mask_html,
    mask_target,
    parse_opening_tag,
    rewrite_names,
    strip_names,
    strip_per_load_values,
)

type _KeyFunction = Callable[[Fingerprint], Hashable]
"""Fingerprints with equal keys match. A falsy key matches nothing."""

_CONTEXT_SUFFIX = re.compile(r"[#.]\S*")
_LIST_ITEM = re.compile(r"(?:^|> )(?:li|tr)(?![\w-])|[._-]card(?![a-z])", re.I)
_HAS_TEXT = re.compile(r">[^<]*[^\s<]")
_HAS_CONTENT = re.compile(r""">[^<]*[^\s<]|\s(?:src|href|name|alt|title|value|placeholder|aria-label|d)="[^"#]""")

# Ordered from the strongest evidence to the weakest.
_KEY_FUNCTIONS: tuple[_KeyFunction, ...] = (
    lambda item: (item.html, item.context, item.target),
    lambda item: (item.html, item.context),
    lambda item: (mask_html(item.html), mask_context(item.context)),
    lambda item: (item.html[:TRUNCATED_HTML_LENGTH], item.target),
    lambda item: mask_html(item.html),
    lambda item: _compute_content_key(None, item),
)


class FindingMatcher:
    """Finds earlier fingerprints among `candidates`, the fingerprints of one rule in a later load of the page."""

    def __init__(self, candidates: Sequence[Fingerprint]) -> None:
        self._candidates = candidates

    def match_all(self, earlier: Sequence[Fingerprint]) -> dict[int, int]:
        """Match `earlier` with the candidates one to one. Return the index in `earlier` by candidate index.

        It tolerates a new build of the site and changed data, so it may match a similar element in the same position.
        """
        later = self._candidates
        pairs: dict[int, int] = {}
        unmatched_earlier, unmatched_later = dict(enumerate(earlier)), dict(enumerate(later))

        def match_by_key(compute_key: _KeyFunction, prefix_length: int | None = None) -> None:
            """Pair equal keys. With `prefix_length`, one of each pair must be truncated to that length."""
            if not unmatched_earlier or not unmatched_later:
                return
            indexes_by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
            for index, fingerprint in unmatched_earlier.items():
                if key := compute_key(fingerprint):
                    indexes_by_key[key].append(index)
            for index, fingerprint in list(unmatched_later.items()):
                indexes = indexes_by_key.get(compute_key(fingerprint))
                if indexes and (
                    prefix_length is None or prefix_length in _list_prefix_lengths([earlier[indexes[0]], fingerprint])
                ):
                    pairs[index] = indexes.popleft()
                    del unmatched_earlier[pairs[index]], unmatched_later[index]

        for compute_key in _KEY_FUNCTIONS:
            match_by_key(compute_key)
        if not unmatched_earlier or not unmatched_later:
            return pairs
        for length in _list_prefix_lengths([*unmatched_earlier.values(), *unmatched_later.values()]):
            match_by_key(partial(_compute_content_key, length), length)
        match_by_key(_compute_position_key)
        if unmatched_earlier and unmatched_later:
            # Random letters look like words. But if most names changed, a build generated them.
            earlier_names, later_names = _collect_names(earlier), _collect_names(later)
            shared_names = earlier_names & later_names
            if min(len(earlier_names - later_names), len(later_names - earlier_names)) > max(1, len(shared_names)):
                match_by_key(lambda item: rewrite_names(item.html, lambda name: name if name in shared_names else ""))
        if unmatched_earlier and unmatched_later:
            match_by_key(partial(_compute_list_item_key, _find_repeated_slots(earlier) | _find_repeated_slots(later)))
        return pairs

    def find_strict_match(self, earlier: Fingerprint) -> int | None:
        """Return the index of the candidate that is the element of `earlier`, or None if that is in doubt.

        It tolerates only what differs between two loads of one build, since a patch must never go to another element.
        """
        indexes = range(len(self._candidates))
        if not earlier.target and not earlier.html:
            return 0 if indexes else None

        def has_same_html(index: int) -> bool:
            html = self._candidates[index].html
            return html.startswith(earlier.html) if len(earlier.html) >= TRUNCATED_HTML_LENGTH else html == earlier.html

        def has_similar_html(index: int) -> bool:
            return strip_per_load_values(self._candidates[index].html) == (text, attributes)

        text, attributes = strip_per_load_values(earlier.html)
        at_target = [index for index in indexes if self._candidates[index].target == earlier.target]
        identical = list(filter(has_same_html, indexes))
        matches = list(filter(has_same_html, at_target))
        if len(identical) == 1 or not earlier.target:
            matches += identical
        matches += filter(has_similar_html, at_target)
        if not matches and attributes and "[@id=" in earlier.target:  # A generated id changes the target too.
            similar = list(filter(has_similar_html, indexes))
            return similar[0] if len(similar) == 1 else None
        return next(iter(matches), None)


def _compute_content_key(length: int | None, fingerprint: Fingerprint) -> Hashable:
    """Return the first `length` characters of the markup without names, if they hold text or a telling attribute."""
    html = strip_names(fingerprint.html)[:length]
    return _HAS_CONTENT.search(html) and html


def _compute_position_key(fingerprint: Fingerprint) -> Hashable:
    """Return the target and opening tag of `fingerprint`, which stay equal when its text or classes change."""
    return fingerprint.target and (mask_target(fingerprint.target), strip_names(fingerprint.html).partition(">")[0])


def _list_prefix_lengths(fingerprints: Iterable[Fingerprint]) -> list[int]:
    """Return the reliable markup lengths of the truncated `fingerprints`, longest first.

    The last word is excluded, since it may be half of a generated name.
    """
    markups = (strip_names(fingerprint.html) for fingerprint in fingerprints if fingerprint.is_truncated)
    return sorted({len(html.rpartition(" ")[0] or html) for html in markups}, reverse=True)


def _compute_slot(fingerprint: Fingerprint) -> Hashable:
    """Return what `fingerprint` shares with the corresponding element of every other item of a list."""
    tag = parse_opening_tag(fingerprint.html)
    ancestors = tuple(step.strip() for step in _CONTEXT_SUFFIX.sub("", fingerprint.context).split(">"))
    return tag.name, frozenset(tag.attributes), tuple(list_stable_names(tag.attributes.get("class", ""))), ancestors


def _find_repeated_slots(fingerprints: Iterable[Fingerprint]) -> set[Hashable]:
    """Return the slots that `fingerprints` has under more than one parent element."""
    parents = defaultdict(set)
    for fingerprint in fingerprints:
        parents[_compute_slot(fingerprint)].add(fingerprint.target.rpartition("/")[0])
    return {slot for slot, paths in parents.items() if len(paths) > 1}


def _compute_list_item_key(repeated_slots: set[Hashable], fingerprint: Fingerprint) -> Hashable:
    """Return a key for an element of a list item, such as a card's author, whose text and links are data.

    An element with no text, such as an image, must also keep its position, so that another image is another finding.
    """
    slot = _compute_slot(fingerprint)
    if not fingerprint.context or not (slot in repeated_slots or _LIST_ITEM.search(fingerprint.context)):
        return None
    return slot, None if _HAS_TEXT.search(fingerprint.html) else mask_target(fingerprint.target)


def _collect_names(fingerprints: Iterable[Fingerprint]) -> set[str]:
    """Return the ids and class names of the elements of `fingerprints`, and of their ancestors."""
    names = set()
    for fingerprint in fingerprints:
        attributes = parse_opening_tag(fingerprint.html).attributes
        names.update(f"{attributes.get('id', '')} {attributes.get('class', '')}".split())
        names.update(CONTEXT_NAME.findall(fingerprint.context))
    return names
