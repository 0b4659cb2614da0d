"""The cache of the top fixes' screenshots. They are captured for the first report, so that scans are not slowed."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cwac_mcp.analysis.fixes import Fix
from cwac_mcp.analysis.index import CACHE_DIRECTORY
from cwac_mcp.analysis.records import get_required_secrets
from cwac_mcp.config.settings import Settings
from cwac_mcp.files import write_atomically
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.results.directory import Scan
lazy from cwac_mcp.reports.screenshots import capture_screenshots


@dataclass(frozen=True)
class FixScreenshot:
    image: bytes = b""
    """WebP."""
    error: str = ""


async def get_screenshots(
    scan: Scan, fixes: list[Fix], settings: Settings, private_sites: bool
) -> dict[str, FixScreenshot]:
    """Return the screenshots of `fixes` by `fix_id`. Each is cached, since the page may be fixed by the next report."""
    screenshots, uncached_fixes = {}, []
    for fix in fixes:
        if (path := _get_cache_path(scan, fix)).exists():
            screenshots[fix.fix_id] = FixScreenshot(path.read_bytes())
        elif get_required_secrets(scan, fix.base_url):
            screenshots[fix.fix_id] = FixScreenshot(error="the site was scanned behind a login, which is not stored")
        elif REDACTED in fix.example.url:
            screenshots[fix.fix_id] = FixScreenshot(error="the page's URL holds a secret, which is not stored")
        else:
            uncached_fixes.append(fix)
    if uncached_fixes:
        screenshots |= await capture_screenshots(scan, uncached_fixes, settings, private_sites)
        for fix in uncached_fixes:
            with suppress(OSError):
                if image := screenshots[fix.fix_id].image:
                    (path := _get_cache_path(scan, fix)).parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, image)
    return screenshots


def _get_cache_path(scan: Scan, fix: Fix) -> Path:
    name = hashlib.sha256(fix.example.model_dump_json().encode()).hexdigest()[:16]
    return scan.reports_dir / CACHE_DIRECTORY / "pictures" / f"{name}.webp"
