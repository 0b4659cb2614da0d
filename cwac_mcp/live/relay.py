"""The detached process that owns the live browser and serves its debugging endpoint to this user only.

Usage: python -m cwac_mcp.live.relay PORT BROWSER [FLAG...]

Chromium's own port accepts every local user, so the browser has only a pipe, and this process has the port.
"""

import asyncio
import json
import socket
import sys
import uuid
from contextlib import suppress
from itertools import count
from urllib.parse import unquote

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose, WebSocketDisconnect

from cwac_mcp.live.cdp_pipe import Message, PipeClient, PipeConnection
from cwac_mcp.model.errors import PageError
from cwac_mcp.security.peer import is_own_connection

POLL_SECONDS = 0.5
ALL_BUT_BROWSER = [{"type": "browser", "exclude": True}, {}]
HOST = "127.0.0.1"
MAX_MESSAGE_BYTES = 256 * 2**20


class TargetList:
    """Lists the targets in the order of a debugging port's /json/list, which the protocol itself does not give.

    It records when each page became the selected tab of its window.
    """

    def __init__(self, pipe: PipeConnection) -> None:
        self._pipe = pipe
        self._selected_pages: dict[str, str] = {}
        """The page id of each window's selected tab, by tab id."""
        self._activation_order: dict[str, int] = {}
        self._counter = count(1)
        self._lock = asyncio.Lock()

    async def track_activations(self) -> None:
        """Poll forever, because the browser sends no event when the user selects a tab."""
        while True:
            await self.list_targets()
            await asyncio.sleep(POLL_SECONDS)

    async def list_targets(self) -> list[Message]:
        """Return each `Target.TargetInfo`, with the page that was selected last first.

        `orderUnknown` is true if the browser does not report which tabs are selected.
        """
        async with self._lock:
            infos = (await self._pipe.call_method("Target.getTargets", filter=ALL_BUT_BROWSER))["targetInfos"]
            targets = {info["targetId"]: info for info in infos if info["type"] != "tab"}
            tabs = [info for info in infos if "tabActive" in info.get("embedderData", {})]
            selected_pages = {}
            for tab in (tab for tab in tabs if tab["embedderData"]["tabActive"]):
                page_id = self._selected_pages.get(tab["targetId"], "")
                if targets.get(page_id, {}).get("url") != tab["url"]:  # Prerendering gives a tab a new page id.
                    page_id = await self._find_page_id(tab["targetId"])
                selected_pages[tab["targetId"]] = page_id
                if page_id != self._selected_pages.get(tab["targetId"]):
                    self._activation_order[page_id] = next(self._counter)
            self._selected_pages = selected_pages
        ordered_ids = sorted(targets, key=lambda target_id: -self._activation_order.get(target_id, 0))
        return [targets[target_id] | {"orderUnknown": not tabs} for target_id in ordered_ids]

    async def _find_page_id(self, tab_id: str) -> str:
        """Return the id of the page in the tab `tab_id`, or "" if it has closed. No command is sent to the page."""
        with suppress(PageError):
            attached = await self._pipe.call_method("Target.attachToTarget", targetId=tab_id, flatten=True)
            session_id = attached["sessionId"]
            client = PipeClient(self._pipe, session_id)
            try:
                await self._pipe.call_method(
                    "Target.setAutoAttach", session_id, autoAttach=True, waitForDebuggerOnStart=False, flatten=True
                )
            finally:
                client.detach_sessions()
            while not client.messages.empty():
                info = client.messages.get_nowait()["params"].get("targetInfo")
                if info and "subtype" not in info:
                    return str(info["targetId"])
        return ""


