"""The shared server: Streamable HTTP, with one access check for every request."""

import hashlib
import hmac
import logging
import os
import re
import socket
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError, SetupError
from cwac_mcp.model.urls import get_origin, parse_url, split_url
from cwac_mcp.security.address_policy import parse_literal_address
from cwac_mcp.server.app import build_server
from cwac_mcp.services.container import Services

PATH = "/mcp"
MIN_TOKEN_LENGTH = 16
MAX_BODY_BYTES = 32 * 2**20
LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HttpOptions:
    host: str
    port: int
    allow_hosts: Sequence[str] = ()
    allow_origins: Sequence[str] = ()
    allow_private: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        """Reject values that no request could match, and an empty `host`, which would listen on every address."""
        for option, host in [("--host", self.host), *(("--allow-host", host) for host in self.allow_hosts)]:
            if not re.fullmatch(r"[\w.:%-]+", _parse_host_name(host) or "", re.ASCII):
                raise InvalidInputError(f"{option} takes one address or ASCII name with no wildcard, not {host!r}.")
        for origin in self.allow_origins:
            if not re.fullmatch(r"[\w+.-]+://[^\s*,/]+(/\S*)?", origin):
                raise InvalidInputError(
                    f"--allow-origin takes one origin, such as https://example.org, not {origin!r}."
                )


class AccessControlMiddleware:
    """Checks Host, Origin and the token. FastMCP's own checks skip some routes, and trust any loopback Origin."""

    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str], origins: Iterable[str]) -> None:
        self._app = app
        self._token = _hash_token(token)
        self._hosts = {_parse_host_name(host) for host in (*LOOPBACK_NAMES, *hosts)} - {None}
        self._origins = {_normalize_origin(origin) for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = None if scope["type"] == "lifespan" else self._check_headers(Headers(scope=scope))
        await (rejection or self._app)(scope, receive, send)

    def _check_headers(self, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        if _parse_host_name(host) not in self._hosts:
            return PlainTextResponse("That Host is not allowed. The operator can add --allow-host.", 421)
        allowed = {f"http://{host}", f"https://{host}", *self._origins}
        if any(origin.lower() not in allowed for origin in headers.getlist("origin")):
            return PlainTextResponse("That Origin is not allowed. The operator can add --allow-origin.", 403)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if not (hmac.compare_digest(_hash_token(token.strip()), self._token) and scheme.lower() == "bearer"):
            advice = "Send the header `Authorization: Bearer TOKEN`, with the server's CWAC_MCP_TOKEN."
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _hash_token(token: str) -> bytes:
    """Return the SHA-256 digest of `token`. Comparing fixed-length digests does not leak the token's length."""
    return hashlib.sha256(token.encode()).digest()


def _normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it, with no path or default port. An app may use a custom scheme."""
    origin = origin.lower()
    return get_origin(parse_url(origin)) if origin.startswith(("http:", "https:")) else origin.rstrip("/")


def _parse_host_name(host: str) -> str | None:
    """Return the host name in `host`, which may also have a port or be a URL, or None if it is invalid."""
    if address := (":" in host and parse_literal_address(host)):
        return str(address)
    hostname = split_url(host if "://" in host else f"//{host}").hostname
    return hostname.rstrip(".") if hostname and "@" not in host else None


def serve_http(settings: Settings, options: HttpOptions) -> None:
    token = _validate_token(settings.cwac_mcp_token)
    os.environ.pop("CWAC_MCP_TOKEN", None)  # Scans and browsers must not inherit it.
    mcp = build_server(Services(settings, AccessPolicy(remote=True, allow_private=options.allow_private)))
    app = mcp.http_app(
        PATH,
        transport="http",
        stateless_http=True,
        json_response=False,
        host_origin_protection=False,
        max_request_body_size=MAX_BODY_BYTES,
    )
    config = uvicorn.Config(
        AccessControlMiddleware(app, token, [options.host, *options.allow_hosts], options.allow_origins),
        ws="none",
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=3,
        ssl_certfile=options.tls_cert,
        ssl_keyfile=options.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise InvalidInputError(f"--tls-cert and --tls-key must be a PEM certificate and its key: {error}") from None
    with _create_listener(options.host, options.port) as listener:
        address, port = listener.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        logger.info("Serving MCP at %s://%s:%s%s", "https" if config.is_ssl else "http", url_host, port, PATH)
        if not config.is_ssl and address not in LOOPBACK_NAMES:
            logger.warning("Plain HTTP exposes the token to the network. Use --tls-cert, or a proxy that adds TLS.")
        uvicorn.Server(config).run([listener])


def _validate_token(secret: SecretStr | None) -> str:
    token = secret.get_secret_value().strip() if secret else ""
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise SetupError(
            f"Set CWAC_MCP_TOKEN to a secret of {MIN_TOKEN_LENGTH} or more ASCII characters. To make one, run: "
            "python3 -c 'import secrets; print(secrets.token_urlsafe())'"
        )
    return token


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle's algorithm delays each body by 40 ms.
    return listener
