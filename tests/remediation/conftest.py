from tests.pages.conftest import agent

__all__ = ["agent"]
