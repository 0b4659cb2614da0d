"""The baseline: a file of known issues that a team commits, so that only new ones fail a build."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from cwac_mcp.analysis.changes import FindingChange, iterate_changes
from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.analysis.rechecks import Rechecker
from cwac_mcp.analysis.records import DetectionSettings, FindingRecord, ScanFindings, StoredFindings
from cwac_mcp.engines.cwac.quirks import decode_path
from cwac_mcp.files import write_atomically
from cwac_mcp.model.credential_patterns import REDACTED, redact_credentials
from cwac_mcp.model.errors import CwacError, InvalidInputError
from cwac_mcp.model.finding import ElementLocation, Finding, PageTarget, Rule
from cwac_mcp.model.fingerprint import Fingerprint
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.plan import StoredModel, parse_viewport
from cwac_mcp.model.urls import split_url
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan

BASELINE_VERSION = 2
CREATE_ADVICE = "Make one with: cwac-mcp baseline latest"


class BaselineEntry(StoredModel):
    page: str = Field(alias="page", description="Its path if the scan covered one host, and otherwise its URL")
    rule: str = Field(alias="rule")
    viewport: str = Field(alias="viewport", description="Such as 1280x800")
    html: str = Field(alias="html", description="With * for each generated name")
    target: str = Field(alias="target")
    context: str = Field("", alias="context")
    is_truncated: bool = Field(False, alias="cut", description="Whether html may have lost its end")
    in_dialog: bool = Field(False, alias="in_dialog", description="Since version 2: whether it is in a consent dialog")
    settings: DetectionSettings | None = Field(
        None, alias="settings", description="Since version 2: overrides the file's"
    )


class Baseline(StoredModel):
    cwac_mcp_baseline: Literal[1, 2] = Field(alias="cwac_mcp_baseline")
    settings: DetectionSettings = Field(DetectionSettings(), alias="settings", description="Since version 2")
    issues: list[BaselineEntry] = Field(alias="issues")


EMPTY_BASELINE = Baseline(cwac_mcp_baseline=BASELINE_VERSION, issues=[])


@dataclass(frozen=True)
class BaselineUpdate:
    entry_count: int
    retained_count: int
    """The entries that were kept because the scan did not recheck them."""


class BaselineMatcher:
    """Matches the scan of `index` with `baseline`."""

    def __init__(self, index: ResultIndex, baseline: Baseline) -> None:
        hosts = {split_url(base_url).host for (base_url,) in index.query("SELECT base_url FROM sites")}
        self.uses_paths = len(hosts) == 1 and all(entry.page.startswith("/") for entry in baseline.issues)
        self.known_findings = StoredFindings(_create_record(entry, baseline) for entry in baseline.issues)
        self._rechecker = Rechecker(ScanFindings(index, self.compute_page_key, mask_names=True))

    def format_page(self, url: str) -> str:
        """Return the `page` of an entry for `url`. A path serves any port or preview address."""
        parts = split_url(url)
        path = decode_path(parts.path)
        empty_origin = "//" if path.startswith("//") else ""
        return parts._replace(origin=empty_origin if self.uses_paths else parts.origin.lower(), path=path).url

    def compute_page_key(self, url: str) -> str:
        return compute_url_key(self.format_page(url))

    def iterate_changes(self) -> Iterator[FindingChange[BaselineEntry]]:
        return iterate_changes(self.known_findings, self._rechecker)


def load_baseline(path: Path) -> Baseline:
    """Return the baseline at `path`, or raise InvalidInputError."""
    try:
        return Baseline.model_validate_json(path.read_text(encoding=formats.ENCODING))
    except OSError as error:
        raise InvalidInputError(
            f"The baseline {path} cannot be read: {error.strerror}. {CREATE_ADVICE} {path}"
        ) from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"The baseline {path} is not UTF-8. Save it as UTF-8.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = " ".join(filter(None, [".".join(map(str, first_error["loc"])), first_error["msg"]]))
        raise InvalidInputError(
            f"{path} is not a baseline ({cause}). Correct it, or delete it. {CREATE_ADVICE} {path}"
        ) from None


def load_baseline_for_update(path: Path) -> Baseline:
    """Return the baseline at `path`, or an empty one if the file is absent or empty."""
    return load_baseline(path) if path.exists() and path.stat().st_size else EMPTY_BASELINE


def write_baseline(scan: Scan, path: Path) -> BaselineUpdate:
    """Write the issues of `scan` to `path`, and keep each entry already there that `scan` did not recheck.

    Each issue is one sorted line with no generated names, so that a diff shows only real changes.
    """
    if scan.partial:
        raise InvalidInputError(f"Scan {scan.scan_id} is {scan.status}. A baseline needs a complete scan.")
    baseline, settings = load_baseline_for_update(path), DetectionSettings.from_scan(scan)
    entries, retained_count = [], 0
    with open_index(scan) as index:
        matcher = BaselineMatcher(index, baseline)
        if not matcher.uses_paths and any(entry.page.startswith("/") for entry in baseline.issues):
            raise InvalidInputError(f"The baseline {path} is for one host, and the scan has several. Give a new file.")
        for change in matcher.iterate_changes():
            earlier, later = change.earlier, change.later
            if later:
                is_same_page = earlier and earlier.page_key == later.page_key
                page = earlier.page.url if earlier and is_same_page else matcher.format_page(later.page.url)
                entries.append(_create_entry(page, later, settings))
            elif earlier and change.kind == "not_rechecked":
                entries.append(_create_entry(earlier.page.url, earlier, settings))
                retained_count += 1
    lines = sorted(_serialize_model(entry) for entry in entries)
    head = f'{{"cwac_mcp_baseline": {BASELINE_VERSION}, "settings": {_serialize_model(settings)}, "issues": ['
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, (head + ",".join(f"\n  {line}" for line in lines) + "\n]}\n").encode())
    except OSError as error:
        raise CwacError(f"The baseline {path} could not be written: {error.strerror}.") from None
    return BaselineUpdate(len(lines), retained_count)


def _create_record(entry: BaselineEntry, baseline: Baseline) -> FindingRecord[BaselineEntry]:
    """Return the record for `entry`. A version 1 file may hold credentials that a scan now redacts."""
    page, page_key = _parse_page(entry.page, entry.viewport)
    html = redact_credentials(entry.html).replace(REDACTED, "*")
    element = ElementLocation(entry.target, html, entry.context)
    finding = Finding(Rule(entry.rule), element, {"dialog": True} if entry.in_dialog else {})
    fingerprint = Fingerprint(entry.target, html, entry.context, entry.is_truncated)
    settings = entry.settings or baseline.settings
    return FindingRecord(finding, page, page_key, fingerprint, settings, entry)


@lru_cache(maxsize=64)
def _parse_page(page: str, viewport: str) -> tuple[PageTarget, str]:
    """Return the target and the page key for an entry's `page` and `viewport`."""
    url = redact_credentials(page)
    return PageTarget(url, parse_viewport(viewport)), compute_url_key(url)


def _create_entry(page: str, record: FindingRecord[Any], file_settings: DetectionSettings) -> BaselineEntry:
    return BaselineEntry(
        page=redact_credentials(page),
        rule=record.finding.rule.id,
        viewport=record.page.viewport.dimensions,
        html=record.fingerprint.html,
        target=record.fingerprint.target,
        context=record.fingerprint.context,
        is_truncated=record.fingerprint.is_truncated,
        in_dialog=record.finding.is_in_dialog,
        settings=None if record.settings == file_settings else record.settings,
    )


def _serialize_model(model: BaseModel) -> str:
    return json.dumps(model.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False)
