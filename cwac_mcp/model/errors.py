"""The project's one exception tree, and its formatting. A message names the cause and what to do next."""

import errno
import re

lazy from pydantic import ValidationError

from cwac_mcp.model.reasons import FailureCode, FailureReason

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_LISTED_ERRORS = 8
_UNION_BRANCH = re.compile(r"str|[\w-]+\[.*\]")
_MESSAGES_BY_ERROR_TYPE = {
    "tuple_type": "Input should be a list",
    "missing": "is required",
    "missing_argument": "is required",
    "extra_forbidden": "is not a known name",
    "unexpected_keyword_argument": "is not a parameter of this tool",
    "union_tag_invalid": "is not one of the known kinds",
}


class CwacError(Exception):
    """An error whose message is shown to the user unchanged."""


class InvalidInputError(CwacError, ValueError):
    """The request is invalid. It is also a ValueError, so that pydantic validators can raise it."""


class NotFoundError(CwacError):
    """No scan, issue or file has the requested name."""


class SetupError(CwacError):
    """A required program is missing or broken. The message gives the command that installs it."""


class ScanFailedError(CwacError):
    """An engine could not finish a scan."""


class PageError(CwacError):
    """A page could not be loaded, driven or audited."""

    code = FailureCode.AUDIT_FAILED

    def __init__(self, message: str, code: FailureCode | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code

    @property
    def reason(self) -> FailureReason:
        return FailureReason(self.code, str(self))


class PageTimeoutError(PageError):
    """A page missed its deadline. Its tab must not be used again."""

    code = FailureCode.TIMEOUT


class PageReplacedError(PageError):
    """The page navigated to another URL while it was being read."""

    code = FailureCode.PAGE_REPLACED


class LoginFailedError(PageError):
    """A `before` step failed, or a login was lost."""

    code = FailureCode.LOGIN_FAILED


def format_validation_error(error: ValidationError) -> str:
    """Return `error` in the form `before[0].selector: is required`. Input values are omitted: one may be a secret."""
    details = error.errors(include_input=False, include_url=False, include_context=False)
    # For a union of an object and a string, report only the errors of the object.
    details = [detail for detail in details if detail["loc"][-1:] != ("str",)] or details
    lines = []
    for detail in details:
        message = _MESSAGES_BY_ERROR_TYPE.get(detail["type"], detail["msg"].removeprefix("Value error, ").rstrip("."))
        parts = [part for part in detail["loc"] if isinstance(part, int) or not _UNION_BRANCH.fullmatch(part)]
        location = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in parts)
        lines.append(f"{location.lstrip('.')}: {message}" if location else message)
    remainder = [f"and {len(lines) - MAX_LISTED_ERRORS} more"] if len(lines) > MAX_LISTED_ERRORS else []
    return "; ".join(lines[:MAX_LISTED_ERRORS] + remainder) + "."


def format_user_error(error: BaseException) -> str | None:
    """Return the message for `error`, which may be an exception group, or None if it is a bug in this program."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(format_user_error, error.exceptions)), None)
    if isinstance(error, ValidationError):
        return f"The request cannot be used. {format_validation_error(error)}"
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        return "The disk is full. Free some space, for example with `cwac-mcp prune`, and try again."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be used: {error.strerror}. Check the path and its permissions."
    return str(error) if isinstance(error, CwacError) else None
