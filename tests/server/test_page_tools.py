"""The fix loop and its secrets, through the real server."""

import base64
import json
from contextlib import suppress
from urllib.parse import parse_qs, quote

import psutil
import pytest

from tests.support.agent import apply_fixes
from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, Reply, Site, build_page

# Each starts with a mark that no escaping or cutting changes, and which must then be found nowhere.
TYPED, COOKIE, STORED, IN_URL = SECRETS = [f'zq{n}x9k-&"<ā>/+-0123456789abcdefghij' for n in range(4)]
COOKIE = SECRETS[1] = quote(COOKIE, safe="")
MARKERS = [secret[:6] for secret in SECRETS] + [base64.b64encode(secret[:6].encode()).decode() for secret in SECRETS]

FORM = build_page("""<form method="post" action="/in"><input type="password" name="p" title="Password">
    <button>Log in</button></form>""")
STEPS = [
    {"action": "fill", "selector": "[name=p]", "value": TYPED},
    {"action": "click", "selector": "button"},
    {"action": "waitFor", "selector": "h1"},
]
ACCOUNT = build_page(
    f'<main><h1>Account</h1><p class="hint">Saved</p>{BAD_IMAGE}<p><span>Town</span> <input name="town"></p>'
    '<ul>Extra<li>One</li></ul><a href="/help"></a></main>',
    head="<style>.hint { color: #9ab }</style>",
)
SECRET_ECHO_PAGE = """<h1>Hello</h1><script>
const secrets = [...SENT, document.cookie, localStorage.token];
const add = (tag, values) => document.body.appendChild(Object.assign(document.createElement(tag), values));
document.title = secrets.join();
history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(secrets.map((s) => ["s", s]))}`);
for (const secret of secrets) {
  const copies = [secret, encodeURIComponent(secret), JSON.stringify(secret)];
  copies.push(btoa(unescape(copies[1])));
  add("p", { id: secret, textContent: copies.join(" "), style: "color: #ccc" });
  add("a", { href: `/next?s=${copies[1]}` }).setAttribute("data-long", secret.repeat(20));
}
</script>"""


class LoginSite(Site):
    """Every page is `self.source`, once the client has logged in."""

    def __init__(self, source, basic=False):
        self.source, self.basic = source, basic
        super().__init__({"/in": self._log_in, "*": self._serve_page})

    def _log_in(self, request):
        is_correct = parse_qs(request.body.decode())["p"] == [TYPED]
        return Reply(status=303, headers={"Location": "/", "Set-Cookie": f"in={is_correct}; HttpOnly"})

    def _serve_page(self, request):
        if (
            self.basic
            and request.headers["Authorization"] != f"Basic {base64.b64encode(f'me:{IN_URL}'.encode()).decode()}"
        ):
            return Reply(status=401, headers={"WWW-Authenticate": "Basic"})
        return self.source if "in=True" in request.headers.get("Cookie", "") else FORM

    def __exit__(self, *_):
        self.close()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
async def server(anyio_backend, directory):
    async with start_stdio_server(directory / "scans", log_file=directory / "server.log", LOG_LEVEL="debug") as started:
        yield started


def list_issue_ids(report):
    return [element["issueId"] for issue in report["issues"] for element in issue["elements"]]


async def test_analyze_and_remediate_fix_page_behind_login(server):
    with LoginSite(ACCOUNT) as site:
        report = await server.call_tool("analyze", url=site.url, before=STEPS)
        assert {issue["ruleId"] for issue in report["issues"]} == {
            "color-contrast",
            "image-alt",
            "label",
            "link-name",
            "list",
        }

        first = (await server.call_tool("remediate", issues=[{"issueId": one} for one in list_issue_ids(report)]))[
            "fixes"
        ]
        gaps = [{"issueId": fix["issueId"], "text": "Help"} for fix in first if fix["status"] == "needs_text"]
        assert len(gaps) == 2
        wrong = {"issueId": next(fix["issueId"] for fix in first if fix["css"]), "css": ".hint { color: #999 }"}
        *text_fixes, rejected = (await server.call_tool("remediate", issues=[*gaps, wrong]))["fixes"]
        assert (rejected["verified"], "still fails" in rejected["verification"]) == (False, True)

        site.source = apply_fixes(ACCOUNT, [fix for fix in first + text_fixes if fix["verified"]])
        again = await server.call_tool("analyze", url=site.url, before=STEPS)
        assert (again["totals"]["total"], again["testUrl"], "note" in again) == (0, site.url, False)


