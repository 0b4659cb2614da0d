"""The scan, resume and analyze requests, which the MCP tools and the command line both build."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cwac_mcp.config.templates import DeadlineHours, EntryLimit, IgnoreEntry, UrlPattern, ViewportSizes, load_template
from cwac_mcp.model.plan import ConsentAction, Standard
from cwac_mcp.security.credentials import CredentialParameters

MAX_SITES = 10_000
MAX_NAME_LENGTH = 300


def _list_plugins(*, is_on: bool) -> str:
    """Return the plugin keys whose value in the default template is `is_on`, joined by commas."""
    return ", ".join(key for key, value in load_template("default").plugins.items() if value == is_on)


class SiteRequest(CredentialParameters):
    """A site, with a login of its own if it needs one."""

    url: str = Field(repr=False)
    organisation: str = Field("", max_length=MAX_NAME_LENGTH)
    sector: str = Field("", max_length=MAX_NAME_LENGTH)


def _normalize_site(site: Any) -> Any:
    if isinstance(site, dict):
        return {"organisation" if name == "organization" else name: value for name, value in site.items()}
    return {"url": site} if isinstance(site, str) else site


def _coerce_to_list(value: Any) -> Any:
    """Return `value` as a list if it is one entry, or a list as JSON text, which some clients send."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            entries = json.loads(value)
            if all(isinstance(entry, str | dict) for entry in entries):
                return entries
    return [value] if isinstance(value, str | dict) else value


_Site = Annotated[SiteRequest, BeforeValidator(_normalize_site, json_schema_input_type=str | SiteRequest)]
_OneOrMore = BeforeValidator(_coerce_to_list)
Sites = Annotated[list[_Site] | None, Field(max_length=MAX_SITES), _OneOrMore]
Patterns = Annotated[list[UrlPattern] | None, EntryLimit, _OneOrMore]


class ScanRequest(CredentialParameters):
    urls: Sites = Field(
        None,
        description="Where each site starts: URLs, or objects with url, organisation, sector and the site's own login. "
        "The crawl stays at and below each one's path",
    )
    sites_file: str | None = Field(
        None,
        description="The path of a CSV, .xlsx or .ods file with organisation, url and sector columns, or a URL list",
    )
    audit_name: str | None = Field(None, max_length=100, description="A name for the scan")
    template: str | None = Field(
        None, description="default, quick, thorough, or the path of your own JSON file. Other parameters override it"
    )
    plugins: dict[str, bool] | None = Field(
        None,
        description=f"Audits to turn on or off. On by default: {_list_plugins(is_on=True)}. "
        f"Off: {_list_plugins(is_on=False)}",
    )
    max_links_per_domain: int | None = Field(
        None, ge=0, description="Pages for each site; 50 by default. 1 audits just the URLs given, and 0 every page"
    )
    viewport_sizes: ViewportSizes | None = Field(
        None, description="Name to {width, height}; by default small 320x450 and medium 1280x800"
    )
    engine: Literal["auto", "cwac", "playwright"] = Field(
        "auto", description="auto takes CWAC if it is installed and can do all that is asked, and otherwise Playwright"
    )
    standard: Standard | None = Field(None, description="Each includes those before it; wcag21aa by default")
    best_practices: bool | None = Field(None, description="Also run rules that are not part of WCAG; off by default")
    include: Patterns = Field(None, description="Crawl only URLs that match one of these patterns, such as /docs/*")
    exclude: Patterns = Field(None, description="Leave out URLs that match one of these patterns, such as */archive/*")
    ignore: Annotated[list[IgnoreEntry] | None, EntryLimit, _OneOrMore] = Field(
        None, description="Findings to leave out, and count: a rule id, a CSS selector, or {rule, selector}"
    )
    allow_unsafe_urls: Patterns = Field(
        None, description="Exact URLs to follow although they look as if they change data, such as a delete link"
    )
    consent: ConsentAction | None = Field(
        None, description="What to do with a consent dialog once it has been audited; reject by default"
    )
    follow_robots_txt: bool | None = Field(
        None, description="On by default, except for loopback sites. Turn it off only for a site of your own"
    )
    ignore_https_errors: bool | None = Field(None, description="Accept bad TLS certificates, such as self-signed ones")
    deadline_hours: DeadlineHours | None = Field(
        None, description="Stop after this long, in a state that can be resumed; 72 by default"
    )
    rescan_of: str | None = Field(
        None,
        description="A scan_id: audit its pages again, with its settings. urls then only gives sites their logins",
    )


class ResumeRequest(CredentialParameters):
    scan_id: str = Field(description="A scan's id, a unique prefix of it, or latest")
    urls: Sites = Field(
        None, description="Only to give single sites their logins again: as in cwac_scan, or with a password in the URL"
    )


class AnalyzeRequest(CredentialParameters):
    url: str | None = Field(None, description="The page, such as localhost:3000. Optional only with cdpEndpoint")
    viewportWidth: int | None = Field(None, ge=100, le=7680, description="In CSS pixels; 1280 by default")
    viewportHeight: int | None = Field(None, ge=100, le=7680, description="In CSS pixels; 800 by default")
    selector: str | None = Field(
        None, max_length=2000, description="Audit only what is on and inside this CSS selector"
    )
    template: str | None = Field(
        None, description="A template's name or path. It sets the defaults of the other parameters"
    )
    standard: Standard | None = Field(None, description="wcag22aa, unless the template sets one")
    bestPractices: bool | None = Field(None, description="Also run axe's best-practice rules")
    thorough: bool | None = Field(None, description="Also run the keyboard, zoom, contrast and content audits. Slower")
    consent: ConsentAction | None = Field(
        None, description="What to do with a consent dialog once audited; reject by default"
    )
    screenshot: bool = Field(False, description="Add a screenshot with the failing elements outlined")
    cdpEndpoint: str | None = Field(
        None, description="A browser's debugging address. Its open tab is audited with no reload"
    )
    # These select from a result. They are excluded from the serialized request, which is that result's key.
    rule: str | None = Field(None, exclude=True, description="List only this rule's elements, to see more of them")
    offset: int = Field(0, ge=0, exclude=True, description="How many of each rule's elements to skip")
