"""Parses CWAC's log, its only record of errors and skipped URLs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cwac_mcp.model.reasons import FailureCode, FailureReason

_ENTRY = re.compile(r"\[\{.*?\} (?P<level>\w+) +(?P<file>\S+) : \d+ *\] +\S+ (?P<message>.*) (?P<thread>\S+)")
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|gaierror)\b.*)")
_START_SITE = re.compile(r"Starting test (\S+)")
_START_AUDIT = re.compile(r"Starting audit (\S+) on (\S+)")
_NO_HEADERS = re.compile(r"Failed to get headers; attempt: \d+, (\S+)")
_SKIPS = (
    (re.compile(r"URL disallowed by robots.txt (\S+)"), FailureCode.ROBOTS_DISALLOWED, "robots.txt disallows it"),
    (re.compile(r"URL filtered due to a non-text/html response (\S+): .*"), FailureCode.NOT_HTML, "not HTML"),
)
_FILTERED = re.compile(r"URL filtered out due to|.* filter rejected ")
MAX_MESSAGE_LENGTH = 300


def find_exit_cause(output: Sequence[str]) -> str:
    """Return the last exception in the `output` lines with the lines after it, or else the last line."""
    starts = [index for index, line in enumerate(output) if _EXCEPTION.fullmatch(line)]
    return " ".join(output[starts[-1] if starts else -1 :])[:MAX_MESSAGE_LENGTH]


@dataclass
class LoggedError:
    message: str = ""
    """Empty until an error is logged."""
    code: FailureCode = FailureCode.AUDIT_FAILED


class LogParser:
    """Incremental parser of the log. Each of CWAC's threads works on one site at a time."""

    def __init__(self) -> None:
        self.audit_errors: dict[str, dict[str, list[LoggedError]]] = defaultdict(lambda: defaultdict(list))
        """By URL and audit: one entry for each viewport at which the audit started."""
        self.connection_errors: dict[str, LoggedError] = {}
        """By URL."""
        self.skipped_urls: defaultdict[str, list[tuple[str, FailureReason]]] = defaultdict(list)
        """By site: each URL and its skip reason."""
        self.last_site_messages: dict[str, str] = {}
        """By site: the last error, or the last reason for filtering a URL."""
        self.last_error = LoggedError()
        self._thread_sites: dict[str, str] = {}
        self._thread_audits: dict[str, LoggedError] = {}
        self._awaiting_cause: LoggedError | None = None

    def parse_text(self, text: str) -> None:
        for line in text.splitlines():
            if entry := _ENTRY.fullmatch(line):
                self._awaiting_cause = None
                self._parse_entry(**entry.groupdict())
            elif self._awaiting_cause and (exception := _EXCEPTION.fullmatch(line)):
                # The first exception of a traceback is the root cause.
                self._awaiting_cause.message = exception[1].strip()[:MAX_MESSAGE_LENGTH]
                self._awaiting_cause = None

    def _parse_entry(self, level: str, file: str, message: str, thread: str) -> None:
        if file in ("crawler.py", "filters.py"):
            self._thread_audits.pop(thread, None)
        audit_error, site = self._thread_audits.get(thread), self._thread_sites.get(thread, "")
        if match := _START_SITE.fullmatch(message):
            self._thread_sites[thread] = match[1]
        elif match := _START_AUDIT.fullmatch(message):
            self._thread_audits[thread] = LoggedError()
            self.audit_errors[match[2]][match[1]].append(self._thread_audits[thread])
        elif audit_error and message == ".get successful":
            audit_error.message = ""  # A retry of the page load succeeded.
        elif audit_error and message.startswith(("Test time", "Skipping audit", "Test gave empty response")):
            del self._thread_audits[thread]  # The audit completed.
        elif audit_error and message.endswith("due to anti-bot"):
            audit_error.message, audit_error.code = "a bot filter's challenge page", FailureCode.BOT_CHALLENGE
        elif level == "ERROR" or message.endswith("due to .get failure"):
            self._record_error(message[:MAX_MESSAGE_LENGTH], audit_error, site)
        elif _FILTERED.match(message):
            self.last_site_messages[site] = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
        for pattern, code, reason in _SKIPS:
            if match := pattern.fullmatch(message):
                self.skipped_urls[site].append((match[1], FailureReason(code, reason)))

    def _record_error(self, message: str, audit_error: LoggedError | None, site: str) -> None:
        if audit_error and audit_error.message:
            return
        error = self.last_error = self._awaiting_cause = audit_error or LoggedError()
        error.message = self.last_site_messages[site] = message
        if match := _NO_HEADERS.fullmatch(message):
            self.connection_errors[match[1]] = error
