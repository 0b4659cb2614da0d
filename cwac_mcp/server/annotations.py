"""The annotations, parameters and registration that several tools share."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastmcp.tools import Tool, ToolResult
from fastmcp.utilities.json_schema import compress_schema
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field

ScanId = Annotated[str, Field(description="A scan's id, a unique prefix of it, its directory name, or latest")]
READ_ONLY = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)


def create_annotations(
    *, destructive: bool = False, idempotent: bool | None = None, open_world: bool = False
) -> ToolAnnotations:
    return ToolAnnotations(
        read_only_hint=False, destructive_hint=destructive, idempotent_hint=idempotent, open_world_hint=open_world
    )


class _RequestTool(Tool):
    handler: Callable[[dict[str, Any]], Awaitable[ToolResult]] = Field(exclude=True)

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        return await self.handler(arguments)


def create_request_tool[Request: BaseModel](
    request: type[Request], handler: Callable[[Request], Awaitable[ToolResult]], **fields: Any
) -> Tool:
    """Return a tool with `fields`, whose parameters are those of `request`, so that they are declared once."""
    return _RequestTool(
        parameters=compress_schema(request.model_json_schema(), prune_titles=True),
        annotations=create_annotations(open_world=True),  # Not read-only: `before` actions can change the site.
        handler=lambda arguments: handler(request.model_validate(arguments)),
        **fields,
    )
