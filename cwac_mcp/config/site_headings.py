"""Maps the headings of a site list to its url, organisation and sector columns."""

import re

from cwac_mcp.model.errors import InvalidInputError

MAX_HEADER_CELLS = 1000
MAX_QUOTED_HEADINGS = 5

_ORGANISATION_WORDS = (
    "organisation organization org agency council localauthority authority municipality ministry publicbody body "
    "entity institution university school charity company organisatie organisme organización organizzazione "
    "organização behörde department dept"
)
_URL_WORDS = (
    "url urls baseurl siteurl websiteurl homepageurl webaddress websiteaddress website websites homepage "
    "web link domain site sites address"
)
# For each column, its headings by descending priority, in the form that `_normalize_headings` returns.
HEADINGS = {
    "url": _URL_WORDS.split(),
    "organisation": [
        *(form.format(word) for word in _ORGANISATION_WORDS.split() for form in ("{}", "{}name", "nameof{}")),
        *("name", "sitename", "websitename"),
    ],
    "sector": ["sector", "sectorname", "category"],
}
# Headings that are known not to name an organisation.
_NEUTRAL_HEADING = re.compile(
    r"|(\w*(id|code|number|date|type)|\d+|no|nr|num|ref|row|index|rank|region|country|status|priority|notes?|comments?)"
)


def _normalize_headings(cells: list[str]) -> list[str]:
    """Return the lower-case letters and digits of each of `cells`, without any text in parentheses."""
    return [re.sub(r"\(.*\)|[\W_]", "", cell[:100].lower()) for cell in cells[:MAX_HEADER_CELLS]]


def match_columns(cells: list[str]) -> dict[str, int]:
    """Return the index in `cells` of each column that they name."""
    headings = _normalize_headings(cells)
    present = set(headings)
    matches = {column: next(filter(present.__contains__, names), None) for column, names in HEADINGS.items()}
    return {column: headings.index(name) for column, name in matches.items() if name}


def check_header(cells: list[str], columns: dict[str, int], line: int) -> list[str]:
    """Return notes on the choice of the organisation column, for the header `cells` on `line`.

    Raise `InvalidInputError` if the choice of a column would be a guess.
    """
    headings = _normalize_headings(cells)
    for index in columns.values():
        if headings.count(headings[index]) > 1:
            raise InvalidInputError(f"Line {line} has two columns named {cells[index][:60]!r}. Rename one.")
    unused = [
        index
        for index, heading in enumerate(headings)
        if index not in columns.values()
        and heading not in HEADINGS["url"] + HEADINGS["sector"]
        and not _NEUTRAL_HEADING.fullmatch(heading)
    ]

    def quote_headings(indexes: list[int]) -> str:
        return ", ".join(repr(cells[index][:60]) for index in indexes[:MAX_QUOTED_HEADINGS])

    advice = "To choose the organisation's column, name it 'organisation'."
    chosen = columns.get("organisation")
    if chosen is None:
        note = f"Sites are listed under their hosts, and these columns are not used: {quote_headings(unused)}."
        return [f"{note} {advice}"] if unused else []
    if headings[chosen].startswith(("organi", "nameoforgani")):
        return []
    if headings[chosen] != "name":
        unused = [index for index in unused if headings[index] in HEADINGS["organisation"]]
    elif preceding := [i for i in unused if i < chosen and headings[i] not in HEADINGS["organisation"]]:
        raise InvalidInputError(
            f"On line {line}, {quote_headings([chosen])} follows {quote_headings(preceding)}, so it could name "
            f"an organisation or a contact. {advice}"
        )
    note = f"The organisation is taken from the column {quote_headings([chosen])}, not from {quote_headings(unused)}."
    return [f"{note} {advice}"] if unused else []
