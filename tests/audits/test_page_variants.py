"""Pages that are easy to misclassify. Each test audits its pages in one tab."""

from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import FailureCode
from tests.support.findings import list_failure_targets
from tests.support.pages import audit_pages
from tests.support.sites import BAD_IMAGE, Reply, build_page

ONE_VIEWPORT = DEFAULT_VIEWPORTS[1:]
ADD_IMAGE = f"document.body.insertAdjacentHTML('afterbegin', '{BAD_IMAGE}')"


def list_rule_ids(result):
    return [rule for rule, _ in list_failure_targets(result)]


async def test_unusual_pages_give_the_findings_of_a_plain_one(chromium, serve):
    slow = serve(
        {"/late": Reply(delay=0.5), "/never": Reply(delay=600), "/next": Reply(build_page(BAD_IMAGE), delay=0.4)}
    ).url
    pages = {
        "a field named children": build_page(f"<form>{BAD_IMAGE}<input type='hidden' name='children'></form>"),
        "a field named parentElement": build_page(
            f"<form>{BAD_IMAGE}<input type='hidden' name='parentElement'></form>"
        ),
        "additions to Object.prototype": build_page(
            f"<script>Object.prototype.get = () => {{}}; setTimeout.call(window, () => {ADD_IMAGE})</script>"
        ),
        "loading stopped": build_page(
            f"{BAD_IMAGE}<script>setTimeout(stop, 100)</script><script src={slow}never></script>"
        ),
        "no scripts allowed, and a slow image": Reply(
            build_page(f"{BAD_IMAGE}<img alt='' src='{slow}late'>"), headers={"Content-Security-Policy": "sandbox"}
        ),
        "drawn by a long timer": build_page(f"Loading…<script>setTimeout(() => {ADD_IMAGE}, 1600)</script>"),
        "details in a frame": build_page(
            f"<iframe title='a' srcdoc='<details><summary>A</summary>{BAD_IMAGE}'></iframe>"
        ),
        "a frame that moves on": build_page(
            f"""<iframe title="a" srcdoc="<script>setTimeout(() => location = '{slow}next', 200)</script>"></iframe>"""
        ),
        "one fade after another": build_page(
            f"""{BAD_IMAGE}<p id="a" style="animation: fade 60s">One</p>
            <p id="b" style="opacity: .2; transition: opacity 60s">Two</p>
            <script>a.onanimationend = () => b.style.opacity = 1</script>""",
            head="<style>@keyframes fade { from { opacity: .2 } }</style>",
        ),
    }
    results = await audit_pages(chromium, pages, "axe_core_audit", viewports=ONE_VIEWPORT)
    assert {name: list_rule_ids(result) for name, result in results.items()} == {name: ["image-alt"] for name in pages}


async def test_challenges_are_distinguished_from_similar_pages(chromium):
    challenges = {
        "by title": build_page("Please wait while your request is being verified", title="One moment, please..."),
        "with the filter's name": build_page("Sorry", title="Attention Required! | Cloudflare"),
        "by script": build_page("<script>var sucuri_cloudproxy_js</script>Wait", title="You are being redirected..."),
        "by a script in the head": build_page(
            "<div id='challenge-container'>Wait</div>", head="<script src='/awswaf.com/challenge.js'></script>"
        ),
        "with a field for the answer": build_page("Verify you are human <input name='captcha_answer'>"),
    }
    real = {
        "an exhibition": build_page("Photographs", title="Just a Moment in Time | City Gallery"),
        "a report": build_page("Read our report", title="Access Denied: disability and housing"),
        "a form": build_page("<label>Notice number <input></label> Please verify you are human"),
        "behind a filter": build_page("Opening hours <iframe hidden src='/_Incapsula_Resource'></iframe>"),
    }
    results = await audit_pages(chromium, challenges | real, "title_audit", viewports=ONE_VIEWPORT)
    outcomes = {name: result.outcome for name, result in results.items()}
    assert outcomes == dict.fromkeys(challenges, "blocked") | dict.fromkeys(real, "audited")


async def test_unrendered_page_fails(chromium):
    pages = {
        "empty shell": build_page("<div id='root'></div><script src='/missing.js'></script>"),
        "blank page": build_page("<script>location = 'about:blank'</script>"),
    }
    for result in (await audit_pages(chromium, pages, "axe_core_audit", viewports=ONE_VIEWPORT)).values():
        assert (result.outcome, result.reports) == ("failed", [])
        assert result.failure_code is FailureCode.EMPTY_PAGE


async def test_untestable_subtrees_are_gaps(audit_page):
    body = f"""<iframe title="a" src="/gone"></iframe><object aria-label="b" data="/inner"></object><p id="host"></p>
        <script>host.attachShadow({{ mode: "closed" }}).innerHTML = '{BAD_IMAGE}'</script>"""
    result = await audit_page(
        {"/": build_page(body), "/gone": Reply(build_page(BAD_IMAGE), 404), "/inner": build_page(BAD_IMAGE)}
    )
    assert list_failure_targets(result) == [("image-alt", "//p[@id='host'] >> /img")]
    assert [gap.message for gap in result.reports[0].result.gaps] == [
        "embedded page /html/body/object: only frames are entered",
        "frame /html/body/iframe: HTTP 404",
    ]


async def test_indirect_size_measurement_reloads_the_page(chromium):
    def build_choice_script(is_wide):
        return f"<script>document.write({is_wide} ? `<input>` : `{BAD_IMAGE}`)</script>"

    wide_only = "<style>@media (max-width: 600px) { i { display: none } }</style>"
    pages = {
        "in a frame": build_page(
            f"<iframe title='a' style='width: 100%' srcdoc='{build_choice_script('innerWidth > 600')}'></iframe>"
        ),
        "by a point": build_page(build_choice_script("document.elementFromPoint(700, 5)")),
        "by shown text": build_page("<p id='a'><i>Wide</i></p>" + build_choice_script("a.innerText"), head=wide_only),
    }
    for name, result in (await audit_pages(chromium, pages, "axe_core_audit")).items():
        failed = [[each.rule.id for each in report.result.findings if not each.question] for report in result.reports]
        assert failed == [["image-alt"], ["label"]], name
