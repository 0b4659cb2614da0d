from contextlib import aclosing

import pytest

from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.settings import Settings
from tests.support.agent import Agent


@pytest.fixture(scope="module")
async def agent(anyio_backend):
    async with aclosing(WarmTabPool(Settings())) as browser:
        yield Agent(browser)
