"""Recognises links that look as if a request to them changes data, from their URL, attributes and label."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl

from cwac_mcp.crawler import action_vocabulary as vocabulary
from cwac_mcp.crawler.action_vocabulary import split_words
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.page import LinkMarkup
from cwac_mcp.model.page_key import strip_tracking_parameters
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import resolve_url, split_url

_STATIC_EXTENSION = re.compile(r"\.x?html?$", re.I)
_SCRIPT_EXTENSION = re.compile(r"\.(?:php\d?|as[ph]x?|jspa?|cfm|cgi|pl|do|action)$", re.I)
_RECORD_ID = re.compile(r"\d+|(?=.*\d)[\da-f-]{8,}|(?=.*\d)(?=.*[a-z])[a-z\d]{16,}", re.I)
_ONE_TIME_PARAMETER = re.compile(
    r".*(?:nonce|csrf|xsrf).*|sesskey|sesc|formkey|otp|linkhash|(?:authenticity|requestverification|atl|form|security"
    r"|action|confirm(?:ation)?|verif(?:y|ication)|activation|reset(?:password)?|unlock|unsubscribe|invit(?:e|ation)"
    r"|magic|onetime|login)(?:token|key)|[\da-f]{32}"
)
"""Matches a parameter's joined words. Joomla's token is the parameter's name."""
_ACTION_PARAMETER = re.compile(r"(?!transaction).*action\d?|act|do|op|operation|cmd|command|task|method|func")
_ROUTE_PARAMETER = re.compile(
    r"r|mode|event|route|path|page|view|controller|next|redirect(?:to|ur[il])?|return(?:to|url)?"
)
_ACTION_VERBS = vocabulary.DESTRUCTIVE_VERBS | vocabulary.TRANSITIVE_VERBS
_ALL_VERBS = _ACTION_VERBS | vocabulary.AMBIGUOUS_VERBS
_OBJECT_PHRASES = {
    phrase: verb
    for verbs, nouns in ((_ACTION_VERBS, vocabulary.OBJECT_NOUNS), (vocabulary.CART_VERBS, vocabulary.CART_NOUNS))
    for verb in verbs
    for noun in nouns
    for phrase in (verb + noun, noun + verb)
} | {"clearcache": "clear", "closeaccount": "close"}
MAX_HANDLER_WORDS = 3
"""A path segment with more words is an article's slug, unless it names a script."""


class UnsafeLinkFilter:
    """The safety check for the links of one site."""

    def __init__(self, start_url: str, allowed_urls: Iterable[str] = (), *, logged_in: bool = False) -> None:
        """`allowed_urls` are exempt, and so are the path segments that a link shares with `start_url`."""
        self._start_segments = split_url(start_url).segments
        origin = split_url(start_url).origin
        self._allowed_urls = {_normalize_url(resolve_url(origin, url) or url) for url in allowed_urls}
        self._logged_in = logged_in

    def get_skip_reason(self, url: str, elements: Sequence[LinkMarkup] = ()) -> FailureReason | None:
        """Return an `unsafe_link` reason if the unredacted `url`, to which `elements` link, must not be requested."""
        evidence = self._find_evidence(url, elements)
        if evidence is None or _normalize_url(url) in self._allowed_urls:
            return None
        message = f"the link may change data: {evidence}. To follow it, add it to allow_unsafe_urls"
        return FailureReason(FailureCode.UNSAFE_LINK, message)

    def _find_evidence(self, url: str, elements: Sequence[LinkMarkup]) -> str | None:
        """Return the evidence that `url` changes data. It quotes only vocabulary terms, and no text from the page."""
        parts = strip_tracking_parameters(url)
        route, _, route_query = parts.route.partition("?")
        parameters = parse_qsl(f"{parts.query}&{route_query}", keep_blank_values=True)
        path = _Path([*parts.segments, *split_url(route).segments], parameters, self._logged_in)
        pairs = enumerate(zip(path.segments, self._start_segments, strict=False))
        shared_count = next((index for index, (own, start) in pairs if own != start), len(self._start_segments))
        if verb := path.find_action(shared_count):
            return f'its path has the action "{verb}"'
        for name, value in parameters:
            if evidence := _inspect_parameter(name, value, parameters, self._logged_in):
                return evidence
        # One plain link shows that a GET is safe: Rails shows and deletes a record at the same URL.
        evidence_list = [_inspect_element(element, path) for element in elements if element != LinkMarkup()]
        return evidence_list[0] if evidence_list and all(evidence_list) else None


