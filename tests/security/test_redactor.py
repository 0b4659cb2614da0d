import base64
import html
import json
from dataclasses import dataclass
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.finding import ElementLocation, Finding, Rule
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.security.credentials import Action, build_credentials
from cwac_mcp.security.redactor import Redactor, redact_result
from cwac_mcp.security.storage_state import Cookie, StorageState

SECRET = 'Tr0ub4dor &<"3>/ā+%41\\x'
ENCODINGS = [
    str,
    str.upper,
    quote,
    quote_plus,
    html.escape,
    lambda text: json.dumps(text)[1:-1],
    lambda text: html.escape(json.dumps(text)[1:-1]),
    lambda text: quote(quote(text, safe=""), safe=""),
    lambda text: quote(text, safe="").replace("%", "\\%"),  # In a CSS selector.
    lambda text: base64.b64encode(text.encode()).decode().rstrip("="),
]


def create_cookie_redactor(value):
    return Redactor([build_credentials("http://site.test/", cookies=[Cookie(name="c", value=value)])[1]])


@pytest.mark.parametrize("encode", ENCODINGS)
def test_escaped_secret_is_redacted(encode):
    assert (
        create_cookie_redactor(SECRET).redact_text(f"a &amp; %20 [{encode(SECRET)}] z") == f"a &amp; %20 [{REDACTED}] z"
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("abcXYZ019 &<>\"'/+=?#@:ā😀", min_size=4), st.sampled_from(ENCODINGS))
def test_any_long_secret_is_redacted(middle, encode):
    secret = f"Qq{middle}Zz"
    assert create_cookie_redactor(secret).redact_text(f"({encode(secret)})") == f"({REDACTED})"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_secret_inside_longer_base64_is_redacted(user):
    header = base64.b64encode(f"{user}:{SECRET}".encode()).decode()
    assert len(create_cookie_redactor(SECRET).redact_text(header).replace(REDACTED, "")) <= 9


def test_truncated_secret_is_redacted():
    redactor = create_cookie_redactor("s3cr3t-0123456789-abcdefghij")
    assert redactor.redact_text('<a id="s3cr3t-0123456789-ab...">') == f'<a id="{REDACTED}...">'
    assert redactor.redact_text('<a href="/reset?token=s3cr3t-...">') == f'<a href="/reset?token={REDACTED}...">'


@pytest.mark.parametrize("encode", ENCODINGS)
def test_secret_truncated_inside_escape_is_redacted(encode):
    redactor, encoded = create_cookie_redactor(SECRET), encode(SECRET)
    cut = {redactor.redact_text(f"[{encoded[:length]}...]") for length in range(4, len(encoded))}
    assert {text.replace("\\", "") for text in cut} == {f"[{REDACTED}...]"}


def test_short_secret_is_redacted_only_as_whole_value():
    redactor = create_cookie_redactor("en")
    assert redactor.redact_text('<a class="open en" href="/en/menu?l=en&amp;x=end" lang="en"> en </a>') == (
        f'<a class="open en" href="/en/menu?l={REDACTED}&amp;x=end" lang="{REDACTED}"> {REDACTED} </a>'
    )
    assert redactor.redact_text("Elements must be open") == "Elements must be open"


def test_short_password_is_redacted_everywhere():
    _, login = build_credentials("http://site.test/", [Action(action="fill", selector="#p", value="admin")])
    redactor = Redactor([login])
    assert redactor.redact_text("Hello admin!") == "Hello admin!"
    login.before[0].mark_as_password()
    assert redactor.redact_text("Hello admin!") == f"Hello {REDACTED}!"


def test_only_tokens_of_stored_json_are_redacted():
    stored = json.dumps({"token": "abcdef0123456789abcdef", "tab": "Account settings"})
    items = [{"name": "auth", "value": stored}, {"name": "last", "value": "http://site.test/account"}]
    state = StorageState(origins=[{"origin": "http://site.test", "localStorage": items}])
    redactor = Redactor([build_credentials("http://site.test/", storage_state=state)[1]])
    assert redactor.redact_text("Account settings http://site.test/account?t=abcdef0123456789abcdef") == (
        f"Account settings http://site.test/account?t={REDACTED}"
    )


@dataclass(frozen=True)
class ExtendedFinding(Finding):
    notes: tuple[str, ...] = ()


def create_result(page_text):
    """Return a result that has `page_text` in each field that a page can fill, and `audit` in each identifier."""
    element = ElementLocation(page_text, page_text, page_text, page_text, (0,))
    finding = ExtendedFinding(Rule("audit"), element, {"audit": [page_text, 1]}, page_text, (page_text,))
    gap = CoverageGap(GapCode.AUDIT_FAILED, page_text, ("audit",), page_text)
    result = AuditResult([finding], [{"text": page_text}], b"audit", [gap])
    report = AuditReport("title_audit", DEFAULT_VIEWPORTS[0], result, dialog="audit")
    return PageResult(page_text, page_text, "audited", title=page_text, links=[page_text], reports=[report])


def test_redact_result_covers_new_fields_and_keeps_identifiers():
    redactor = Redactor([build_credentials("http://user:audit@site.test/")[1]])
    assert redact_result(create_result("an audit"), redactor) == create_result(f"an {REDACTED}")


def test_credential_from_link_is_redacted_in_text_but_not_in_other_urls():
    value = "q7Zx91LmN0pRt5Vw2YbC"
    result = PageResult("/", "/", "audited", title=value, links=[f"/?token={value}", f"/{value}"])
    redacted = redact_result(result, Redactor())
    assert (redacted.title, redacted.links) == (REDACTED, [f"/?token={REDACTED}", f"/{value}"])
