"""The language audit: reading grades for the English text of a page's main content."""

from typing import Any
from weakref import WeakKeyDictionary

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.language.grades import compute_grades
from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY, Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results import formats

HELP_URL = (
    "https://www.digital.govt.nz/standards-and-guidance/design-and-ux/content-design-guidance/writing-style/"
    "plain-language/"
)
_READABILITY = VENDOR_DIRECTORY / "readability"
SURVEY = Script.from_sibling(__file__, "survey.js", Script(_READABILITY / "Readability-readerable.js"))
MAIN_TEXT = Script.from_sibling(__file__, "main_text.js", SURVEY, Script(_READABILITY / "Readability.js"))

_grade_cache: WeakKeyDictionary[Tab, tuple[str, list[dict[str, Any]]]] = WeakKeyDictionary()
"""Each tab's last fingerprint and its rows. Most pages have the same text at every viewport."""


async def grade_page(tab: Tab, options: AuditOptions) -> AuditResult:
    """Return one row of reading grades, or no row if the page has too little English prose."""
    fingerprint = await tab.call(SURVEY, "cwac.language.fingerprint", returns=str | None)
    if fingerprint is None:
        return AuditResult()
    cached_fingerprint, rows = _grade_cache.get(tab, ("", []))
    if fingerprint != cached_fingerprint:
        grades = compute_grades(await tab.call(MAIN_TEXT, "cwac.language.mainText", returns=list[str]))
        rows = [{**grades.build_cells(), "helpUrl": HELP_URL}] if grades else []
        _grade_cache[tab] = fingerprint, rows
    return AuditResult(rows=[dict(row) for row in rows])


AUDIT = Audit(formats.LANGUAGE, "LanguageAudit", grade_page)
