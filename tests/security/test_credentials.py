import json
import pickle

import pytest
from pydantic import TypeAdapter, ValidationError

from cwac_mcp.browser.credentials import get_site_origins
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.security.credentials import Action, BeforeParameter, CookiesParameter, Credentials, build_credentials
from cwac_mcp.security.secret import dump_with_secrets
from cwac_mcp.security.storage_state import Cookie

FILL = Action(action="fill", selector="#p", value="typed-secret")
STATE = {
    "cookies": [{"name": "s", "value": "state-secret", "domain": ".a.test", "path": "/", "expires": -1}],
    "origins": [{"origin": "https://a.test", "localStorage": [{"name": "t", "value": "stored-secret"}]}],
}


def test_credentials_mask_secrets_and_round_trip():
    cookies = [Cookie(name="c", value="cookie-secret", expires=5)]
    url, login = build_credentials("https://me:url%40secret@a.test/x?y=@", [FILL], cookies, json.dumps(STATE))
    assert url == login.url == "https://a.test/x?y=@"
    assert login.password.get_secret_value() == "url@secret"
    assert login.needs == ("before", "cookies", "storage_state", "url_password")
    assert "secret" not in (repr(login) + login.model_dump_json()).replace("SecretStr", "")
    assert Credentials.model_validate_json(dump_with_secrets(login)) == pickle.loads(pickle.dumps(login)) == login


def test_url_without_secrets_has_no_credentials():
    assert build_credentials("https://a.test/") == ("https://a.test/", None)


@pytest.mark.parametrize(
    "given",
    [
        "a=1; b=x=y",
        {"a": 1, "b": "x=y"},
        [{"name": "a", "value": 1, "sameSite": "no_restriction", "hostOnly": True}, {"name": "b", "value": "x=y"}],
    ],
)
def test_cookies_accept_header_map_and_list(given):
    cookies = TypeAdapter(CookiesParameter).validate_python(given)
    assert [(cookie.name, cookie.value.get_secret_value()) for cookie in cookies] == [("a", "1"), ("b", "x=y")]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [([{"action": "fill", "selector": "a"}], "needs a value"), ([{"action": "click", "selector": "a"}] * 21, "20")],
)
def test_invalid_actions_are_rejected(steps, cause):
    with pytest.raises(ValidationError, match=cause):
        TypeAdapter(BeforeParameter).validate_python(steps)


def test_storage_state_file_may_have_byte_order_mark(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(STATE), encoding="utf-8-sig")
    assert build_credentials("https://a.test/", storage_state=str(tmp_path / "s.json"))[1].needs == ("storage_state",)


@pytest.mark.parametrize(
    "given",
    [
        '{"cookies": [{"value": "hush"}]}',
        '{"hush": 1}',
        '{"cookies": hush',
        "hush",
        pytest.param('{"hush":' + "[" * 900_000, id="deep nesting"),
    ],
)
def test_invalid_storage_state_is_rejected_without_quoting_it(given):
    with pytest.raises(InvalidInputError, match="storage_state") as refusal:
        build_credentials("https://a.test/", storage_state=given)
    assert "hush" not in str(refusal.value)


def test_shared_credentials_are_filtered_by_host():
    cookies = [Cookie(name="c", value="v", domain="a.test")]
    assert build_credentials("https://www.a.test/", None, cookies, json.dumps(STATE), shared=True)[1].cookies
    assert build_credentials("https://bad-a.test/", None, cookies, json.dumps(STATE), shared=True)[1] is None
    for unbound in ({"before": [FILL]}, {"cookies": [Cookie(name="c", value="v")]}):
        with pytest.raises(InvalidInputError, match="every site"):
            build_credentials("https://a.test/", **unbound, shared=True)


def test_https_secret_is_never_sent_over_http():
    assert get_site_origins("https://www.a.test:443/x") == ["https://www.a.test", "https://a.test"]
    assert get_site_origins("http://127.0.0.1:81/") == ["http://127.0.0.1:81", "https://127.0.0.1:81"]
