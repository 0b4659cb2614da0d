"""Reading a PageResult in tests."""


def list_failures(result):
    """Return the failures in `result`, asserting that the page and every audit ran."""
    assert result.outcome == "audited", result.reason
    assert all(report.ran for report in result.reports), [report.result.gaps for report in result.reports]
    return [finding for report in result.reports for finding in report.result.findings if finding.is_failure]


def list_failure_targets(result):
    """Return the sorted (rule id, target) of each failure in `result`."""
    return sorted((finding.rule.id, finding.element.target) for finding in list_failures(result))
