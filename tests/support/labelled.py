"""Pages whose elements say which rules they must be reported under, in `data-fails` and `data-review`."""

import re
from pathlib import Path

PAGES = Path(__file__).parent.parent / "audits" / "pages"
LABEL = re.compile(r'data-(fails|review)="(.*?)"')


def read_labelled_page(name):
    """Return the HTML of the fixture `name`, with a case number on each labelled element."""
    numbers = iter(range(10_000))
    html = (PAGES / name).read_text(encoding="utf-8")
    return LABEL.sub(lambda label: f'data-case="{next(numbers)}" {label[0]}', html)


def parse_expected_findings(html):
    labels = enumerate(LABEL.findall(html))
    return sorted((str(number), outcome, rule) for number, (outcome, rules) in labels for rule in rules.split())


def list_reported_findings(result):
    """Return the findings of `result` as `parse_expected_findings` does, with the HTML of an unlabelled element."""
    assert result.outcome == "audited", result.reason
    assert [gap for report in result.reports for gap in report.result.gaps] == []
    found = []
    for finding in (finding for report in result.reports for finding in report.result.findings):
        case = re.match(r'<[^>]*data-case="(\d+)"', finding.element.html)
        outcome = "fails" if finding.is_failure else "review"
        found.append((case[1] if case else finding.element.html, outcome, finding.rule.id))
    return sorted(found)
