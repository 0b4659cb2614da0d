"""The real server over stdio, and the real command line, each in a process of its own."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

import psutil
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from cwac_mcp.config.settings import Settings


def build_environment(output_dir, **settings):
    """Return the environment without the developer's settings, except the browser, and with `settings` added."""
    removed_names = {name.upper() for name in Settings.model_fields} - {"CWAC_BROWSER"}
    inherited = {name: value for name, value in os.environ.items() if name not in removed_names}
    return inherited | {name: str(value) for name, value in {"CWAC_OUTPUT_DIR": output_dir, **settings}.items()}


@dataclass
class Server:
    client: Client
    process: psutil.Process

    async def call_tool(self, tool, **arguments):
        """Return the structured reply of `tool`, which must succeed."""
        return (await self.client.call_tool(tool, arguments)).structured_content

    async def get_tool_error(self, tool, **arguments):
        """Return the error text of `tool`, which must fail."""
        result = await self.client.call_tool(tool, arguments, raise_on_error=False)
        assert result.is_error, result.structured_content
        return result.content[0].text

    async def wait_for_scan(self, scan_id):
        """Return the status of `scan_id` once it has ended."""
        while (status := await self.call_tool("cwac_scan_status", scan_id=scan_id, wait_seconds=60))[
            "status"
        ] == "running":
            pass
        return status

    async def run_scan(self, **arguments):
        """Run cwac_scan to its end, and return the last status."""
        return await self.wait_for_scan((await self.call_tool("cwac_scan", **arguments))["scan_id"])


@asynccontextmanager
async def start_stdio_server(output_dir, *, mode="auto", log_file=None, **settings):
    """Yield a Server. It costs two seconds of CPU, so share it in a module. `mode="legacy"` is the 2025 protocol."""
    env = build_environment(output_dir, **settings)
    transport = StdioTransport(sys.executable, ["-m", "cwac_mcp"], env=env, keep_alive=False, log_file=log_file)
    existing_children = set(psutil.Process().children())
    async with Client(transport, mode=mode, init_timeout=120) as client:
        yield Server(client, (set(psutil.Process().children()) - existing_children).pop())


def run_cli(output_dir, *arguments, cwd=None, **settings):
    command = [sys.executable, "-m", "cwac_mcp", *map(str, arguments)]
    env = build_environment(output_dir, **settings)
    return subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
