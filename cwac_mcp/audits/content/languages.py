"""Detects the language of text, and evaluates whether `lang` names it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

lazy import py3langid  # type: ignore[import-untyped]

from cwac_mcp.audits.content.facts import ContentFacts
from cwac_mcp.audits.evidence import PendingFinding

DETECTOR_CODES = {"nb": "no", "fil": "tl", "iw": "he", "in": "id"}
# Too alike to tell apart in a few sentences.
SIMILAR_LANGUAGES = [
    set(family.split())
    for family in (
        *("no nn da", "bs hr sr sl", "id ms jv ace", "cs sk", "es gl an ext", "ca oc", "pt gl", "nl af fy", "en pcm"),
        *("zh wuu yue", "hi mr ne sa gom", "ru bg mk sr uk be", "zu xh", "ar ary arz", "fa ps ur", "tr az crh"),
        *("de lb", "it vec lij", "fr gcf gcr wa", "he hbo", "el grc"),
    )
]
NOT_WORDS = re.compile(r"\S*[\d_/\\@=<>{}]\S*|\S+\.\w\S*|[^\w\s'’\u0300-\u1dff]")
UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]")
ENGLISH_WORD = re.compile(r"the|and|of|to|with|for|that|this|are|you|from|which|it|be|by|or|not|can")
# The detector knows no Polynesian language. Their spelling identifies them: every syllable ends in a vowel.
POLYNESIAN_WORD = re.compile(r"((ng|wh|[fghklmnprstvw'’ʻ])?[aeiouāēīōū])+")
MAORI_WORD = re.compile(r"((ng|wh|[hkmnprtw])?[aeiouāēīōū])+")
MIN_MARGIN_OVER_DECLARED = 22
MIN_MARGIN_OVER_OTHERS = 4
"""Both are differences in the detector's log likelihood."""
SAMPLE_LENGTH = 3000
PASSAGE_LENGTH = 70
MIN_ELEMENT_WORDS = 3
MIN_PASSAGE_WORDS = 12
"""A few foreign words need no `lang`: they may be a name or loanwords."""


def detect_language_mismatch(text: str, tag: str, min_word_count: int) -> str | None:
    """Return the language code of `text`, or None if it may match `tag` or has under `min_word_count` words."""
    primary = tag.strip().lower().partition("-")[0]
    declared = DETECTOR_CODES.get(primary, primary)
    if not declared or len(text) < min_word_count * 2:
        return None
    words = NOT_WORDS.sub(" ", unicodedata.normalize("NFC", text)).split()
    unspaced_count = len(UNSPACED_SCRIPT.findall(text)) // 2
    # A run of names is in no language.
    lowercase_count = sum(len(word) > 1 and not word[0].isupper() for word in words)
    if len(words) + unspaced_count < min_word_count or lowercase_count + unspaced_count < min_word_count / 3:
        return None
    lowercase_words = [word.lower() for word in words]
    # Most English pages pass here, and never load the detector.
    if declared == "en" and not unspaced_count and _compute_match_ratio(ENGLISH_WORD, lowercase_words) >= 0.05:
        return None
    if len(set(lowercase_words)) > 5 and _compute_match_ratio(POLYNESIAN_WORD, lowercase_words) > 0.85:
        return "mi" if declared == "en" and _compute_match_ratio(MAORI_WORD, lowercase_words) > 0.85 else None
    if declared == "mi" and _compute_match_ratio(MAORI_WORD, lowercase_words) > 0.3:
        return None
    return _classify_language(" ".join(words), declared)


def _compute_match_ratio(pattern: re.Pattern[str], words: list[str]) -> float:
    return sum(bool(pattern.fullmatch(word)) for word in words) / max(1, len(words))


def _classify_language(text: str, declared: str) -> str | None:
    ranked: list[tuple[str, float]] = py3langid.rank(text)
    scores, (detected, best_score) = dict(ranked), ranked[0]
    similar_codes = {detected}.union(*(family for family in SIMILAR_LANGUAGES if detected in family))
    runner_up_score = next(score for code, score in ranked if code not in similar_codes)
    declared_score = runner_up_score if declared == "mi" else scores.get(declared)
    # Filler and technical text pass for Latin, and the three-letter codes are dialects and "no language".
    if declared_score is None or declared in similar_codes or detected == "la" or len(detected) > 2:
        return None
    is_clear = best_score - runner_up_score >= MIN_MARGIN_OVER_OTHERS
    return detected if is_clear and best_score - declared_score >= MIN_MARGIN_OVER_DECLARED else None


def evaluate_languages(page: ContentFacts) -> Iterator[PendingFinding]:
    texts, passages = defaultdict(list), defaultdict(list)
    for part in (*page["blocks"], *page["phrases"]):
        texts[part["lang"]].append(part["prose"])
    for block in page["blocks"]:
        if len(block["prose"]) >= PASSAGE_LENGTH:
            passages[block["lang"]].append(block)
    for index, language_texts in texts.items():
        declaration, tag = page["languages"][index], page["languages"][index]["tag"]
        results = [(each, detect_language_mismatch(each["prose"], tag, MIN_PASSAGE_WORDS)) for each in passages[index]]
        mismatches = {block["ref"]: (block["prose"], language) for block, language in results if language}
        # If enough passages are in the declared language, the declaration is right and the other passages fail.
        match_count = sum(not language for _, language in results)
        is_mixed = match_count > 0 and match_count * 2 >= len(mismatches)
        sample = _sample_text(language_texts)
        if not is_mixed and (language := detect_language_mismatch(sample, tag, MIN_ELEMENT_WORDS)):
            rule_id = "lang-part-mismatch" if index else "lang-page-mismatch"
            message = f"The text reads as {language!r}, which is not what lang says"
            yield PendingFinding(rule_id, declaration["ref"], message, _build_evidence(tag, language, sample))
            continue
        for ref, (text, language) in mismatches.items():
            message = f"The passage reads as {language!r}, and has no lang to say so"
            yield PendingFinding("lang-change-unmarked", ref, message, _build_evidence(tag, language, text))


def _sample_text(texts: list[str]) -> str:
    """Return about SAMPLE_LENGTH characters from across `texts`, so that the menus at the top do not dominate."""
    step = sum(map(len, texts)) // SAMPLE_LENGTH + 1
    return " ".join(sorted(texts, key=len, reverse=True)[::step])


def _build_evidence(tag: str, language: str, text: str) -> dict[str, str]:
    return {"declared": tag[:40], "language": language, "text": text.strip()[:200]}
