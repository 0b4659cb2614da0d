"""Reading scan format 1, whose page outcomes and coverage gaps have a message and no code."""

import re
from collections.abc import Iterator, Mapping

from cwac_mcp.model.reasons import CoverageGap, FailureCode, GapCode
from cwac_mcp.results.formats import Table, format_gap_cells
from cwac_mcp.results.reader import ResultFile

_FORMAT_2_COLUMNS = ("scope", "rules", "target", "reason_code")
_FAILURE_PATTERNS = {
    FailureCode.ROBOTS_DISALLOWED: r"(it redirected, and )?robots\.txt disallows it",
    FailureCode.ROBOTS_UNAVAILABLE: r"(it redirected, and )?robots\.txt ",
    FailureCode.NOT_HTML: "not HTML",
    FailureCode.DUPLICATE: "the same page as",
    FailureCode.EXCLUDED: "left out by include",
    FailureCode.CRAWLER_TRAP: "crawler trap",
    FailureCode.CRAWL_LIMIT: r"[\d,]+ of the site's URLs",
    FailureCode.LOGIN_REQUIRED: "it redirected to a login page",
    FailureCode.OUT_OF_SCOPE: "it redirected (to another origin|to a page of|out of)",
    FailureCode.BOT_CHALLENGE: "a bot filter's|the site is blocking",
    FailureCode.RATE_LIMITED: "the host asks",
    FailureCode.LOGIN_LOST: "the login was lost",
    FailureCode.LOGIN_FAILED: "the login |before step|the browser refused",
    FailureCode.SECRET_MISSING: "its address holds a secret",
    FailureCode.NO_CONTENT: "the server answered with no page",
    FailureCode.EMPTY_PAGE: "it stayed an empty shell|its scripts replaced it",
    FailureCode.TOO_LARGE: r"it has [\d,]+ elements",
    FailureCode.PAGE_REPLACED: "the page went to another address",
    FailureCode.REDIRECT_FAILED: "it redirected to a page that did not|its scripts keep|net::ERR_TOO_MANY_REDIRECTS",
    FailureCode.ADDRESS_REFUSED: "refused: ",
    FailureCode.UNAUTHORIZED: "net::ERR_INVALID_AUTH_CREDENTIALS",
    FailureCode.CERTIFICATE_INVALID: "net::ERR_CERT",
    FailureCode.NAME_NOT_RESOLVED: "net::ERR_NAME_NOT_RESOLVED",
    FailureCode.CONNECTION_REFUSED: "net::ERR_CONNECTION_REFUSED",
    FailureCode.TIMEOUT: "timed out|page after page timed out|TimeoutException",
    FailureCode.CONNECTION_FAILED: "net::ERR_|could not connect|the connection failed|no response",
    FailureCode.BROWSER_FAILED: r"the tab crashed|the browser |\d+ workers in turn",
}
"""Each is matched at the start of the message. The first that matches decides."""
_SUBTREE_CODES = {
    "frame": GapCode.FRAME_NOT_TESTED,
    "embedded page": GapCode.EMBEDDED_PAGE,
    "shadow root of": GapCode.CLOSED_SHADOW_ROOT,
}
_GAP_PATTERNS = {
    GapCode.FRAME_NOT_TESTED: r"^the controls inside [\d,]+ frames",
    GapCode.FINDING_LIMIT: r"^[\d,]+ \w+ past the limit",
    GapCode.SAMPLING_LIMIT: " lie beyond ",
    GapCode.INTERACTION_SKIPPED: "were not tried, as|could not be compared, as|did not open on a page",
}


def parse_failure_code(message: str) -> FailureCode:
    message = message.removeprefix("not tried: ")
    if status := re.match(r"HTTP (\d{3})\b", message):
        return FailureCode.from_http_status(int(status[1]))
    codes = (code for code, pattern in _FAILURE_PATTERNS.items() if re.match(pattern, message))
    return next(codes, FailureCode.UNKNOWN)


def parse_coverage_gap(kind: str, message: str) -> CoverageGap:
    """Return the gap for the `kind` and `reason` cells of a coverage gap. An unknown message covers its whole audit."""
    if kind == "ignored":
        return CoverageGap(GapCode.IGNORED, message)
    if subtree := re.match(rf"({'|'.join(_SUBTREE_CODES)}) (/(?:\[@id='.*?'\]|[^\[]|\[\d+\])*?): ", message, re.S):
        return CoverageGap(_SUBTREE_CODES[subtree[1]], message, target=subtree[2])
    if rule := re.match(r"rule ([\w-]+): ", message):
        return CoverageGap(GapCode.RULE_FAILED, message, rules=(rule[1],))
    codes = (code for code, pattern in _GAP_PATTERNS.items() if re.search(pattern, message))
    return CoverageGap(next(codes, GapCode.AUDIT_FAILED), message)


def upgrade_row(row: Mapping[str, str]) -> dict[str, str]:
    """Return a row of `page_outcomes.csv` or `coverage_gaps.csv` with the columns that format 2 added."""
    if "kind" in row:
        return {**row, **format_gap_cells(parse_coverage_gap(row["kind"], row["reason"]))}
    return {**row, "reason_code": "" if row["outcome"] == "audited" else parse_failure_code(row["reason"])}


def read_upgraded_rows(files: Mapping[str, ResultFile], table: Table) -> Iterator[dict[str, str]]:
    """Yield the rows of PAGE_OUTCOMES or COVERAGE_GAPS in `files` with the current columns, from either format."""
    if (file := files.get(table.name)) is None or (header := file.read_header()) is None:
        return
    is_current = "reason_code" in header.columns
    columns = [column for column in table.columns if is_current or column not in _FORMAT_2_COLUMNS]
    rows = (dict(zip(columns, cells, strict=True)) for cells in file.read_rows(columns))
    yield from rows if is_current else map(upgrade_row, rows)