class OwnerOnlyMiddleware:
    """Rejects a request from another user, or from a web page: the user's own browsers run as the user too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_from_page = "origin" in headers or headers.get("sec-fetch-site", "none") != "none"
        is_rebound = headers.get("host", "").partition(":")[0].lower() not in (HOST, "localhost")
        app = self._app
        if is_from_page or is_rebound or not await _is_own_request(scope):
            refusal = "This browser accepts only programs of the user who started it, at 127.0.0.1 or localhost."
            app = PlainTextResponse(refusal, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


async def _is_own_request(scope: Scope) -> bool:
    return bool(scope["client"]) and await asyncio.to_thread(is_own_connection, scope["client"], scope["server"])


class DebuggingEndpoint:
    """The HTTP and WebSocket routes of a Chromium debugging port, served from `pipe`."""

    def __init__(self, pipe: PipeConnection, targets: TargetList, port: int) -> None:
        self._pipe = pipe
        self._targets = targets
        self._socket_origin = f"ws://{HOST}:{port}"
        self.socket_url = f"{self._socket_origin}/devtools/browser/{uuid.uuid4()}"

    def build_app(self) -> Starlette:
        routes = [
            *(Route(path, self._get_version) for path in ("/json/version", "/json/version/")),
            *(Route(path, self._list_targets) for path in ("/json", "/json/", "/json/list", "/json/list/")),
            Route("/json/new", self._create_target, methods=["PUT"]),
            Route("/json/activate/{target_id}", self._activate_target, methods=["GET", "PUT"]),
            Route("/json/close/{target_id}", self._close_target, methods=["GET", "PUT"]),
            WebSocketRoute(self.socket_url.removeprefix(self._socket_origin), self._relay_messages),
            WebSocketRoute("/devtools/page/{target_id}", self._relay_messages),
        ]
        return Starlette(routes=routes, exception_handlers={PageError: _report_error})

    async def _get_version(self, _: Request) -> Response:
        version = await self._pipe.call_method("Browser.getVersion")
        names = {"Browser": "product", "Protocol-Version": "protocolVersion", "User-Agent": "userAgent"}
        fields = {name: version[key] for name, key in (names | {"V8-Version": "jsVersion"}).items()}
        return JSONResponse(fields | {"webSocketDebuggerUrl": self.socket_url})

    async def _list_targets(self, _: Request) -> Response:
        targets = [self._describe_target(info) for info in await self._targets.list_targets()]
        return Response(json.dumps(targets), media_type="application/json")  # A title may hold a lone surrogate.

    async def _create_target(self, request: Request) -> Response:
        created = await self._pipe.call_method("Target.createTarget", url=unquote(request.url.query) or "about:blank")
        info = await self._pipe.call_method("Target.getTargetInfo", targetId=created["targetId"])
        return JSONResponse(self._describe_target(info["targetInfo"]))

    async def _activate_target(self, request: Request) -> Response:
        await self._pipe.call_method("Target.activateTarget", targetId=request.path_params["target_id"])
        return PlainTextResponse("Target activated")

    async def _close_target(self, request: Request) -> Response:
        await self._pipe.call_method("Target.closeTarget", targetId=request.path_params["target_id"])
        return PlainTextResponse("Target is closing")

    def _describe_target(self, info: Message) -> Message:
        copied = {key: info[key] for key in ("type", "title", "url", "parentId", "orderUnknown") if key in info}
        socket_url = f"{self._socket_origin}/devtools/page/{info['targetId']}"
        return copied | {"id": info["targetId"], "webSocketDebuggerUrl": socket_url}

    async def _relay_messages(self, websocket: WebSocket) -> None:
        """Give `websocket` a session of its own, on the browser or on the target in its path."""
        if target_id := websocket.path_params.get("target_id"):
            attached = await self._pipe.call_method("Target.attachToTarget", targetId=target_id, flatten=True)
        else:
            attached = await self._pipe.call_method("Target.attachToBrowserTarget")
        client = PipeClient(self._pipe, attached["sessionId"])

        async def send_messages() -> None:
            while True:
                message = await client.messages.get()
                await websocket.send_text(json.dumps(message))
                if message.get("method") == "Inspector.detached" and "sessionId" not in message:
                    await websocket.close()
                    return

        try:
            await websocket.accept()
            with suppress(WebSocketDisconnect):
                async with asyncio.TaskGroup() as tasks:
                    sender = tasks.create_task(send_messages())
                    async for text in websocket.iter_text():
                        client.forward_command(text)
                    sender.cancel()
        finally:
            client.detach_sessions()


async def _report_error(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 404)


async def run_relay(port: int, command: list[str]) -> None:
    """Start the browser `command`, and serve its endpoint on `port` until it exits."""
    with socket.create_server((HOST, port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pipe = PipeConnection(command)
        targets = TargetList(pipe)
        endpoint = DebuggingEndpoint(pipe, targets, port)
        config = uvicorn.Config(
            OwnerOnlyMiddleware(endpoint.build_app()),
            proxy_headers=False,  # Or X-Forwarded-For would replace the address whose owner is checked.
            lifespan="off",
            log_config=None,
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_ping_interval=None,
            ws_per_message_deflate=False,
        )

        async def serve_endpoint() -> None:
            await targets.list_targets()
            print(f"DevTools listening on {endpoint.socket_url}", flush=True)
            await asyncio.gather(uvicorn.Server(config).serve([listener]), targets.track_activations())

        tasks = [asyncio.create_task(serve_endpoint()), asyncio.create_task(pipe.closed.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    if pipe.closed.is_set():
        pipe.process.wait()  # Until then the profile is locked, so the browser must still count as running.


if __name__ == "__main__":
    asyncio.run(run_relay(int(sys.argv[1]), sys.argv[2:]))
