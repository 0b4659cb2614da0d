"""A browser's one debugging pipe, shared by many clients as its debugging port would be."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BufferedWriter
from itertools import count
from typing import Any

from cwac_mcp.model.errors import PageError

type Message = dict[str, Any]
type Handler = Callable[[Message], None]

SESSION_NOT_FOUND = {"code": -32001, "message": "Session with given id not found."}
INVALID_REQUEST = {"code": -32600, "message": "A command must be a JSON object with an integer 'id'."}


class PipeConnection:
    """Starts the browser `command`, and exchanges NUL-terminated JSON messages with it.

    The browser exits when the pipe closes, so it cannot outlive this process. Threads do the I/O because asyncio
    cannot use an anonymous pipe on Windows.
    """

    def __init__(self, command: Sequence[str]) -> None:
        self.process, self._commands, messages_fd = _start_browser(command)
        self.closed = asyncio.Event()
        self.event_handlers: dict[str, Handler] = {}
        """By session id. A session that is attached from another inherits its handler."""
        self._reply_handlers: dict[int, Handler] = {}
        self._ids = count(1)
        self._writer = ThreadPoolExecutor(1)
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._read_messages, args=(messages_fd,), daemon=True).start()

    def send_command(self, command: Message, on_reply: Handler) -> None:
        """Send `command` with a new id, and pass the reply to `on_reply`."""
        command_id = next(self._ids)
        self._reply_handlers[command_id] = on_reply
        self._writer.submit(self._write_message, json.dumps(command | {"id": command_id}).encode() + b"\0")

    async def call_method(self, method: str, session_id: str | None = None, /, **params: object) -> Message:
        replies: asyncio.Queue[Message] = asyncio.Queue()
        session = {"sessionId": session_id} if session_id else {}
        self.send_command({"method": method, "params": params} | session, replies.put_nowait)
        if "error" in (reply := await replies.get()):
            raise PageError(f"{method}: {reply['error']['message']}")
        result: Message = reply["result"]
        return result

    def _write_message(self, data: bytes) -> None:
        self._commands.write(data)
        self._commands.flush()

    def _read_messages(self, fd: int) -> None:
        partial = bytearray()
        try:
            while chunk := os.read(fd, 2**20):
                *message_ends, rest = chunk.split(b"\0")
                for end in message_ends:
                    message = json.loads((partial + end).decode(errors="replace"))
                    self._loop.call_soon_threadsafe(self._dispatch_message, message)
                    partial.clear()
                partial += rest
        finally:
            self._loop.call_soon_threadsafe(self.closed.set)

    def _dispatch_message(self, message: Message) -> None:
        if "id" in message:
            if on_reply := self._reply_handlers.pop(message["id"], None):
                on_reply(message)
        elif on_event := self.event_handlers.get(message.get("sessionId", "")):
            if message["method"] == "Target.attachedToTarget":
                self.event_handlers[message["params"]["sessionId"]] = on_event
            elif message["method"] == "Target.detachedFromTarget":
                self.event_handlers.pop(message["params"]["sessionId"], None)
            on_event(message)


class PipeClient:
    """One client's view of `pipe`, in which the session `root_session_id` appears as the connection itself."""

    def __init__(self, pipe: PipeConnection, root_session_id: str) -> None:
        self.messages: asyncio.Queue[Message] = asyncio.Queue()
        """Replies and events for the client."""
        self._pipe = pipe
        self._root_session_id = root_session_id
        pipe.event_handlers[root_session_id] = self._deliver_message

    def forward_command(self, text: str) -> None:
        """Send the client's command `text` to the browser, if it is for one of the client's own sessions."""
        command = None
        with suppress(ValueError):
            command = json.loads(text)
        if not isinstance(command, dict) or not isinstance(command_id := command.get("id"), int):
            self._deliver_message({"error": INVALID_REQUEST})
            return
        session = {"sessionId": str(command.get("sessionId") or self._root_session_id)}

        def deliver_reply(reply: Message) -> None:
            self._deliver_message(reply | session | {"id": command_id})

        if self._pipe.event_handlers.get(session["sessionId"]) == self._deliver_message:
            self._pipe.send_command(command | session, deliver_reply)
        else:
            deliver_reply({"error": SESSION_NOT_FOUND})

    def detach_sessions(self) -> None:
        """End the client's sessions, and with them its overrides, as closing a debugging connection does."""
        for session_id, handler in list(self._pipe.event_handlers.items()):
            if handler == self._deliver_message:
                del self._pipe.event_handlers[session_id]
        detach = {"method": "Target.detachFromTarget", "params": {"sessionId": self._root_session_id}}
        self._pipe.send_command(detach, lambda _: None)

    def _deliver_message(self, message: Message) -> None:
        if message.get("sessionId") == self._root_session_id:
            del message["sessionId"]
        self.messages.put_nowait(message)


def _start_browser(command: Sequence[str]) -> tuple[subprocess.Popen[bytes], BufferedWriter, int]:
    """Return the browser's process, the stream for its commands and the file descriptor of its messages."""
    commands_read, commands_write = os.pipe()
    messages_read, messages_write = os.pipe()
    command = [*command, "--remote-debugging-pipe"]
    if sys.platform == "win32":
        import msvcrt

        handles = [msvcrt.get_osfhandle(fd) for fd in (commands_read, messages_write)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        process = subprocess.Popen(
            [*command, f"--remote-debugging-io-pipes={handles[0]},{handles[1]}"],
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
        )
    else:
        # The browser expects descriptors 3 and 4, and Popen can assign only 0 to 2.
        redirect = ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        process = subprocess.Popen([*redirect, *command], stdin=commands_read, stdout=messages_write)
    os.close(commands_read)
    os.close(messages_write)
    return process, os.fdopen(commands_write, "wb"), messages_read
