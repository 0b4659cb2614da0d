"""What the live-browser tools return."""

from pydantic import BaseModel, Field


class BrowserStarted(BaseModel):
    cdpEndpoint: str = Field(description="Give it to analyze or axe_panel_scan")
    browser: str
    profile: str = Field(description="The folder that keeps its logins")
    alreadyRunning: bool
    extensionFound: bool = Field(description="Whether the axe DevTools extension was found")
    extensionVersion: str | None
    message: str


class BrowserStopped(BaseModel):
    stopped: bool
    message: str
