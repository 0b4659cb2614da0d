"""The content audit: failures of wording, language, structure, forms and media that markup rules cannot detect."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.content import forms, languages, media, structure, wording
from cwac_mcp.audits.content.facts import ContentFacts
from cwac_mcp.audits.evidence import EVIDENCE, deduplicate_findings, open_documents
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import create_issue_table

_NAMES = Script.from_sibling(__file__, "names.js", EVIDENCE)
_READERS = [Script.from_sibling(__file__, f"{name}.js", _NAMES) for name in ("text", "tables", "forms", "media")]
CAPTURE = Script.from_sibling(__file__, "capture.js", *_READERS)
WATCH_MS = (media.MOTION_SECONDS + 1.2) * 1000

EVALUATORS = (
    wording.evaluate_images,
    wording.evaluate_links,
    wording.evaluate_frames,
    wording.evaluate_instructions,
    languages.evaluate_languages,
    structure.evaluate_headings,
    structure.evaluate_lists,
    structure.evaluate_tables,
    structure.evaluate_css_text,
    structure.evaluate_spaced_letters,
    forms.evaluate_labels,
    forms.evaluate_groups,
    forms.evaluate_input_assistance,
    media.evaluate_players,
    media.evaluate_motion,
)


async def run_content_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    documents, gaps = await open_documents(tab, options)
    result = AuditResult(gaps=gaps)
    for document in documents:
        is_frame = document.frame is not None
        request = {"vagueLinks": wording.VAGUE_LINKS, "watchMs": 0 if is_frame else WATCH_MS}
        with document.catch_frame_error(gaps):
            page = await document.world.call(CAPTURE, "cwac.captureContent", request, returns=ContentFacts)
            evaluators = EVALUATORS if is_frame else (wording.evaluate_title, *EVALUATORS)
            findings = deduplicate_findings(finding for evaluate in evaluators for finding in evaluate(page))
            await document.add_findings(result, findings)
    return result


AUDIT = Audit(create_issue_table("content_audit"), "ContentAudit", run_content_audit, viewports="widest")
