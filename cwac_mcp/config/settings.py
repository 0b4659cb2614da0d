"""Settings, read from the environment only: the working directory is the user's project, so no .env is read."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cwac_mcp.model.errors import InvalidInputError

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
LogLevel = Annotated[Literal["debug", "info", "warn", "warning", "error"], BeforeValidator(str.lower)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    cwac_path: UserPath | None = Field(
        None, description="A CWAC checkout. Its `results/` is read even if it cannot run"
    )
    cwac_python: UserPath | None = Field(
        None, description="The Python that runs CWAC; by default the checkout's `.venv`"
    )
    cwac_output_dir: UserPath = Field(
        default_factory=lambda: platformdirs.user_data_path("cwac-mcp", appauthor=False) / "scans",
        description="Where scans are kept; by default the user's data folder",
    )
    cwac_template: str = Field("default", description="The template that scans and `analyze` use unless told otherwise")
    cwac_browser: str | None = Field(None, description="A Chromium-family browser; by default the fastest one found")
    cwac_max_scans: int = Field(3, ge=1, description="How many scans run at once in one output folder; others wait")
    browser_timeout_ms: int = Field(30_000, gt=0, description="The limit for a page load and for each `before` step")
    log_level: LogLevel = Field("info", description="`debug`, `info`, `warn` or `error`; logs go to stderr")
    cwac_cluster: str | None = Field(None, description="The address of a Dask scheduler")
    cwac_mcp_token: SecretStr | None = Field(None, description="The bearer token for the HTTP transport")


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        messages = "; ".join(f"{str(detail['loc'][0]).upper()}: {detail['msg']}" for detail in error.errors())
        raise InvalidInputError(f"A setting in the environment cannot be used. {messages}") from None


def configure_logging(settings: Settings) -> None:
    """Log to stderr. LOG_LEVEL applies to our loggers only, because libraries log secrets at debug level."""
    logging.basicConfig(stream=sys.stderr, level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("cwac_mcp").setLevel(settings.log_level.upper())
