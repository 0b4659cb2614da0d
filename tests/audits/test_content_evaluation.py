"""The content audit's evaluation of captured facts, with no browser."""

from cwac_mcp.audits.content import forms


def test_evaluate_labels_finishes_on_very_long_attributes():
    field = {
        **dict.fromkeys(("key", "name", "aria", "label", "labelledBy", "after"), ""),
        **{"ref": 0, "form": 0, "type": "text", "before": None, "search": False, "inCell": False},
        **{"shown": True, "editable": True, "button": True, "placeholder": "x-" * 500_000},
    }
    parenthesized_field = field | {"ref": 1, "form": 1, "placeholder": "Email", "name": "(" * 100_000}
    findings = forms.evaluate_labels({"fields": [field, parenthesized_field]})
    assert [(finding.rule_id, finding.ref) for finding in findings] == [("placeholder-only-label", 1)]
