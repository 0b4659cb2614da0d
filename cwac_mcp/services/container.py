"""The services of one server or command."""

from functools import cached_property

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.settings import Settings
from cwac_mcp.services.registry import ScanRegistry
from cwac_mcp.services.scan_service import ScanService
lazy from cwac_mcp.services.page_service import PageService
lazy from cwac_mcp.services.report_service import ReportService


class Services:
    """Creates each service on first use, so that a command imports only what it needs. `access` defaults to local."""

    def __init__(self, settings: Settings, access: AccessPolicy | None = None) -> None:
        self.settings = settings
        self.access = access or AccessPolicy()
        self._registry = ScanRegistry(settings)
        self.scans = ScanService(self._registry, self.access)

    @cached_property
    def pages(self) -> PageService:
        return PageService(self._registry, self.access)

    @cached_property
    def reports(self) -> ReportService:
        return ReportService(self._registry, self.access)