@dataclass(frozen=True)
class _Path:
    segments: Sequence[str]
    parameters: Sequence[tuple[str, str]]
    logged_in: bool

    def find_action(self, start_index: int = 0) -> str | None:
        """Return the verb of the first segment from `start_index` on that names an action."""
        return next(filter(None, map(self._find_segment_action, range(start_index, len(self.segments)))), None)

    def find_label_action(self, label: str) -> str | None:
        """Return the verb if `label` is a command, and this path is not that of a page about the command."""
        words = split_words(label)
        directories = self._get_directories(len(self.segments) - 1)
        if directories & vocabulary.HELP_DIRECTORIES and not self._has_id_parameter:
            return None
        if self.logged_in and (term := _find_log_out_term(words)):
            return term
        verb = _match_command(words)
        if self._has_id_parameter or not verb:
            return verb
        page_name = self.segments[-1] if self.segments else ""
        is_article = _STATIC_EXTENSION.search(page_name) or directories & vocabulary.ARTICLE_DIRECTORIES
        is_subject = verb in "".join(split_words(page_name))
        has_target = self.logged_in or self.parameters or any(map(_RECORD_ID.fullmatch, self.segments))
        return verb if (has_target or verb in vocabulary.LOG_OUT_TERMS) and not (is_article or is_subject) else None

    @property
    def _has_id_parameter(self) -> bool:
        return any(split_words(name)[-1:] in (["id"], ["ids"], ["uid"], ["pk"]) for name, _ in self.parameters)

    def _get_directories(self, index: int) -> set[str]:
        directories = {"".join(split_words(segment)) for segment in self.segments[:index]}
        return set() if "admin" in directories else directories

    def _find_segment_action(self, index: int) -> str | None:
        segment = self.segments[index].partition(";")[0]
        if segment.lower().startswith("special:"):  # MediaWiki's handlers are in the directory of its articles.
            return _match_command(split_words(segment)[1:])
        words = split_words(_STATIC_EXTENSION.sub("", _SCRIPT_EXTENSION.sub("", segment)))
        term, before, after = "".join(words), self.segments[:index], self.segments[index + 1 :]
        if term in vocabulary.CART_VERBS and before and before[-1].lower() in vocabulary.CART_NOUNS:
            return term
        command = _match_command(words)
        verb = command or _find_log_out_term(words) or next((word for word in words if word in _ALL_VERBS), None)
        if verb is None:
            return None
        is_whole, is_static = verb == term, bool(_STATIC_EXTENSION.search(segment))
        follows_id = bool(before and _RECORD_ID.fullmatch(before[-1]))
        has_id = self._has_id_parameter or bool(after and _RECORD_ID.fullmatch(after[0]))
        if not (is_whole and (has_id or (follows_id and not is_static))) and self._is_subject(index, verb, is_whole):
            return None
        is_script = bool(_SCRIPT_EXTENSION.search(segment))
        if verb in vocabulary.LOG_OUT_TERMS:
            return verb if command or is_script or (self.logged_in and len(words) <= MAX_HANDLER_WORDS + 1) else None
        if command:
            return verb if not is_static or has_id or follows_id or self.parameters else None
        if verb in vocabulary.AMBIGUOUS_VERBS:
            return verb if is_whole and follows_id and not re.fullmatch(r"(19|20)\d\d", before[-1]) else None
        if is_whole:
            return verb if has_id or follows_id or (len(before) > 1 and not after and not is_static) else None
        if is_script:
            return verb if self.parameters or verb in vocabulary.DESTRUCTIVE_VERBS else None
        return verb if has_id and len(words) <= MAX_HANDLER_WORDS else None

    def _is_subject(self, index: int, verb: str, is_whole: bool) -> bool:
        """Return whether the directories above the segment at `index` show that the page is only about `verb`."""
        directories = self._get_directories(index)
        if self._has_id_parameter:
            return False
        if directories & vocabulary.HELP_DIRECTORIES:
            return True
        if not directories & vocabulary.ARTICLE_DIRECTORIES:
            return False
        if not is_whole:
            return True
        if self.parameters or (self.logged_in and verb in vocabulary.LOG_OUT_TERMS):
            return False
        is_manual = not self.logged_in and bool(directories & {"doc", "docs", "commands"})
        return is_manual or self.segments[index - 1].lower() in vocabulary.INDEX_DIRECTORIES


