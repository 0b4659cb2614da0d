import errno

import pytest
from fastmcp import Client

from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import NotFoundError
from cwac_mcp.server.app import build_server
from cwac_mcp.services.container import Services

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ExceptionGroup("tasks", [NotFoundError("There is no such issue.")]), "There is no such issue."),
        (OSError(errno.ENOSPC, SECRET), "The disk is full"),
        (RuntimeError(SECRET), "unexpected RuntimeError"),
    ],
)
async def test_tool_error_has_user_message_and_omits_library_text(error, expected, caplog, capfd):
    mcp = build_server(Services(Settings()))

    @mcp.tool
    def raise_error() -> int:
        raise error

    async with Client(mcp) as client:
        result = await client.call_tool("raise_error", raise_on_error=False)
    assert result.is_error
    assert expected in result.content[0].text
    assert SECRET not in result.content[0].text + caplog.text + capfd.readouterr().err
