"""A CDP client that, unlike Playwright, attaches only to the targets that it sends commands to (ADR 11)."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any, TypedDict

import anyio
import httpx2
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from cwac_mcp.model.errors import InvalidInputError, NotFoundError, PageError, PageTimeoutError
from cwac_mcp.model.urls import parse_url, split_url
from cwac_mcp.security.address_policy import is_metadata, parse_literal_address

BLANK_URL = "about:blank"
PAGE_SCHEMES = ("http", "https", "file")
HTTP_TIMEOUT_SECONDS = 10
LOADING_TIMEOUT_SECONDS = 10
MAX_LISTED_TABS = 10


def strip_userinfo(url: str) -> str:
    """Return `url` without its user name and password, which a browser keeps in its list of targets."""
    return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url)


class _Version(TypedDict):
    webSocketDebuggerUrl: str


class CdpTarget(BaseModel):
    id: str
    type: str
    url: Annotated[str, AfterValidator(strip_userinfo)]
    parent_id: str | None = Field(None, alias="parentId")
    order_unknown: bool = Field(False, alias="orderUnknown")
    """Set by our relay if the browser does not report which tab is selected."""

    @property
    def is_tab(self) -> bool:
        return self.type == "page" and not self.url.startswith("devtools:") and not self.is_welcome_page

    @property
    def is_web_page(self) -> bool:
        return split_url(self.url).scheme in PAGE_SCHEMES

    @property
    def is_welcome_page(self) -> bool:
        """Whether it is the page that the axe DevTools extension opens when it is installed."""
        parts = split_url(self.url)
        is_extension_host = parts.scheme == "chrome-extension" or f".{parts.hostname}".endswith(".deque.com")
        return is_extension_host and "install-success" in parts.path


@dataclass(frozen=True)
class CdpEndpoint:
    address: str
    """Host and port."""

    @classmethod
    def parse(cls, text: str) -> CdpEndpoint:
        """Parse `text`: a port, a host and port, or the http or ws URL of a debugging port."""
        text = text.strip()
        text = f"127.0.0.1:{text}" if text.isdecimal() else text
        parts = split_url(text if "://" in text else f"http://{text}")
        host, port = parts.hostname, parts.port or 0
        if not re.fullmatch(r"[\w.:-]+", host) or not 0 < port < 2**16 or parts.scheme not in ("http", "ws"):
            example = "http://127.0.0.1:9222"
            raise InvalidInputError(f"cdpEndpoint {parts.origin[:80]!r} is not a debugging address like {example}.")
        _reject_metadata_host(host)
        address = parse_literal_address(host)  # The port listens on IPv4 only, and `localhost` may mean ::1.
        return cls(f"[{address}]:{port}" if address and address.version == 6 else f"{address or host}:{port}")

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    async def fetch_socket_url(self) -> str:
        version = await self._fetch_json("version", _Version)
        return f"ws://{self.address}{split_url(version['webSocketDebuggerUrl']).path}"

    async def list_targets(self) -> list[CdpTarget]:
        """Return the targets, with the most recently active first."""
        return await self._fetch_json("list", list[CdpTarget])

    async def find_active_tab(self) -> CdpTarget | None:
        """Return the active tab, waiting while it has no URL. During a navigation it has none."""
        deadline = anyio.current_time() + LOADING_TIMEOUT_SECONDS
        while (tab := next((one for one in await self.list_targets() if one.is_tab), None)) and not tab.url:
            if anyio.current_time() > deadline:
                raise PageTimeoutError("The tab in front is still loading. Wait for it or close it, and try again.")
            await anyio.sleep(0.05)
        if tab and tab.order_unknown and len(await self.list_tabs()) > 1:
            raise InvalidInputError(
                "This browser version does not report which tab is in front. Name the tab with analyze's `url`, "
                "close the other tabs, or update the browser."
            )
        return tab

    async def list_tabs(self) -> list[CdpTarget]:
        """Return the tabs that show a web page."""
        return [target for target in await self.list_targets() if target.is_tab and target.is_web_page]

    async def find_tab(self, url: str | None) -> CdpTarget:
        """Return the open tab at `url`, or the most recently active web page if `url` is None."""
        if url is None and (tab := await self.find_active_tab()) and tab.is_web_page:
            return tab
        tabs = await self.list_tabs()
        if not tabs:
            raise NotFoundError(f"The browser at {self.url} has no web page open. Open the page in it, and try again.")
        if url is None:
            return tabs[0]
        expected_url = url if url.startswith("file:") else strip_userinfo(parse_url(url))
        for strip_suffix in (lambda text: text, lambda text: text.partition("#")[0], _strip_query):
            for tab in tabs:
                if strip_suffix(tab.url).rstrip("/") == expected_url.rstrip("/"):
                    return tab
        open_urls = json.dumps([_strip_query(tab.url)[:200] for tab in tabs[:MAX_LISTED_TABS]])
        raise NotFoundError(
            "No open tab matches `url`, and a tab is never reloaded or navigated. "
            f"Leave `url` out for the tab in front, or name an open tab. Open tabs: {open_urls}"
        )

    async def _fetch_json[Reply](self, name: str, reply_type: type[Reply]) -> Reply:
        try:  # It is plain HTTP, and `verify` would only cost the loading of certificates.
            async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=HTTP_TIMEOUT_SECONDS) as client:
                response = await client.get(f"{self.url}/json/{name}")
            if response.status_code == httpx2.codes.FORBIDDEN:
                raise InvalidInputError(
                    f"{self.url} refuses this user. Call axe_browser_start with port 0 for your own browser."
                )
            return TypeAdapter(reply_type).validate_json(response.content)
        except httpx2.HTTPError, ValidationError:
            raise NotFoundError(
                f"No browser's debugging port answers at {self.url}. Call axe_browser_start, or start a browser with "
                "--remote-debugging-port and a --user-data-dir of its own."
            ) from None


def parse_page_url(text: str) -> str:
    """Return `text` as a URL that the user's browser may open, or raise InvalidInputError."""
    url = parse_url(text)
    _reject_metadata_host(split_url(url).hostname)
    return url