def _inspect_element(element: LinkMarkup, path: _Path) -> str | None:
    """Return the evidence that `element`, which links to `path`, changes data."""
    if element.action_attribute:
        return f"it has the attribute {element.action_attribute}"
    verb = next(filter(None, map(path.find_label_action, element.labels)), None)
    return verb and f'its label or icon has the action "{verb}"'


def _inspect_parameter(name: str, value: str, parameters: Sequence[tuple[str, str]], logged_in: bool) -> str | None:
    """Return the evidence that the query parameter `name` with `value`, one of `parameters`, changes data."""
    name_words, value_words = split_words(name), split_words(value)
    key = "".join(name_words)
    is_token = key == "token" and (len(value) >= 16 or any(map(str.isdigit, value)) or name != key)
    if value and (is_token or _ONE_TIME_PARAMETER.fullmatch(key)):
        return "its query has a one-time token"
    verb = None
    if value.lower() not in ("0", "false", "no"):
        verb = _match_command(name_words[:-1] if name_words[-1:] == ["id"] else name_words)
        verb = verb or (key if key in vocabulary.TRANSITIVE_VERBS and _RECORD_ID.fullmatch(value) else None)
    if not verb and _ACTION_PARAMETER.fullmatch(key):
        verbs = _ALL_VERBS | vocabulary.CART_VERBS if _mentions_cart(parameters) else _ALL_VERBS
        verb = _match_command(value_words) or next((word for word in value_words if word in verbs), None)
        verb = verb or (value.lower() if key == "method" and value.lower() in ("post", "put", "patch") else None)
    if not verb and (_ROUTE_PARAMETER.fullmatch(key) or "/" in value or value.lower().startswith("special:")):
        others = [pair for pair in parameters if pair[0] != name]
        verb = _Path(split_url(value).segments, others, logged_in).find_action()
    return verb and f'its query has the action "{verb}"'


def _mentions_cart(parameters: Sequence[tuple[str, str]]) -> bool:
    words = {word for pair in parameters for text in pair for word in split_words(text)}
    return bool(words & (vocabulary.CART_NOUNS | {"qty", "quantity", "sku", "product"}))


def _match_command(words: Sequence[str]) -> str | None:
    """Return the verb if `words` are a destructive verb alone, or a verb with a generic object."""
    if (term := "".join(words)) in vocabulary.DESTRUCTIVE_VERBS:
        return term
    term = "".join(word for word in words if word not in vocabulary.FILLER_WORDS)
    return term if term in vocabulary.DESTRUCTIVE_VERBS else _OBJECT_PHRASES.get(term)


def _find_log_out_term(words: Sequence[str]) -> str | None:
    """Return a log-out term that up to three consecutive `words` form, as in "Sign out (Ana)"."""
    runs = ("".join(words[start : start + length]) for start in range(len(words)) for length in (1, 2, 3))
    return next((run for run in runs if run in vocabulary.LOG_OUT_TERMS), None)


def _normalize_url(url: str) -> str:
    return strip_tracking_parameters(redact_credentials(url)).url
