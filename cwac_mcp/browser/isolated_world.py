"""Runs our JavaScript in a document's isolated world, which the page and its policies cannot reach."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeForm, overload

import anyio
from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError
from pydantic import TypeAdapter, ValidationError

from cwac_mcp.model.errors import PageError, PageReplacedError
from cwac_mcp.model.reasons import FailureCode

VENDOR_DIRECTORY = Path(__file__).parent.parent / "vendor"
WORLD_NAME = "cwac"
FRAME_OPEN_TIMEOUT_SECONDS = 10
FRAME_CALL_TIMEOUT_SECONDS = 20
"""Both are below the default timeout of a page, so that a frame that hangs does not fail its page."""
DETACH_TIMEOUT_SECONDS = 0.5
MAX_NODE_DEPTH = 50
"""For one reply of the DevTools protocol, which limits the nesting of a message."""
FRAME_TIMEOUT_MESSAGE = "it did not answer"
_ERROR_PATTERNS = {
    FailureCode.PAGE_REPLACED: "Cannot find context with|Execution context was destroyed|Inspected target navigated",
    FailureCode.NOT_HTML: "Download is starting",
    FailureCode.NO_CONTENT: "ERR_ABORTED",
    FailureCode.UNAUTHORIZED: "ERR_INVALID_AUTH_CREDENTIALS",
    FailureCode.NAME_NOT_RESOLVED: "ERR_NAME_NOT_RESOLVED|ERR_NAME_RESOLUTION_FAILED",
    FailureCode.CONNECTION_REFUSED: "ERR_CONNECTION_REFUSED",
    FailureCode.CERTIFICATE_INVALID: "ERR_CERT",
    FailureCode.TIMEOUT: r"ERR_\w*TIMED_OUT",
    FailureCode.REDIRECT_FAILED: "ERR_TOO_MANY_REDIRECTS|ERR_UNSAFE_REDIRECT|ERR_INVALID_REDIRECT",
    FailureCode.ADDRESS_REFUSED: "ERR_UNSAFE_PORT|ERR_BLOCKED_BY",
    FailureCode.CONNECTION_FAILED: "net::ERR_",
    FailureCode.BROWSER_FAILED: "has been closed|[Cc]rashed|Connection closed",
}
"""The one mapping from the error messages of Chromium and Playwright to failure codes. The first match decides."""


@dataclass(frozen=True)
class Script:
    """A .js file, loaded once for each document after the scripts that it needs. Ours add to `globalThis.cwac`."""

    path: Path
    dependencies: tuple[Script, ...] = ()
    is_resident: bool = False
    """For a large script that exports through `window`: a tab keeps it, so it is not sent again for each page."""

    @classmethod
    def from_sibling(cls, module_file: str, name: str, *dependencies: Script) -> Script:
        """Return the script `name` in the directory of `module_file`, which is the caller's `__file__`."""
        return cls(Path(module_file).parent / name, dependencies)

    @cached_property
    def source(self) -> str:
        return self.path.read_text(encoding="utf-8")


FORMS = Script(Path(__file__).with_name("forms.js"))


def classify_browser_error(message: str) -> FailureCode:
    first_line = re.sub(r"\bhttps?://\S+", "", message.partition("\n")[0])
    codes = (code for code, pattern in _ERROR_PATTERNS.items() if re.search(pattern, first_line))
    return next(codes, FailureCode.AUDIT_FAILED)


@contextmanager
def translate_browser_errors() -> Iterator[None]:
    """Raise Playwright's errors as PageError, without the call log, which repeats the arguments."""
    try:
        yield
    except PlaywrightError as error:
        if (code := classify_browser_error(error.message)) is FailureCode.PAGE_REPLACED:
            raise PageReplacedError("the page went to another address while it was being read") from None
        raise PageError(error.message.partition("\n")[0].partition(": ")[2] or "the browser failed", code) from None


