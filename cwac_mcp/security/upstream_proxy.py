"""The organisation's upstream proxy, configured by HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""

import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
lazy from urllib.request import getproxies_environment

from cwac_mcp.model.errors import InvalidInputError, SetupError
from cwac_mcp.model.urls import parse_url, split_url, split_userinfo
from cwac_mcp.security.address_policy import parse_literal_address

DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<host>[^:]+))(?::(?P<port>\d+))?")


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    uses_tls: bool
    authorization_line: bytes = field(repr=False)
    """The Proxy-Authorization header with its line break, or empty."""

    @classmethod
    def parse(cls, variable: str, url: str) -> UpstreamProxy:
        """Parse the `url` in the environment `variable`. The SetupError omits it, because it may hold a password."""
        url = url.strip().replace("\\", "%5C")  # In a user name such as DOMAIN\user, it does not start the path.
        with suppress(InvalidInputError):
            address, username, password = split_userinfo(parse_url(url if "://" in url else f"http://{url}"))
            if (parts := split_url(address)).url == f"{parts.origin}/":
                authorization = format_basic_authorization(username or "", password or "")
                line = b"" if username is None else f"Proxy-Authorization: {authorization}\r\n".encode()
                return cls(parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme], parts.scheme == "https", line)
        raise SetupError(
            f"{variable} is not an http:// or https:// proxy URL. Use http://user:password@host:port, "
            "with any reserved character in the password percent-encoded"
        )

    def __str__(self) -> str:
        return format_authority(self.host, self.port)


@dataclass(frozen=True)
class ProxySettings:
    urls: dict[str, str] = field(repr=False)
    """By the scheme of the traffic, `http` or `https`."""
    bypass_entries: tuple[str, ...]

    @classmethod
    def from_environment(cls) -> ProxySettings:
        """Read the variables. The lower-case form of each takes precedence."""
        values = getproxies_environment()
        urls = {scheme: values[scheme] for scheme in DEFAULT_PORTS if scheme in values}
        return cls(urls, tuple(values.get("no", "").lower().replace(",", " ").split()))

    def get_proxy(self, scheme: str) -> UpstreamProxy | None:
        """Return the proxy for `scheme`, or None if there is none. Raises SetupError for an invalid URL."""
        return UpstreamProxy.parse(f"{scheme.upper()}_PROXY", self.urls[scheme]) if scheme in self.urls else None

    def is_bypassed(self, host: str, port: int | None = None) -> bool:
        """Whether connections to `host` are direct, at `port` or, if that is None, at every port."""
        address = parse_literal_address(host)
        if not self.urls or (address and (address.is_loopback or address.is_unspecified)):
            return True
        return any(_matches_entry(entry, host.rstrip("."), port) for entry in self.bypass_entries)


def format_basic_authorization(username: str, password: str) -> str:
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


def format_authority(host: str, port: int) -> str:
    """Return `host:port`, with an IPv6 `host` in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _matches_entry(entry: str, host: str, port: int | None) -> bool:
    """Whether the NO_PROXY `entry` (`*`, a domain, an address or a CIDR range) covers `host` and `port`."""
    if parts := _HOST_AND_PORT.fullmatch(entry):
        if parts["port"] and int(parts["port"]) != port:
            return False
        entry = parts["ipv6"] or parts["host"]
    with suppress(ValueError):
        network, address = ip_network(entry, strict=False), parse_literal_address(host)
        return address is not None and address in network
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")
