"""Evaluates visual structure that the markup lacks: headings, lists, tables and text in style sheets."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from cwac_mcp.audits.content.facts import Block, ContentFacts, Table
from cwac_mcp.audits.evidence import PendingFinding

BULLET = re.compile(r"([•·▪■●○◦‣►▸➢✓✔])\s*\S|([-–*])\s+[^\W\d]")
NUMBER = re.compile(r"\(?(\d{1,2}|[a-z])[.)]\s+\S")
CAPTION = re.compile(r"(figure|fig\.|table|example|listing|note|warning|tip|by)\b", re.I)
LAYOUT_SUMMARY = re.compile(r"\b(layout (table|only|purposes?)|for (layout|formatting)|navigation)\b|^layout$", re.I)
SPACED_WORD = re.compile(r"(?:[^\W\d_] ){4,}[^\W\d_]")
PROSE_LENGTH = 60


def evaluate_headings(page: ContentFacts) -> Iterator[PendingFinding]:
    reviewed_styles = set()
    blocks = page["blocks"]
    for index, (block, next_block) in enumerate(pairwise(blocks)):
        font_px, body_px = block["size"], next_block["size"]
        if font_px is None or not body_px or not block.get("heads") or not _is_heading_text(block):
            continue
        if next_block["length"] < PROSE_LENGTH or next_block["bold"] or next_block["role"] == "heading":
            continue
        # Straight under a heading, such a line is a subtitle or a byline.
        if index and blocks[index - 1]["role"] == "heading":
            continue
        scale = font_px / body_px
        if scale < (0.99 if block["bold"] else 1.25):
            continue
        message = "The line is set as a heading for the text below it, and is not marked up as one"
        evidence = {"text": block["text"], "font_px": font_px, "body_px": body_px, "bold": block["bold"]}
        is_plain_paragraph = block["tag"] == "p" and not block["classes"] and block["parent"] == next_block["parent"]
        if is_plain_paragraph or (block["bold"] and scale >= 1.2):
            yield PendingFinding("heading-unmarked", block["ref"], message, evidence)
        elif (style := (block["tag"], block["classes"])) not in reviewed_styles:
            reviewed_styles.add(style)
            question = "Do this line, and others in its style, head the text below them?"
            yield PendingFinding("heading-unmarked", block["ref"], message, evidence, question)


def _is_heading_text(block: Block) -> bool:
    text = block["text"]
    letters = sum(map(str.isalpha, text))
    if block["code"] or not block["unlinked"] or "\n" in text or CAPTION.match(text) or text[:1].islower():
        return False
    return letters >= max(3, len(text) / 2) and len(text.split()) <= 10 and text[-1] not in '.,;:!"”。：'


def evaluate_lists(page: ContentFacts) -> Iterator[PendingFinding]:
    # Lines belong together when they are in one element, or in like elements with one parent.
    for _, run in groupby(page["blocks"], lambda block: (block["parent"], block["tag"])):
        lines = [
            (block, line.strip())
            for block in run
            for line in (block["text"].split("\n") if _can_contain_list(block) else [""])
            if line.strip() or not _can_contain_list(block)
        ]
        for marker, grouped in groupby(enumerate(lines), lambda item: _parse_list_marker(item[1][1], item[0])):
            items = [item for _, item in grouped]
            if marker and len(items) >= (2 if marker[0] == "bullet" else 3):
                evidence = {"items": len(items), "lines": [line[:80] for _, line in items[:3]]}
                message = f"{len(items)} lines have typed markers, and are not marked up as a list"
                yield PendingFinding("list-unmarked", items[0][0]["ref"], message, evidence)


def _can_contain_list(block: Block) -> bool:
    has_own_structure = block["code"] or block["marked"] or block["tag"] in ("pre", "td", "th")
    return not has_own_structure and block["role"] in ("", "cell")


def _parse_list_marker(line: str, line_index: int) -> tuple[str, object] | None:
    """Return a key that adjacent items of one list share: the bullet of `line`, or its number minus `line_index`."""
    if match := BULLET.match(line):
        return ("bullet", match[1]) if match[1] else ("dash", match[2])
    if match := NUMBER.match(line):
        return "number", (int(match[1]) if match[1].isdigit() else ord(match[1])) - line_index
    return None


def evaluate_tables(page: ContentFacts) -> Iterator[PendingFinding]:
    has_review = False
    for table in page["tables"]:
        ref, size = table["ref"], {"rows": table["rows"], "columns": table["columns"]}
        is_presentational = table["role"] in ("none", "presentation")
        if is_presentational:
            if table["headers"] > 1 and _is_data_table(table):
                message = "The table's role hides its headers from screen readers"
                yield PendingFinding("table-headers-missing", ref, message, size)
        elif table["holdsPage"] or (LAYOUT_SUMMARY.search(table["summary"]) and not _is_data_table(table)):
            if table["headers"] or table["caption"]:
                message = "The table only arranges the page, and has the headers or caption of a data table"
                yield PendingFinding("layout-table-headers", ref, message, {**size, "summary": table["summary"][:100]})
        elif table["headers"]:
            message, axe_rule_id = "No cell belongs to this header", "th-has-data-cells"
            for header in table["idle"]:
                if text := header["text"]:
                    yield PendingFinding(
                        "table-header-no-cells", header["ref"], message, {"text": text}, None, axe_rule_id
                    )
        elif _is_data_table(table):
            evidence = {**size, "first_row": [cell["text"] if cell else "" for cell in table["top"][0]]}
            if _has_styled_header_row(table):
                message = "The first row is set as headers, and its cells are not"
                yield PendingFinding("table-headers-missing", ref, message, evidence)
            elif table["columns"] > 2 and not has_review:
                has_review = True
                question = "Does a row or column of this table, or of others like it, label the rest?"
                yield PendingFinding("table-headers-missing", ref, "The table has no header cells", evidence, question)


def _is_data_table(table: Table) -> bool:
    is_regular = table["fullRows"] >= max(3, 0.7 * table["rows"])
    return is_regular and table["columns"] > 1 and table["filled"] > 0.6 and not table["holdsLayout"]


def _has_styled_header_row(table: Table) -> bool:
    first, *rest = ([cell for cell in row if cell] for row in table["top"])
    is_full_row = len(first) >= 2 and len(table["top"][0]) >= min(table["columns"], 12)
    if not is_full_row or any(len(cell["text"]) > 60 for cell in first):
        return False
    is_bold = [bool(row) and all(cell["bold"] for cell in row) for row in (first, *rest)]
    # The fill of a striped table's first row recurs below it.
    first_fills, other_fills = {cell["fill"] for cell in first}, {cell["fill"] for row in rest for cell in row}
    has_own_fill = len(first_fills) == 1 and len(other_fills) <= 2 and first_fills.isdisjoint(other_fills)
    return table["thead"] or (is_bold[0] and not any(is_bold[1:])) or (has_own_fill and len(rest) > 2)


def evaluate_css_text(page: ContentFacts) -> Iterator[PendingFinding]:
    reviewed_texts = set()
    for item in page["css"]:
        text, evidence = item["text"], {"text": item["text"], "pseudo_element": item["pseudo"]}
        if item["muted"] or text.casefold() in item["own"].casefold():
            continue
        if len(text.split()) >= 3 and not item["own"]:
            message = "All of the element's text is in the style sheet"
            yield PendingFinding("css-content-text", item["ref"], message, evidence)
        elif text not in reviewed_texts and len(text) > 2:
            reviewed_texts.add(text)
            question = "Would a reader miss anything without these words, here or wherever else they are added?"
            message = "The style sheet adds words to the element"
            yield PendingFinding("css-content-text", item["ref"], message, evidence, question)


def evaluate_spaced_letters(page: ContentFacts) -> Iterator[PendingFinding]:
    for block in page["blocks"]:
        text = block["text"]
        if block["code"] or block["unlinked"] < len(text) or not (text.isascii() and SPACED_WORD.fullmatch(text)):
            continue
        letters = text.lower().split()
        # An index or a scale is in order, and the days of the week have no vowel.
        if letters != sorted(letters) and set(letters) & set("aeiou"):
            message = "The word has a space after each letter"
            yield PendingFinding("spaced-letters", block["ref"], message, {"text": text})