_get_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class IsolatedWorld:
    """One document's isolated world. It ends when the document does."""

    def __init__(self, page: Page, cdp: CDPSession, context_id: int, resident_scripts: set[Script] | None) -> None:
        self._resident_scripts = resident_scripts
        self._page = page
        self._cdp = cdp
        self._context_id = context_id
        self._loaded: set[Script] = set()
        self._children: dict[str, IsolatedWorld] = {}
        self._unresponsive_frame_ids: set[str] = set()
        self._timeout_seconds: float | None = None
        """For each command. None for the top document, whose caller sets the deadline."""
        self._is_unresponsive = False

    @classmethod
    async def open(
        cls, page: Page, cdp: CDPSession, frame_id: str, resident_scripts: set[Script] | None = None
    ) -> IsolatedWorld:
        """Return the world of the frame `frame_id`. `resident_scripts` is the tab's set, or None to keep none."""
        with translate_browser_errors():
            reply = await cdp.send("Page.createIsolatedWorld", {"frameId": frame_id, "worldName": WORLD_NAME})
        return cls(page, cdp, reply["executionContextId"], resident_scripts)

    @overload
    async def call(self, script: Script, function: str, *args: object) -> None: ...
    @overload
    async def call[T](self, script: Script, function: str, *args: object, returns: TypeForm[T]) -> T: ...
    async def call(self, script: Script, function: str, *args: object, returns: Any = None) -> Any:
        """Call `function`, such as "cwac.reflow.measure", with JSON `args`, and validate its result as `returns`."""
        sending: set[Script] = set()
        sources = await self._build_source(FORMS, sending) + await self._build_source(script, sending)
        self._loaded |= sending  # Only now: a call that was cancelled above has sent none of them.
        # One string crosses the protocol far faster than an object tree. A page can hold lone surrogates,
        # which UTF-8 cannot.
        expression = sources + (
            f"cwac.guardForms();(async () => JSON.stringify(await {function}(...{json.dumps(args)}) ?? null,"
            " (_, value) => typeof value === 'string' ? value.toWellFormed() : value))()"
        )
        reply = await self._evaluate(expression)
        try:
            return None if returns is None else _get_adapter(returns).validate_json(reply["value"])
        except ValidationError as error:
            detail = error.errors()[0]  # Its input, and a dictionary key in its location, may be page text.
            cause = f"{detail['loc'][-1]} is missing" if detail["type"] == "missing" else detail["type"]
            raise PageError(f"{function} returned an invalid {error.title}: {cause}") from None

    async def call_in_page(self, expression: str) -> object:
        """Return the value of `expression` in the page's main world. The page can forge it."""
        node = (await self._send("DOM.describeNode", objectId=await self._get_document_id()))["node"]
        document = (await self._send("DOM.resolveNode", backendNodeId=node["backendNodeId"]))["object"]
        body = f"function () {{ return {expression} }}"
        reply = await self._send(
            "Runtime.callFunctionOn", objectId=document["objectId"], functionDeclaration=body, returnByValue=True
        )
        return reply["result"].get("value")

    async def get_outer_html(self) -> str:
        """Return the document's HTML, with each shadow root, open or closed, as a `<template shadowrootmode>`."""
        reply = await self._send("DOM.getOuterHTML", objectId=await self._get_document_id(), includeShadowDOM=True)
        return str(reply["outerHTML"])

    async def find_closed_roots(self) -> list[int]:
        """Return the backend node id of each closed shadow root of the document, not counting its frames."""
        describe_node = partial(self._send, "DOM.describeNode", depth=MAX_NODE_DEPTH, pierce=True)
        nodes = [(await describe_node(objectId=await self._get_document_id()))["node"]]
        node_ids = []
        for node in nodes:
            if node.get("shadowRootType") == "closed":
                node_ids.append(node["backendNodeId"])
            if node.get("childNodeCount") and "children" not in node:
                node = (await describe_node(backendNodeId=node["backendNodeId"]))["node"]
            nodes += [root for root in node.get("shadowRoots", []) if root["shadowRootType"] != "user-agent"]
            nodes += node.get("children", [])
        return node_ids

    async def call_with_nodes(self, function: str, node_ids: Sequence[int]) -> None:
        """Call `function`, which is already loaded, with an array of the nodes whose backend ids are `node_ids`."""
        arguments = []
        for node_id in node_ids:
            reply = await self._send("DOM.resolveNode", backendNodeId=node_id, executionContextId=self._context_id)
            arguments.append({"objectId": reply["object"]["objectId"]})
        await self._run_script(
            "Runtime.callFunctionOn",
            functionDeclaration=f"(...nodes) => {function}(nodes)",
            arguments=arguments,
            executionContextId=self._context_id,
        )

    async def open_child(self, expression: str) -> IsolatedWorld:
        """Return the world of the frame element that `expression` gives, whatever its origin or process."""
        element = await self._evaluate(expression)
        node = (await self._send("DOM.describeNode", objectId=element.get("objectId")))["node"]
        if not (frame_id := node.get("frameId")):
            raise PageError("the frame has no document")
        if frame_id not in self._children and frame_id not in self._unresponsive_frame_ids:
            with anyio.move_on_after(FRAME_OPEN_TIMEOUT_SECONDS) as scope:
                cdp = self._cdp if "contentDocument" in node else await self._connect_to_frame(frame_id)
                self._children[frame_id] = await IsolatedWorld.open(self._page, cdp, frame_id)
                self._children[frame_id]._timeout_seconds = FRAME_CALL_TIMEOUT_SECONDS
            if scope.cancelled_caught:
                self._unresponsive_frame_ids.add(frame_id)
        if frame_id in self._unresponsive_frame_ids:
            raise PageError(FRAME_TIMEOUT_MESSAGE)
        return self._children[frame_id]

    def discard_child(self, child: IsolatedWorld) -> None:
        """Discard `child` after its frame has navigated, so that `open_child` opens the new document."""
        self._children = {frame_id: world for frame_id, world in self._children.items() if world is not child}

    def list_open_frames(self) -> list[IsolatedWorld]:
        """Return the worlds that `open_child` has opened, at any depth."""
        return [inner for child in self._children.values() for inner in (child, *child.list_open_frames())]

    async def _connect_to_frame(self, frame_id: str) -> CDPSession:
        """Return a CDP session for `frame_id`, which is in another process."""
        url = (await self._send("Target.getTargetInfo", targetId=frame_id))["targetInfo"]["url"]
        for frame in sorted(self._page.frames[1:], key=lambda frame: frame.url != url):
            with suppress(PlaywrightError):  # This frame shares its parent's process, or has gone.
                cdp = await self._page.context.new_cdp_session(frame)
                if (await cdp.send("Target.getTargetInfo"))["targetInfo"]["targetId"] == frame_id:
                    return cdp
                with anyio.move_on_after(DETACH_TIMEOUT_SECONDS):  # Playwright waits for the frame, which may hang.
                    await cdp.detach()
        raise PageError("the frame has no document")

    async def _build_source(self, script: Script, sending: set[Script]) -> str:
        """Return the source that loads `script` and its dependencies, and add those to `sending`."""
        if script in self._loaded or script in sending:
            return ""
        prelude = "".join([await self._build_source(each, sending) for each in script.dependencies])
        source = script.source
        if script.is_resident and self._resident_scripts is not None:
            loader = f"globalThis[{json.dumps(script.path.name)}]"
            if script not in self._resident_scripts:
                await self._send("Page.enable")
                await self._send(
                    "Page.addScriptToEvaluateOnNewDocument",
                    source=f"{loader} = function () {{{source}\n}}",
                    worldName=WORLD_NAME,
                    runImmediately=True,
                )
                self._resident_scripts.add(script)
            source = f"{loader}()"
        elif script.is_resident:  # Sent alone, its text is the same each time, so the browser compiles it once.
            await self._evaluate(f"{prelude}{source}\n;0")
            self._loaded.add(script)
            return ""
        sending.add(script)
        return f"{prelude}globalThis.cwac ??= {{}};{source}\n;"

    async def _get_document_id(self) -> str:
        """Return the remote object id of `document`."""
        return str((await self._evaluate("document"))["objectId"])

    async def _evaluate(self, expression: str) -> dict[str, Any]:
        return await self._run_script("Runtime.evaluate", expression=expression, contextId=self._context_id)

    async def _run_script(self, method: str, **params: object) -> dict[str, Any]:
        reply = await self._send(method, awaitPromise=True, silent=True, **params)
        if thrown := reply.get("exceptionDetails"):
            raise PageError(thrown.get("exception", {}).get("description", thrown["text"]).partition("\n")[0][:300])
        return dict(reply["result"])

    async def _send(self, method: str, **params: object) -> dict[str, Any]:
        if not self._is_unresponsive:
            with anyio.move_on_after(self._timeout_seconds), translate_browser_errors():
                return await self._cdp.send(method, params)
        self._is_unresponsive = True
        raise PageError(FRAME_TIMEOUT_MESSAGE)
