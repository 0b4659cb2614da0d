"""The Flesch-Kincaid and SMOG grades of English text."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY

MIN_SENTENCES = 10
MIN_TOKENS = 200
"""Words and punctuation marks together, so that the same pages get a grade as in CWAC."""

# `e-mail`, `don't`, `3.14` and `os.path` are each one word.
_WORD = re.compile(r"\w+(?:[-'./]\w+)*")
_PUNCTUATION = re.compile(r"[^\w\s]")
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "Hon", "Rt", "St", "Mt", "vs", "cf", "[A-Z]", r"[a-z]\.[a-z]")
_SENTENCE_END = re.compile(
    r"[.!?]" + "".join(rf"(?<!\b{abbreviation}\.)" for abbreviation in _ABBREVIATIONS) + r"[\"')\]”’]*\s+",
)


@dataclass(frozen=True)
class Grades:
    sentence_count: int
    word_count: int
    syllable_count: int
    polysyllable_count: int
    """Words of three syllables or more."""

    @property
    def flesch_kincaid(self) -> float:
        return 0.39 * self.word_count / self.sentence_count + 11.8 * self.syllable_count / self.word_count - 15.59

    @property
    def smog(self) -> float:
        return 1.043 * math.sqrt(30 * self.polysyllable_count / self.sentence_count) + 3.1291

    def build_cells(self) -> dict[str, str | int]:
        return {
            "flesch_kincaid_gl": f"{self.flesch_kincaid:.3f}",
            "num_sentences": self.sentence_count,
            "words_per_sentence": f"{self.word_count / self.sentence_count:.3f}",
            "syllables_per_word": f"{self.syllable_count / self.word_count:.3f}",
            "smog_gl": f"{self.smog:.3f}",
        }


def compute_grades(blocks: Sequence[str]) -> Grades | None:
    """Return the grades of `blocks`, or None if they are too short. The end of a block ends a sentence."""
    sentences = sum(map(count_sentences, blocks))
    text = " ".join(blocks).lower().replace("’", "'")
    words = Counter(_WORD.findall(text))
    if sentences < MIN_SENTENCES or not _is_long_enough(text, words.total()):
        return None
    lengths = [(count_syllables(word), count) for word, count in words.items()]
    return Grades(
        sentences,
        words.total(),
        syllable_count=sum(syllables * count for syllables, count in lengths),
        polysyllable_count=sum(count for syllables, count in lengths if syllables >= 3),
    )


def _is_long_enough(text: str, word_count: int) -> bool:
    return word_count >= MIN_TOKENS or word_count + len(_PUNCTUATION.findall(_WORD.sub("", text))) >= MIN_TOKENS


def count_sentences(block: str) -> int:
    return sum(bool(_WORD.search(part)) for part in _SENTENCE_END.split(block))


@lru_cache(maxsize=20_000)
def count_syllables(word: str) -> int:
    """Return the syllable count of the lowercase `word`: 1 if CMU's dictionary lacks it, as in CWAC."""
    lines, start = _load_syllable_dictionary(), f"{word} "
    index = bisect_left(lines, start)
    return int(lines[index].removeprefix(start)) if index < len(lines) and lines[index].startswith(start) else 1


@cache
def _load_syllable_dictionary() -> list[str]:
    """Return the sorted `word count` lines that the build wrote. A binary search costs less than building a dict."""
    return (VENDOR_DIRECTORY / "cmu-pronouncing-dictionary" / "syllables.txt").read_text(encoding="utf-8").split("\n")
