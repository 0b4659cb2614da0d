"""SARIF 2.1.0, within what GitHub code scanning accepts.

GitHub closes each alert that an upload to its category lacks, and rejects a run with `executionSuccessful: false`. So
the results of the previous upload that were not rechecked are repeated. If that upload is unknown, a scan with a
missing page or audit goes to a provisional category of its own, and the next complete scan empties that category.
"""

import hashlib
import json
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from cwac_mcp.analysis.changes import iterate_changes
from cwac_mcp.analysis.coverage import format_count
from cwac_mcp.analysis.fixes import get_fix_advice
from cwac_mcp.analysis.index import ResultIndex
from cwac_mcp.analysis.rechecks import Rechecker
from cwac_mcp.analysis.records import IMPACT_WEIGHT_SQL, ScanFindings, ScanRecord, StoredFindings
from cwac_mcp.analysis.scan_reply import is_web_url
from cwac_mcp.analysis.summary import Summary
from cwac_mcp.model.finding import Rule
from cwac_mcp.model.fingerprint import strip_names
from cwac_mcp.model.urls import split_url
from cwac_mcp.replies import truncate_text
from cwac_mcp.reports.files import open_report_file
from cwac_mcp.reports.sarif_history import (
    TOOL_NAME,
    PreviousUpload,
    SarifObject,
    format_location,
    get_location_host,
    read_previous_upload,
)
from cwac_mcp.results.formats import parse_wcag_criteria

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
MAX_RESULTS = 5_000
"""GitHub's limit for the results of one run."""
MAX_NOTIFICATIONS = 100
LEVELS = {"moderate": "warning", "minor": "note"}


