"""`AddressPolicy`, which decides the network addresses that the scan of a site may connect to."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import split_url

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[Address]]]

# AWS (instances, containers and pods), Google Cloud, Azure, Alibaba, Oracle, Tencent and Scaleway.
METADATA_NETWORKS = [
    ip_network(network)
    for network in (
        *("169.254.169.0/24", "169.254.170.0/24", "fd00:ec2::/32", "fd20:ce::254", "168.63.129.16"),
        *("100.100.100.200", "192.0.0.192", "169.254.0.23", "169.254.42.42", "fd00:42::42"),
    )
]
NAT64 = ip_network("64:ff9b::/96")
_METADATA_NAME = re.compile(r"metadata(?:\.google\.internal|\.goog|\.tencentyun\.com)?|instance-data(?:\..*internal)?")
_PRIVATE_NAME = re.compile(r"[^.]+|.*\.(?:local|localdomain|internal|intranet|private|corp|lan|home|arpa|svc)")
_EMBEDDED_IPV4 = re.compile(r"(?:^|[.-])(\d{1,3})([.-])(\d{1,3})\2(\d{1,3})\2(\d{1,3})\.(?=.*[a-z])")


class AddressRefusedError(PageError):
    """The `AddressPolicy` does not allow a connection."""

    code = FailureCode.ADDRESS_REFUSED


async def resolve_host(host: str) -> list[Address]:
    if host.rstrip(".").rpartition(".")[2] == "localhost":  # As browsers do, whatever DNS says.
        return [ip_address("127.0.0.1"), ip_address("::1")]
    entries = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in entries))


def parse_literal_address(host: str) -> Address | None:
    """Return the address of `host` if it is an IP address or a `localhost` name, and otherwise None."""
    try:
        return ip_address("127.0.0.1" if host.rstrip(".").rpartition(".")[2] == "localhost" else host)
    except ValueError:
        return None


def is_loopback(url: str) -> bool:
    address = parse_literal_address(split_url(url).hostname)
    return address is not None and (_unwrap_ipv4(address).is_loopback or address.is_unspecified)


def is_metadata(address: Address) -> bool:
    return any(_unwrap_ipv4(address) in network for network in METADATA_NETWORKS)


def is_public(address: Address) -> bool:
    unwrapped = _unwrap_ipv4(address)
    site_local = isinstance(unwrapped, IPv6Address) and unwrapped.is_site_local
    return unwrapped.is_global and not (unwrapped.is_multicast or site_local)


def _is_public_name(host: str) -> bool:
    """Whether `host`, which only a proxy can resolve, looks public.

    Raises AddressRefusedError for a metadata service.
    Wildcard DNS services resolve a name such as 10.0.0.1.example.net to the address in it.
    """
    host = host.rstrip(".")
    embedded = _EMBEDDED_IPV4.search(host)
    address = parse_literal_address(".".join(embedded.group(1, 3, 4, 5))) if embedded else None
    if _METADATA_NAME.fullmatch(host) or (address and is_metadata(address)):
        raise AddressRefusedError(f"refused: {host} is a cloud metadata address")
    return not _PRIVATE_NAME.fullmatch(host) and (address is None or is_public(address))


def _unwrap_ipv4(address: Address) -> Address:
    """Return the IPv4 address that an IPv6 `address` embeds, and otherwise `address`."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64 or 1 < int(address) < 2**32:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


class AddressPolicy:
    """Allows a private site every address except cloud metadata, and a public site only public addresses.

    The site's own host is resolved once, so that DNS cannot make it private for the check and public for the page.
    """

    def __init__(self, site_url: str, *, private_site: bool, resolver: Resolver = resolve_host) -> None:
        self.site_url = site_url
        self._site_host = split_url(site_url).hostname
        self._private_site = private_site
        self._resolver = resolver
        self._site_addresses: list[Address] | None = None
        self._unresolved_hosts: set[str] = set()

    async def resolve_allowed_addresses(self, host: str) -> list[Address]:
        """Return the allowed addresses of `host`. Raises AddressRefusedError if it has none, or OSError from DNS."""
        addresses = await (self._resolve_site() if host == self._site_host else self._resolver(host))
        if any(map(is_metadata, addresses)):
            raise AddressRefusedError(f"refused: {host} is a cloud metadata address")
        if public_addresses := list(filter(is_public, addresses)):
            return public_addresses
        await self._check_private_host(host)
        return addresses

    async def check_proxied_host(self, host: str) -> bool:
        """Return whether a proxy may be asked for `host`: False if it is this machine. Raises AddressRefusedError.

        A name that local DNS cannot resolve is classified by its form, because the proxy may resolve it.
        """
        if host not in self._unresolved_hosts:
            try:
                return not all(address.is_loopback for address in await self.resolve_allowed_addresses(host))
            except socket.gaierror:
                self._unresolved_hosts.add(host)
        if not _is_public_name(host):
            await self._check_private_host(host)
        return True

    async def is_site_public(self) -> bool:
        """Whether the site has a public address or, if local DNS cannot resolve it, a name that looks public."""
        if self._site_host not in self._unresolved_hosts:
            with suppress(socket.gaierror):
                return any(map(is_public, await self._resolve_site()))
        return _is_public_name(self._site_host)

    def get_direct_host(self) -> str | None:
        """Return the site's host if it is a literal private address, whose traffic needs no check."""
        address = parse_literal_address(self._site_host)
        if address is None or not self._private_site or is_public(address) or is_metadata(address):
            return None
        return f"[{self._site_host}]" if ":" in self._site_host else self._site_host

    async def _check_private_host(self, host: str) -> None:
        """Raise AddressRefusedError unless the site may connect to the private `host`."""
        if not self._private_site:
            raise AddressRefusedError(f"refused: {host} is a private address, and this server does not allow those")
        if await self.is_site_public():
            raise AddressRefusedError(f"refused: a public site may not lead to the private address of {host}")

    async def _resolve_site(self) -> list[Address]:
        if self._site_addresses is None:
            addresses = await self._resolver(self._site_host)
            self._site_addresses = self._site_addresses or addresses  # A concurrent call may have finished first.
        return self._site_addresses
