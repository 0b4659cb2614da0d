"""The schema of `plan.json`: the plan of a scan, with every default resolved. It holds no secret."""

import re
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cwac_mcp.model.urls import split_url

Standard = Literal["wcag2a", "wcag2aa", "wcag21aa", "wcag22aa", "wcag22aaa"]
Impact = Literal["critical", "serious", "moderate", "minor"]
ScanMode = Literal["cwac", "playwright"]
ScanStatus = Literal["running", "complete", "failed", "cancelled", "interrupted"]
ConsentAction = Literal["reject", "accept", "keep"]
SecretKind = Literal["before", "cookies", "storage_state", "headers", "url_password", "url_credential"]
PageOutcome = Literal["audited", "failed", "blocked", "skipped"]

# axe's tags are not cumulative, so each standard lists all of its own.
STANDARD_TAGS: dict[Standard, tuple[str, ...]] = {
    "wcag2a": ("wcag2a",),
    "wcag2aa": ("wcag2a", "wcag2aa"),
    "wcag21aa": ("wcag2a", "wcag2aa", "wcag21a", "wcag21aa"),
    "wcag22aa": ("wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"),
    "wcag22aaa": ("wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "wcag2aaa", "wcag21aaa", "wcag22aaa"),
}
MAX_PAGES_PER_SITE = 10_000


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class StoredModel(BaseModel):
    """The schema of stored JSON. Each field's `alias` is its stored key, so renaming the field changes no file."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Viewport(FrozenModel, StoredModel):
    """The size of the page's viewport, in CSS pixels."""

    name: str = Field(alias="name")
    width: int = Field(ge=100, le=7680, alias="width")
    height: int = Field(ge=100, le=7680, alias="height")

    @property
    def size_text(self) -> str:
        """The `viewport_size` cell in CWAC's notation, which is also part of an `issue_id`."""
        return f"{{'width': {self.width}, 'height': {self.height}}}"

    @property
    def dimensions(self) -> str:
        """The size in the form `1280x800`."""
        return f"{self.width}x{self.height}"


@lru_cache
def parse_viewport(size: str, name: str = "") -> Viewport:
    """Return the viewport for `size`, a `size_text` or `dimensions` value, clamped to the supported range."""
    matches = (re.search(pattern, size) for pattern in (r"(?:width\D+|^)(\d+)", r"(?:height\D+|\dx)(\d+)"))
    width, height = (min(max(int(match[1]) if match else 0, 100), 7680) for match in matches)
    return Viewport(name=name or f"{width}x{height}", width=width, height=height)


DEFAULT_VIEWPORTS = (Viewport(name="small", width=320, height=450), Viewport(name="medium", width=1280, height=800))


class Ignore(FrozenModel, StoredModel):
    """Findings to leave out: a rule everywhere, every rule on and inside a selector, or one rule there."""

    rule: str | None = Field(None, alias="rule")
    selector: str | None = Field(None, alias="selector")


class AuditOptions(FrozenModel, StoredModel):
    standard: Standard = Field("wcag21aa", alias="standard")
    best_practices: bool = Field(False, alias="best_practices")
    ignore: tuple[Ignore, ...] = Field((), alias="ignore")
    selector: str | None = Field(None, alias="selector")
    """Audit only what is on and inside the elements that match."""
    css_selectors: bool = Field(False, alias="css_selectors")
    """Give each finding a unique CSS selector too. It is slow, so site scans leave it off."""
    element_selector: str = Field("input:not([type='search'])", alias="element_selector")
    """What the element audit lists."""
    consent: ConsentAction = Field("reject", alias="consent")
    """What to do with a consent dialog once it has been audited."""

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags that select the rules to run."""
        return STANDARD_TAGS[self.standard] + (("best-practice",) if self.best_practices else ())


class Site(FrozenModel, StoredModel):
    url: str = Field(alias="url")
    organisation: str = Field("", alias="organisation")
    sector: str = Field("", alias="sector")
    needs: tuple[SecretKind, ...] = Field((), alias="needs")
    """The kinds of secret that the site was given, so that a resume or a rescan can ask for them again."""
    pages: tuple[str, ...] | None = Field(None, alias="pages")
    """Audit just these pages and follow no link, as a rescan does."""
    parent_urls: tuple[tuple[str, str], ...] = Field((), alias="parent_urls")
    """For each of `pages` whose URL is redacted, and each such ancestor: that URL, and the URL that linked to it."""
    unconfirmed_pages: tuple[str, ...] = Field((), alias="unconfirmed_pages")
    """Those of `pages` that no scan has audited, such as a link that gave 403. A refusal of one loses no page."""


class ScanPlan(FrozenModel, StoredModel):
    audit_name: str = Field(alias="audit_name")
    sites: tuple[Site, ...] = Field(alias="sites")
    audits: tuple[str, ...] = Field(alias="audits")
    viewports: tuple[Viewport, ...] = Field(DEFAULT_VIEWPORTS, alias="viewports")
    options: AuditOptions = Field(AuditOptions(), alias="options")
    max_links_per_domain: int = Field(50, alias="max_links_per_domain")
    """Pages for each site. 1 audits just the URLs given, and 0 means every page up to the ceiling."""
    include: tuple[str, ...] = Field((), alias="include")
    exclude: tuple[str, ...] = Field((), alias="exclude")
    allow_unsafe_urls: tuple[str, ...] = Field((), alias="allow_unsafe_urls")
    """Exact URLs to follow although they look as if they change data."""
    follow_robots_txt: bool | None = Field(None, alias="follow_robots_txt")
    """None follows it everywhere but on loopback."""
    ignore_https_errors: bool = Field(False, alias="ignore_https_errors")
    private_sites: bool = Field(True, alias="private_sites")
    """Whether a site that was named may be at a private or loopback address."""
    deadline_hours: float = Field(72, alias="deadline_hours")

    @property
    def has_one_page_per_site(self) -> bool:
        return self.max_links_per_domain == 1

    def get_base_url(self, site: Site) -> str:
        return compute_base_url(site.url, self.has_one_page_per_site)


def compute_base_url(site_url: str, has_one_page_per_site: bool) -> str:
    """Return the `base_url` cell for `site_url`. With `has_one_page_per_site` it is the origin, as in CWAC."""
    return split_url(site_url).origin if has_one_page_per_site else site_url


def get_page_limit(max_links_per_domain: int) -> int:
    return max_links_per_domain or MAX_PAGES_PER_SITE
