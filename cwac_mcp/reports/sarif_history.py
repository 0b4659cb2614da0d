"""Reading the SARIF file of the previous upload, whose results are the alerts that are open on GitHub."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from cwac_mcp.analysis.records import DetectionSettings, FindingRecord
from cwac_mcp.engines.cwac.quirks import decode_path
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.finding import ElementLocation, Finding, PageTarget, Rule
from cwac_mcp.model.fingerprint import Fingerprint
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.plan import parse_viewport
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.address_policy import is_loopback

SarifObject = dict[str, Any]
TOOL_NAME = "cwac-mcp"
_RELEASED_VIEWPORT = re.compile(r" at (\d+x\d+)(?:, element |$)")
"""Release 0.1.0 stored a result's viewport only in its message."""


class _Run(BaseModel):
    tool: SarifObject
    results: list[SarifObject]
    automationDetails: SarifObject | None = None
    properties: SarifObject = {}


class _Log(BaseModel):
    runs: list[_Run]


@dataclass(frozen=True)
class PreviousUpload:
    issues: list[FindingRecord[SarifObject]]
    rules: dict[str, SarifObject]
    compute_page_key: Callable[[str], str]
    is_provisional: bool
    """Whether it went to the provisional category, so that it may lack alerts that are open in the main one."""


def get_location_host(url: str) -> str:
    """Return the host that names `url` in a SARIF location. Every loopback address and port is `localhost`."""
    return "localhost" if is_loopback(url) else split_url(url).host.lower()


@lru_cache
def format_location(url: str) -> str:
    """Return `url` as a relative path, since GitHub refuses a URI whose scheme is not that of the checkout."""
    path = decode_path(split_url(url).path)
    segments = [segment for segment in path.split("/") if segment not in ("", ".", "..")]
    return quote("/".join([get_location_host(url), *segments, *(["index"] if path.endswith("/") else [])]))


def _compute_portless_key(url: str) -> str:
    """Return a page key for `url` that is the same on every loopback port."""
    return f"//{get_location_host(url)}{compute_url_key(url, include_origin=False)}"


def _count_loopback_origins(urls: Iterable[str]) -> int:
    return len({split_url(url).host for url in urls if is_loopback(url)})


def read_previous_upload(path: Path, site_urls: list[str]) -> PreviousUpload | None:
    """Return the results for the hosts of `site_urls` in the SARIF file at `path`.

    Returns None if the file is absent, or is about other hosts. A single loopback site may have changed its port.
    """
    hosts = set(map(get_location_host, site_urls))
    try:
        run = _Log.model_validate_json(path.read_bytes()).runs[0]
        driver = run.tool["driver"]
        if driver["name"] != TOOL_NAME:
            return None
        results = [result for result in run.results if get_location_host(result["properties"]["url"]) in hosts]
        if not results and hosts.isdisjoint(run.properties.get("hosts", ())):
            return None
        rules = {rule["id"]: rule for rule in driver["rules"]}
        result_urls = {result["properties"]["url"] for result in results}
        has_one_port = max(map(_count_loopback_origins, (site_urls, result_urls))) == 1
        compute_key = _compute_portless_key if has_one_port else compute_url_key
        issues = [
            _create_record(_redact_strings(result), compute_key) for result in results if result["ruleId"] in rules
        ]
    except FileNotFoundError:
        return None
    except OSError, ValidationError, LookupError, TypeError, ValueError:
        raise InvalidInputError(
            f"{path} cannot be read as a SARIF report of cwac-mcp, so its alerts cannot be kept open. "
            "Restore it, or delete it."
        ) from None
    return PreviousUpload(issues, rules, compute_key, is_provisional=run.automationDetails is not None)


def _create_record(result: SarifObject, compute_key: Callable[[str], str]) -> FindingRecord[SarifObject]:
    properties, location = result["properties"], result["locations"][0]
    target = location["logicalLocations"][0]["fullyQualifiedName"] if "logicalLocations" in location else ""
    html = location["physicalLocation"]["region"]["snippet"]["text"]
    artifact = location["physicalLocation"]["artifactLocation"]
    artifact["uri"] = quote(artifact["uri"], safe="/%")  # Redaction may have put brackets in it.
    if not isinstance(result["partialFingerprints"]["primaryLocationLineHash"], str):
        raise TypeError("primaryLocationLineHash is not a string")
    element = ElementLocation(target, html, properties.get("context", ""))
    viewport = properties.get("viewport") or _RELEASED_VIEWPORT.findall(result["message"]["text"])[0]
    return FindingRecord(
        finding=Finding(Rule(result["ruleId"]), element, {"dialog": True} if properties.get("inDialog") else {}),
        page=PageTarget(properties["url"], parse_viewport(viewport)),
        page_key=compute_key(properties["url"]),
        fingerprint=Fingerprint.from_element(element),
        settings=DetectionSettings.model_validate(properties.get("settings", {})),
        source=result,
    )


def _redact_strings(value: Any) -> Any:
    """Return the JSON `value` without credentials, which a file of release 0.1.0 may hold."""
    if isinstance(value, dict):
        return {key: _redact_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_strings(item) for item in value]
    return redact_credentials(value) if isinstance(value, str) else value
