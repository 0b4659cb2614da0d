"""What the commands share: exit codes, options and the services."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

lazy from cwac_mcp.config.settings import Settings, configure_logging, load_settings
lazy from cwac_mcp.security.credentials import read_login_file
lazy from cwac_mcp.services.container import Services

EXIT_FINDINGS = 1
EXIT_ERROR = 2

ConsentOption = Annotated[
    Literal["reject", "accept", "keep"] | None,
    typer.Option(help="What to do with a consent dialog once it has been audited; reject by default."),
]
FailOnOption = Annotated[
    Literal["critical", "serious", "moderate", "minor"] | None,
    typer.Option(
        case_sensitive=False,
        help="Exit with 1 for an issue of this impact or worse, and with 2 if a page or audit did not run.",
    ),
]
LoginOption = Annotated[
    Path | None, typer.Option(help="A JSON file with any of before, cookies, storage_state and headers; - for stdin.")
]
StorageStateOption = Annotated[str | None, typer.Option(help="The path of a Playwright storage state.")]
OffsetOption = Annotated[int, typer.Option(min=0, help="How many to skip.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]
ScanIdArgument = Annotated[
    str, typer.Argument(help="A scan's id, a unique prefix of it, its directory name or latest.")
]


def initialize_settings() -> Settings:
    settings = load_settings()
    configure_logging(settings)
    return settings


def create_services() -> Services:
    return Services(initialize_settings())


def read_credentials(login: Path | None, storage_state: str | None) -> dict[str, Any]:
    """Return the request fields for `login` and `storage_state`. Secrets come from files, since argv is public."""
    fields = dict(read_login_file(login)) if login else {}
    return fields | {"storage_state": storage_state} if storage_state else fields
