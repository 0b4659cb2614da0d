"""Routes CWAC's traffic, from its browsers and from Python, through the egress proxy."""

import asyncio
import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cwac_mcp.model.plan import Site
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.address_policy import Address, AddressPolicy, AddressRefusedError, resolve_host
from cwac_mcp.security.egress_proxy import NO_UDP_FLAGS
from cwac_mcp.security.trust_store import get_ca_certificates


async def group_by_address_policy(sites: Sequence[Site]) -> list[tuple[AddressPolicy, list[Site]]]:
    """Return the public `sites` and the private ones, each with their policy. An empty group is omitted.

    One launch of CWAC has one proxy, which cannot tell whose page sent a request. So each group needs its own launch.
    """
    site_urls = {split_url(site.url).hostname: site.url for site in sites}
    pinned_addresses: dict[str, list[Address]] = {}

    async def resolve_pinned(host: str) -> list[Address]:
        """Resolve `host`, only once if it is a site's, so that DNS cannot move a site to the other group."""
        addresses = pinned_addresses.get(host) or await resolve_host(host)
        return pinned_addresses.setdefault(host, addresses) if host in site_urls else addresses

    async def is_private(url: str) -> bool:
        with suppress(AddressRefusedError, OSError, UnicodeError):
            return not await AddressPolicy(url, private_site=True, resolver=resolve_pinned).is_site_public()
        return False

    private_hosts = dict(zip(site_urls, await asyncio.gather(*map(is_private, site_urls.values())), strict=True))
    groups: dict[bool, list[Site]] = {}
    for site in sites:
        groups.setdefault(private_hosts[split_url(site.url).hostname], []).append(site)
    return [
        (AddressPolicy(group[0].url, private_site=private, resolver=resolve_pinned), group)
        for private, group in groups.items()
    ]


def build_proxy_flags(socks_url: str) -> list[str]:
    """Return the Chromium flags that send all its traffic to the egress proxy at `socks_url`."""
    return [f"--proxy-server={socks_url}", "--proxy-bypass-list=<-loopback>", *NO_UDP_FLAGS]


def build_environment(socks_url: str, temporary_directory: Path) -> dict[str, str]:
    """Return this process's environment, changed so that `requests` uses the egress proxy at `socks_url`.

    Selenium reaches its driver on loopback through `http_proxy`, and `no_proxy` would exempt a page's redirect to
    loopback too. So plain HTTP is routed by `all_proxy`, which `requests` reads and Selenium does not. Private CAs are
    written to a bundle in `temporary_directory`.
    """
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= dict.fromkeys(("all_proxy", "https_proxy"), socks_url.replace("socks5", "http", 1))
    if (certificates := get_ca_certificates()) and not environment.get("REQUESTS_CA_BUNDLE"):
        bundle, system_bundle = temporary_directory / "ca.pem", Path(ssl.get_default_verify_paths().openssl_cafile)
        system_roots = system_bundle.read_bytes() if system_bundle.is_file() else b""
        bundle.write_bytes("".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode() + system_roots)
        environment["REQUESTS_CA_BUNDLE"] = str(bundle)
    return environment
