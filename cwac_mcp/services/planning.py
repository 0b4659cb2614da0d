"""Building a scan's plan from a request and a template or an earlier scan, and selecting its engine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cwac_mcp.browser.executables import find_browser
from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import MAX_SITES, ScanRequest, SiteRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.config.templates import Template, load_template
from cwac_mcp.engines.cwac.checkout import evaluate_support, require_support
from cwac_mcp.model.credential_patterns import REDACTED, redact_credentials
from cwac_mcp.model.errors import InvalidInputError, SetupError
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.model.plan import MAX_PAGES_PER_SITE, ScanMode, ScanPlan, Site
from cwac_mcp.model.urls import get_storable_url, parse_url, split_url
from cwac_mcp.results.directory import Scan
from cwac_mcp.security.address_policy import is_metadata, is_public, parse_literal_address
from cwac_mcp.security.credentials import CredentialParameters, Credentials
from cwac_mcp.services.logins import build_logins, restore_logins
from cwac_mcp.services.registry import ScanRegistry
from cwac_mcp.services.validation import check_audit_name, check_options, check_plugins
lazy from cwac_mcp.config.site_list import read_site_list
lazy from cwac_mcp.services.rescans import get_rescan_sites, read_scan_settings


@dataclass
class ScanTargets:
    """The sites of a scan, their logins by URL, and messages about the site list."""

    sites: list[Site]
    logins: dict[str, Credentials]
    row_errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rescan_of: str | None = None


def build_scan_plan(request: ScanRequest, registry: ScanRegistry, access: AccessPolicy) -> tuple[ScanPlan, ScanTargets]:
    access.validate_path_parameter("sites_file", request.sites_file)
    access.validate_path_parameter("template", request.template)
    check_audit_name(request.audit_name or "")
    earlier = registry.get_scan(request.rescan_of) if request.rescan_of is not None else None
    template = _resolve_template(request, earlier, registry.settings.cwac_template)
    targets = _build_rescan_targets(request, earlier, access) if earlier else _build_targets(request, access)
    _check_addresses(targets.sites, access)
    plan = ScanPlan(
        audit_name=(request.audit_name or "").strip() or _get_default_name(request, earlier, targets.sites),
        sites=tuple(
            site.model_copy(update={"needs": login.needs if (login := targets.logins.get(site.url)) else ()})
            for site in targets.sites
        ),
        audits=tuple(key for key, is_enabled in template.plugins.items() if is_enabled),
        viewports=template.viewports,
        options=template.options,
        private_sites=access.private_sites,
        **template.model_dump(include=set(ScanPlan.model_fields)),
    )
    redacted_lists = {
        "include": tuple(map(_redact_pattern, plan.include)),
        "exclude": tuple(map(_redact_pattern, plan.exclude)),
        "allow_unsafe_urls": tuple(map(redact_credentials, plan.allow_unsafe_urls)),
    }
    return plan.model_copy(update=redacted_lists), targets


def select_engine(engine: Literal["auto"] | ScanMode, plan: ScanPlan, settings: Settings) -> tuple[ScanMode, str]:
    """Return the engine that runs `plan` when `engine` is requested, and the reason. Raises if it cannot run."""
    if engine == "cwac":
        require_support(plan, settings)
        return "cwac", "CWAC was requested."
    if engine == "playwright":
        reason = "Playwright was requested."
    elif settings.cwac_cluster:
        reason = "CWAC_CLUSTER is set, and only Playwright runs on a cluster."
    else:
        is_supported, reason = evaluate_support(plan, settings)
        if is_supported:
            return "cwac", reason
    if not settings.cwac_cluster:
        try:
            find_browser(settings.cwac_browser)
        except SetupError as error:
            raise SetupError(f"{error}\n(The engine is Playwright. {reason})") from None
    return "playwright", reason


def _redact_pattern(pattern: str) -> str:
    """Return `pattern` with a wildcard in place of each credential, so that it still matches the same URLs."""
    # Each literal part may begin in the middle of a query.
    redacted = "*".join(redact_credentials(f"?{part}")[1:] for part in pattern.split("*"))
    if redacted == pattern:
        return pattern
    is_substring = "*" not in pattern and not pattern.startswith(("/", "http://", "https://"))
    return (f"*{redacted}*" if is_substring else redacted).replace(REDACTED, "*")


def _check_addresses(sites: list[Site], access: AccessPolicy) -> None:
    """Reject each of `sites` whose host is a forbidden IP literal. The egress proxy checks host names later."""
    for site in sites:
        if address := parse_literal_address(split_url(site.url).hostname):
            if is_metadata(address):
                raise InvalidInputError(f"{site.url} is a cloud metadata address, which is never scanned.")
            if not access.private_sites and not is_public(address):
                raise InvalidInputError(
                    f"{site.url} is a private address, and this shared server scans only public sites. "
                    "Run cwac-mcp on your own machine, or ask the operator to allow them."
                )


def _resolve_template(request: ScanRequest, earlier: Scan | None, default_template: str) -> Template:
    if earlier and not request.template:
        base = read_scan_settings(earlier)
    else:
        base = load_template(request.template or default_template)
    overrides = request.model_dump(include=set(Template.model_fields), exclude_none=True)
    plugins = base.plugins | (request.plugins or {})
    check_plugins(plugins)
    template = Template.model_validate(base.model_dump() | overrides | {"plugins": plugins})
    check_options(template.options)
    if not any(plugins.values()):
        raise InvalidInputError("Every plugin is off. Enable one in plugins, such as axe_core_audit.")
    if template.max_links_per_domain > MAX_PAGES_PER_SITE:
        raise InvalidInputError(f"max_links_per_domain exceeds the limit of {MAX_PAGES_PER_SITE:,}. 0 selects it.")
    if len({size.size_text for size in template.viewports}) < len(template.viewports):
        raise InvalidInputError("Two of viewport_sizes have the same size, so each issue would count twice.")
    return template


def _build_targets(request: ScanRequest, access: AccessPolicy) -> ScanTargets:
    sites_by_source, row_errors, notes = {}, [], []
    for index, site in enumerate(request.urls or ()):
        try:
            sites_by_source[f"urls[{index}]"] = site.model_copy(update={"url": parse_url(site.url)})
        except InvalidInputError as error:
            raise InvalidInputError(f"urls[{index}]: {error}") from None
    if request.sites_file:
        site_list = read_site_list(request.sites_file)
        sites_by_source |= site_list.sites
        row_errors, notes = site_list.row_errors, list(site_list.notes)
    if not sites_by_source:
        alternatives = " or ".join(map(format_name, ("sites_file", "rescan_of")))
        raise InvalidInputError(f"There is nothing to scan. Pass urls, {alternatives}.")
    if len(sites_by_source) > MAX_SITES:
        raise InvalidInputError(f"{len(sites_by_source):,} sites exceed the limit of {MAX_SITES:,} for one scan.")

    merged: dict[str, SiteRequest] = {}
    first_sources: dict[str, str] = {}
    for source, site in sites_by_source.items():
        url = get_storable_url(site.url)
        if first_sources.setdefault(url, source) != source:
            notes.append(f"{url} is at {first_sources[url]} and again at {source}. It is scanned once.")
        merged[url] = _merge_sites(url, merged[url], site) if url in merged else site
    sites = [
        Site(url=url, organisation=site.organisation.strip() or split_url(url).host, sector=site.sector.strip())
        for url, site in merged.items()
    ]
    return ScanTargets(sites, build_logins(list(merged.values()), request, access), row_errors, notes)


def _merge_sites(url: str, first: SiteRequest, second: SiteRequest) -> SiteRequest:
    """Fill the empty fields of `first` from `second`, so that `urls` can add a login to a site of `sites_file`."""
    kept, added = ({name: value for name, value in site if value not in (None, "", url)} for site in (first, second))
    if any(kept[name] != added[name] for name in kept.keys() & added.keys() - {"organisation", "sector"}):
        raise InvalidInputError(f"{url} is listed twice with different logins. Use a separate scan for each.")
    return first.model_copy(update=added | kept)


def _build_rescan_targets(request: ScanRequest, earlier: Scan, access: AccessPolicy) -> ScanTargets:
    rescan_of = format_name("rescan_of")
    for name in ("sites_file", "max_links_per_domain", "include", "exclude"):
        if getattr(request, name) is not None:
            raise InvalidInputError(f"{rescan_of} audits the earlier scan's pages, so it takes no {format_name(name)}.")
    if earlier.status == "running":
        raise InvalidInputError(f"Cannot rescan {earlier.scan_id}: it is still running. Wait for it, or cancel it.")
    requested_sites = [site.model_copy(update={"url": parse_url(site.url)}) for site in request.urls or ()]
    for site in requested_sites:
        if not build_logins([site], CredentialParameters(), access):
            raise InvalidInputError(
                f"{rescan_of} audits every site of scan {earlier.scan_id}, and `urls` only passes logins, but "
                f"{site.url} has none. To rescan that site alone, scan it without {rescan_of}, and compare the scans."
            )
    earlier_sites = get_rescan_sites(earlier)
    # A start URL in a format 1 scan holds its credentials. They become its login, and stay out of the new plan.
    stored_logins = [SiteRequest(url=site.url) for site in earlier_sites if get_storable_url(site.url) != site.url]
    sites = [site.model_copy(update={"url": get_storable_url(site.url)}) for site in earlier_sites]
    return ScanTargets(
        sites, restore_logins(sites, stored_logins + requested_sites, request, access), rescan_of=earlier.scan_id
    )


def _get_default_name(request: ScanRequest, earlier: Scan | None, sites: list[Site]) -> str:
    if earlier:
        return earlier.audit_name
    if request.sites_file:
        return Path(request.sites_file).stem[:100]
    return split_url(sites[0].url).host if len(sites) == 1 else f"{len(sites)} sites"
