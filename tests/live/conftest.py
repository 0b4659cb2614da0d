import pytest

from tests.pages.conftest import agent
from tests.support.live import run_virtual_display

__all__ = ["agent"]


@pytest.fixture(scope="package")
def display():
    with run_virtual_display() as name:
        yield name
