"""The title, screenshot and element audits, which record data and have no findings."""

from io import BytesIO

from PIL import Image

from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from tests.support.sites import build_page


async def test_title_screenshot_and_elements_at_each_viewport(audit_page):
    body = """<input name="a"><input type="search">
        <x-y><template shadowrootmode="open"><input name="b"></template></x-y>"""
    html = build_page(body, title="Māori", head="<style>html { background: #f00 }</style>")
    result = await audit_page(html, ("title_audit", "screenshot_audit", "element_audit"), DEFAULT_VIEWPORTS)
    seen = {(report.audit, report.viewport): report.result for report in result.reports}
    assert result.title == "Māori"
    for viewport in DEFAULT_VIEWPORTS:
        assert seen["title_audit", viewport].rows == [{}]
        screenshot = Image.open(BytesIO(seen["screenshot_audit", viewport].image)).convert("RGB")
        assert (screenshot.size, screenshot.getpixel((300, 400))) == ((viewport.width, viewport.height), (255, 0, 0))
        elements = [row["element_html"] for row in seen["element_audit", viewport].rows]
        assert elements == ['<input name="a">', '<input name="b">']


async def test_invalid_element_selector_fails_the_audit(audit_page):
    result = await audit_page(build_page(""), ("title_audit", "element_audit"), element_selector="a[")
    assert not result.reports[1].ran
    assert "not a valid selector" in result.reports[1].result.gaps[0].message
