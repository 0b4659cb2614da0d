import re

from tests.support.sites import build_page

STYLE = """<style>
a { display: block; width: 200px; margin: 30px } .bare:focus { outline: none } .fills:focus { background: gold }
.white:focus { outline: 2px solid white } .slow { transition: background 5s 1s }
.away { position: absolute; left: -999px }
.skip:focus { left: 0 } .far:focus ~ p { background: gold } .box { opacity: 0 } .box:focus + label { color: red }
@keyframes turn { to { rotate: 1turn } } .spins { display: inline-block; animation: turn 1s infinite }
</style>"""
BODY = """
<a id="pass-skip" class="away skip" href="/">Skip</a>
<a id="pass-default" href="/">Default</a>
<a id="fail-bare" class="bare" href="/">Bare</a>
<a id="pass-fills" class="bare fills slow" href="/">Fills slowly</a>
<a id="fail-white" class="white" href="/">White on white</a>
<a id="fail-away" class="away" href="/">Off screen</a>
<a id="pass-far" class="bare far" href="/">Shown elsewhere</a>
<input id="pass-caret" class="bare"> <input id="pass-box" class="box" type="checkbox"><label>Box</label>
<input id="pass-date" type="date"> <p>Elsewhere</p>
<div style="height: 3000px"></div>
<a id="fail-spinner" class="bare beside" href="/">Beside a spinner <span class="spins">|</span></a>
"""


async def get_rows(audit_page, html):
    result = await audit_page(html, audits=("focus_indicator_audit",))
    [report] = result.reports
    assert report.ran and not report.result.gaps, report.result.gaps
    return report.result.rows


async def test_each_stop_that_changes_no_pixel_is_a_row(audit_page):
    rows = await get_rows(audit_page, build_page(BODY, head=STYLE))
    assert [re.search(r'id="(.*?)"', row["html"])[1] for row in rows] == re.findall(r'id="(fail-.*?)"', BODY)
    assert rows[0]["description"] == "Tab key press #3 did not show a focus indicator"
    assert {row["num_issues"] for row in rows} == {1}


async def test_failure_after_thousands_of_links_is_reported(audit_page):
    links = '<a href="/">Link</a>' * 2000
    [row] = await get_rows(audit_page, build_page(f'{links}<a class="bare" href="/">Last</a>{links}', head=STYLE))
    assert row["description"] == "Tab key press #2001 did not show a focus indicator"


async def test_page_without_failures_has_one_passing_row(audit_page):
    [row] = await get_rows(audit_page, build_page('<a href="/">Home</a>'))
    assert (row["description"], row["html"], row["num_issues"]) == ("All tab presses had a focus indicator", "", 0)