async def test_secrets_reach_no_reply_file_or_process_argument(server, directory):
    outputs = []

    async def call_tool(tool, fails=False, **arguments):
        result = await server.client.call_tool(tool, arguments, raise_on_error=False)
        outputs.extend(block.text for block in result.content if block.type == "text")
        for process in [server.process, *server.process.children(recursive=True)]:
            with suppress(psutil.Error):
                outputs.extend([*process.cmdline(), *process.environ().values()])
        assert result.is_error == fails, outputs[-1] if fails else result.content[0].text
        return result.content[0].text if fails else result.structured_content

    with LoginSite(build_page(SECRET_ECHO_PAGE.replace("SENT", json.dumps([TYPED, IN_URL]))), basic=True) as site:
        url = site.url.replace("//", f"//me:{quote(IN_URL, safe='')}@")
        state = {"origins": [{"origin": site.origin, "localStorage": [{"name": "token", "value": STORED}]}]}
        login = {"before": STEPS, "cookies": [{"name": "c", "value": COOKIE}], "storage_state": state}

        report = await call_tool("analyze", url=url, **login)
        assert {issue["ruleId"]: issue["elementsAffected"] for issue in report["issues"]}["color-contrast"] == 4
        assert report["testUrl"].count("[redacted]") == 4
        fixes = (await call_tool("remediate", issues=[{"issueId": one} for one in list_issue_ids(report)]))["fixes"]
        assert {fix["status"] for fix in fixes} == {"verified", "needs_text"}
        assert not (directory / "scans").exists() or not any((directory / "scans").iterdir())

        sizes = {"one": {"width": 800, "height": 600}}
        options = {"max_links_per_domain": 2, "viewport_sizes": sizes, "plugins": {"element_audit": True}}
        scan_id = (await call_tool("cwac_scan", urls=[url], engine="playwright", **options, **login))["scan_id"]
        while (status := await call_tool("cwac_scan_status", scan_id=scan_id, wait_seconds=1))["status"] == "running":
            pass
        assert status["status"] == "complete"
        await call_tool("cwac_get_summary", scan_id=scan_id)
        await call_tool("cwac_generate_report", scan_id=scan_id, formats=["csv", "html", "markdown", "sarif"])
        row = (await call_tool("cwac_get_results", scan_id=scan_id, rule="color-contrast"))["results"][0]
        issues = [{"issueId": row["issue_id"], "scan_id": scan_id}]
        assert "`before` and `cookies`" in await call_tool("remediate", fails=True, issues=issues)
        [fix] = (await call_tool("remediate", issues=issues, urls=[url], **login))["fixes"]
        assert fix["verified"], fix

        fill = {"action": "fill", "selector": "h9", "value": TYPED}
        for tool, arguments in {
            "analyze": {"url": url},
            "cwac_scan": {"urls": [url]},
            "remediate": {"issues": issues},
        }.items():
            for invalid in (
                {"before": [fill | {"action": "type"}]},
                {"before": [{"action": "fill", "value": TYPED}]},
                {"before": [fill] * 21},
                {"before": json.dumps([fill])[:-3]},
                {"cookies": [{"value": COOKIE}]},
                {"storage_state": json.dumps(state)[:-3]},
                {"password": TYPED},
            ):
                await call_tool(tool, fails=True, **arguments, **invalid)
        await call_tool("analyze", fails=True, url=url.replace("http:", "ftp:"))
        await call_tool("analyze", fails=True, url=url, cookies=[{"name": "c", "value": f"{COOKIE};\n"}])
        await call_tool("analyze", fails=True, url=url, before=[fill | {"selector": "button"}])

    written = {path: path.read_bytes().decode(errors="replace") for path in directory.rglob("*") if path.is_file()}
    assert " DEBUG " in written[directory / "server.log"] and len(written) > 10
    for source, text in [*written.items(), *((text[:3000], text) for text in outputs)]:
        assert not [mark for mark in MARKERS if mark.lower() in text.lower()], source


async def test_analyze_rejects_typo_in_template(server, directory):
    for template, suggestion in (
        ({"ignore": ["img-alt"]}, "image-alt"),
        ({"plugins": {"zom_audit": True}}, "zoom_audit"),
    ):
        (directory / "template.json").write_text(json.dumps(template))
        assert suggestion in await server.get_tool_error(
            "analyze", url="localhost:1", template=str(directory / "template.json")
        )


async def test_prompts_name_only_existing_tools(server):
    tools = {tool.name for tool in await server.client.list_tools()}
    for name, argument, first_tool in (("audit_site", "urls", "cwac_scan"), ("fix_page", "url", "analyze")):
        words = (await server.client.get_prompt(name, {argument: "localhost:3000"})).messages[0].content.text.split()
        called = [words[index + 1].strip(".,") for index, word in enumerate(words) if word == "Call"]
        assert "localhost:3000" in words and called[0] == first_tool and set(called) <= tools