def _reject_metadata_host(host: str) -> None:
    if (address := parse_literal_address(host)) and is_metadata(address):
        raise InvalidInputError(f"{host} is a cloud metadata address, which is never opened.")


def _strip_query(url: str) -> str:
    return split_url(url)._replace(query="", fragment="").url


class CdpConnection:
    """Sends one command at a time, and discards events."""

    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self._ids = count(1)
        self._sessions: dict[str, str] = {}

    async def send(self, method: str, target_id: str | None = None, /, **params: object) -> dict[str, Any]:
        """Send `method` to the browser, or to the target `target_id`, and return its result."""
        if target_id and target_id not in self._sessions:
            attached = await self.send("Target.attachToTarget", targetId=target_id, flatten=True)
            self._sessions[target_id] = attached["sessionId"]
        session = {"sessionId": self._sessions[target_id]} if target_id else {}
        command_id = next(self._ids)
        try:
            await self.socket.send(json.dumps({"id": command_id, "method": method, "params": params} | session))
            while (reply := json.loads(await self.socket.recv())).get("id") != command_id:
                is_detach = reply.get("method") == "Target.detachedFromTarget"
                if target_id and is_detach and reply["params"]["targetId"] == target_id:
                    del self._sessions[target_id]
                    raise PageError("The tab was closed. Open the page again.")
        except WebSocketException:
            raise NotFoundError("The browser was closed. Call axe_browser_start to open it again.") from None
        if "error" in reply:
            raise PageError(f"{method}: {reply['error']['message']}")
        result: dict[str, Any] = reply["result"]
        return result

    async def evaluate(self, target_id: str, expression: str) -> Any:
        """Return the value of `expression` in the target `target_id`. Raises PageError if it throws."""
        reply = await self.send(
            "Runtime.evaluate", target_id, expression=expression, awaitPromise=True, returnByValue=True
        )
        if error := reply.get("exceptionDetails"):
            raise PageError(error.get("exception", {}).get("description", error["text"]).partition("\n")[0][:300])
        return reply["result"].get("value")


@asynccontextmanager
async def open_connection(endpoint: CdpEndpoint) -> AsyncIterator[CdpConnection]:
    url = await endpoint.fetch_socket_url()
    try:
        socket = await connect(url, max_size=None, ping_interval=None, compression=None, proxy=None, close_timeout=1)
    except (OSError, WebSocketException) as error:
        raise PageError(f"The browser at {endpoint.url} refused the connection: {error}") from None
    async with socket:
        yield CdpConnection(socket)
