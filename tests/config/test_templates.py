import json

import pytest
from pydantic import ValidationError

from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.config.request import ScanRequest
from cwac_mcp.config.templates import MAX_LIST_ENTRIES, list_built_in_templates, load_template
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Ignore


def get_enabled_plugins(template):
    return {key for key, on in template.plugins.items() if on}


def test_built_in_templates_have_documented_defaults():
    default, quick, thorough = map(load_template, list_built_in_templates())
    assert set(default.plugins) == set(AUDITS)
    assert get_enabled_plugins(default) == {"axe_core_audit", "language_audit", "reflow_audit", "title_audit"}
    assert (default.viewports, default.standard, default.max_links_per_domain) == (DEFAULT_VIEWPORTS, "wcag21aa", 50)
    assert get_enabled_plugins(quick) == {"axe_core_audit"}
    assert get_enabled_plugins(thorough) - get_enabled_plugins(default) == {
        "keyboard_audit",
        "zoom_audit",
        "content_audit",
        "contrast_audit",
    }
    assert thorough.standard == "wcag22aa"
    assert not any(template.best_practices for template in (default, quick, thorough))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_user_template_overrides_only_its_fields(tmp_path, encoding):
    own = {"plugins": {"title_audit": False}, "ignore": ["label", ".advert", {"rule": "list", "selector": "nav"}]}
    (tmp_path / "ours.json").write_text(json.dumps(own), encoding=encoding)
    template = load_template(str(tmp_path / "ours.json"))
    assert get_enabled_plugins(template) == {"axe_core_audit", "language_audit", "reflow_audit"}
    assert template.options.ignore == (
        Ignore(rule="label"),
        Ignore(selector=".advert"),
        Ignore(rule="list", selector="nav"),
    )
    assert "standard" not in template.model_fields_set


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"standard": "wcag22aa",', "not valid JSON.*line 1"),
        ("[]", "one JSON object"),
        ('{"exclude": ["/a"], "exclude": ["/b"]}', "'exclude' twice"),
        pytest.param('{"max_links_per_domain": ' + "9" * 5000 + "}", "too long", id="long number"),
        pytest.param("[" * 900_000, "nested too deeply", id="deep nesting"),
        ('{"standrad": "wcag22aa"}', "standrad: is not a known name"),
        ('{"plugins": ["zoom_audit"]}', "plugins: Input should be a valid dictionary"),
        ('{"ignore": [{}]}', r"ignore\[0\]: give a rule, a selector or both"),
        (None, "Give one of default, quick, thorough"),
    ],
)
def test_load_template_rejects_invalid_file_with_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "ours.json").write_text(content)
    with pytest.raises(InvalidInputError, match=cause):
        load_template(str(tmp_path / "ours.json"))


@pytest.mark.parametrize("key", ["include", "exclude", "ignore", "allow_unsafe_urls"])
def test_template_and_request_have_the_same_entry_limit(tmp_path, key):
    path, entries = tmp_path / "ours.json", [f"entry-{index}" for index in range(MAX_LIST_ENTRIES + 1)]
    path.write_text(json.dumps({key: entries[1:]}))
    assert len(getattr(load_template(str(path)), key)) == len(getattr(ScanRequest(**{key: entries[1:]}), key)) == 500
    path.write_text(json.dumps({key: entries}))
    with pytest.raises(InvalidInputError, match=f"{key}: .* at most 500"):
        load_template(str(path))
    with pytest.raises(ValidationError, match="at most 500"):
        ScanRequest(**{key: entries})


@pytest.mark.parametrize("entry", ["Label", "LABEL", " label. ", "ｌａｂｅｌ"])
def test_bare_word_in_ignore_is_a_rule_however_it_is_typed(tmp_path, entry):
    (tmp_path / "ours.json").write_text(json.dumps({"ignore": [entry, "#Search"]}))
    assert load_template(str(tmp_path / "ours.json")).ignore == (Ignore(rule="label"), Ignore(selector="#Search"))