def write_sarif(path: Path, index: ResultIndex, summary: Summary, previous_path: Path | None = None) -> Path:
    """Write the scan of `index` to `path`. `previous_path` is the SARIF file of the previous upload, if it exists."""
    query = "SELECT base_url FROM sites UNION SELECT min(url) FROM pages GROUP BY site"
    site_urls = [url for (url,) in index.query(query)]
    previous = read_previous_upload(previous_path, site_urls) if previous_path else None
    results = _ResultSet(index)
    if previous:
        results.add_open_alerts(previous)
    results.add_worst_issues()
    is_incomplete = summary.partial or bool(summary.coverage.incomplete_sites)
    is_provisional = is_incomplete and (previous is None or previous.is_provisional)

    provisional_category = {"automationDetails": {"id": f"{TOOL_NAME}-provisional-{_hash_settings(index)}/"}}
    run = _create_run(results.rules, results.results, _list_warnings(summary, results, is_provisional))
    run["properties"] = {
        "scanId": summary.scan_id,
        "scanMode": summary.scan_mode,
        "totalIssues": summary.total_issues,
        "hosts": sorted(set(map(get_location_host, site_urls))),
    }
    runs = [run | provisional_category] if is_provisional else [run, _create_run({}, [], []) | provisional_category]
    with open_report_file(path) as file:
        file.write(json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": runs}, ensure_ascii=False))
    return path


class _ResultSet:
    """At most MAX_RESULTS results, with their rules."""

    def __init__(self, index: ResultIndex) -> None:
        self.rules: dict[str, SarifObject] = {}
        self.results: list[SarifObject] = []
        self.row_ids: set[int] = set()
        """The index rows of the scan's issues that have a result."""
        self._index = index
        self._findings = ScanFindings(index)
        self._settings = self._findings.settings.model_dump(mode="json", exclude_defaults=True)
        self._fingerprints: set[str] = set()
        self._repeat_counts: Counter[str] = Counter()

    def add_open_alerts(self, previous: PreviousUpload) -> None:
        """Add each result of `previous` that is not fixed, under its earlier location and fingerprint."""
        rechecker = Rechecker(ScanFindings(self._index, previous.compute_page_key))
        for change in iterate_changes(StoredFindings(previous.issues), rechecker):
            if change.earlier is None or change.kind == "fixed" or len(self.results) == MAX_RESULTS:
                continue
            result = change.earlier.source
            fingerprint = result["partialFingerprints"]["primaryLocationLineHash"]
            uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            if change.later is None:
                self.rules.setdefault(result["ruleId"], previous.rules[result["ruleId"]])
                self.results.append(result | {"properties": result["properties"] | {"rechecked": False}})
                self._fingerprints.add(fingerprint)
            elif fingerprint not in self._fingerprints:
                self._add_issue(change.later, uri, fingerprint)

    def add_worst_issues(self) -> None:
        """Fill the remaining capacity with the scan's other issues, worst first."""
        records = self._findings.select(
            f"""found.rowid IN (
                  SELECT issues.rowid FROM issues JOIN rules ON rules.id = issues.rule
                  WHERE issues.rowid NOT IN (SELECT value FROM json_each(?))
                  ORDER BY {IMPACT_WEIGHT_SQL} DESC, issues.rowid LIMIT ?)""",
            json.dumps(list(self.row_ids)),
            MAX_RESULTS - len(self.results),
        )
        for record in records:
            uri = format_location(record.page.url)
            self._add_issue(record, uri, self._allocate_fingerprint(record, uri))

    def _allocate_fingerprint(self, record: ScanRecord, uri: str) -> str:
        url, viewport = split_url(record.page.url), record.page.viewport
        identity = (uri, (url.query, url.fragment), record.finding.rule.id, viewport.width, viewport.height)
        digest = hashlib.sha256(repr((*identity, strip_names(record.fingerprint.html))).encode()).hexdigest()[:32]
        while True:
            self._repeat_counts[digest] += 1
            if (fingerprint := f"{digest}:{self._repeat_counts[digest]}") not in self._fingerprints:
                return fingerprint

    def _add_issue(self, record: ScanRecord, uri: str, fingerprint: str) -> None:
        if (rule := record.finding.rule).id not in self.rules:
            self.rules[rule.id] = _create_rule(rule)
        self.results.append(_create_result(record, uri, fingerprint, self._settings))
        self.row_ids.add(record.source.row_id)
        self._fingerprints.add(fingerprint)


def _create_run(rules: dict[str, SarifObject], results: list[SarifObject], warnings: list[str]) -> SarifObject:
    rule_indexes = {rule_id: rule_index for rule_index, rule_id in enumerate(rules)}
    notifications = [{"level": "warning", "message": {"text": _escape_message(text)}} for text in warnings]
    return {
        "tool": {"driver": {"name": TOOL_NAME, "version": version("cwac-mcp"), "rules": list(rules.values())}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [result | {"ruleIndex": rule_indexes[result["ruleId"]]} for result in results],
    }


def _hash_settings(index: ResultIndex) -> str:
    """Return a digest of what the scan was asked to test. GitHub refuses two uploads of one job to one category."""
    plan = index.scan.plan
    sites = sorted({format_location(base_url) for (base_url,) in index.query("SELECT base_url FROM sites")})
    settings = plan and (
        plan.audits,
        [viewport.size_text for viewport in plan.viewports],
        plan.options.tags,
        plan.include,
        plan.exclude,
        sorted({need for site in plan.sites for need in site.needs}),
    )
    return hashlib.sha256(repr((sites, settings)).encode()).hexdigest()[:8]


def _create_rule(rule: Rule) -> SarifObject:
    criteria = parse_wcag_criteria(rule.tags)
    descriptor = {
        "id": rule.id,
        "name": rule.id.title().replace("-", ""),
        "shortDescription": {"text": truncate_text(rule.help or rule.id, 1000)},
        "fullDescription": {"text": truncate_text(rule.description or rule.id, 1000)},
        "help": {"text": get_fix_advice(rule.id) or rule.help or rule.id},
        "defaultConfiguration": {"level": LEVELS.get(rule.impact, "error")},
        "properties": {"tags": ["accessibility", *dict.fromkeys(f"WCAG {number}" for number in criteria[:9])]},
    }
    return descriptor | ({"helpUri": rule.help_url} if is_web_url(rule.help_url) else {})


def _create_result(record: ScanRecord, uri: str, fingerprint: str, settings: SarifObject) -> SarifObject:
    rule, element, viewport = record.finding.rule, record.finding.element, record.page.viewport.dimensions
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1, "snippet": {"text": element.html}}
    location: SarifObject = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
    message = f"{rule.help}. On {record.page.url} at {viewport}"
    if element.target:
        message += f", element {truncate_text(element.target, 300)}"
        location["logicalLocations"] = [{"fullyQualifiedName": element.target, "kind": "element"}]
    return {
        "ruleId": rule.id,
        "level": LEVELS.get(rule.impact, "error"),
        "message": {"text": _escape_message(message)},
        "locations": [location],
        # GitHub reads only the first, and cannot compute it for a location that is not a file.
        "partialFingerprints": {"primaryLocationLineHash": fingerprint, "cwacIssue/v1": fingerprint},
        "properties": {
            "issueId": record.source.issue_id,
            "impact": rule.impact,
            "url": record.page.url,
            "viewport": viewport,
            "context": element.context,
            "inDialog": record.finding.is_in_dialog,
            "settings": settings,
        },
    }


def _escape_message(text: str) -> str:
    """Escape `text` for a SARIF message, in which brackets make a link and braces a placeholder."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")


def _list_warnings(summary: Summary, results: _ResultSet, is_provisional: bool) -> list[str]:
    warnings = list(summary.notes)
    if is_provisional:
        warnings.append("A page or an audit is missing, so these results go to a provisional category.")
    if repeated_count := len(results.results) - len(results.row_ids):
        warnings.append(f"Results of the previous upload that were not rechecked: {repeated_count:,}.")
    if summary.total_issues > len(results.row_ids):
        warnings.append(f"Only {len(results.row_ids):,} of {summary.total_issues:,} issues are here.")
    warnings += [
        f"{site.base_url} was not scanned: {site.reason}"
        for site in summary.coverage.incomplete_sites
        if site.state == "not_scanned"
    ]
    warnings += [
        f"{format_count(item.pages, 'page')} {item.outcome}, such as {item.example_url}: {item.reason}"
        for item in summary.coverage.not_tested
    ]
    return warnings[:MAX_NOTIFICATIONS]
