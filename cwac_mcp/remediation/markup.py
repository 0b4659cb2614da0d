"""A caller's HTML: parsing it outside the browser, so that nothing in it can run, and loading it as a page."""

import re
from typing import Any
from xml.etree.ElementTree import Element

from tinyhtml5.parser import HTMLParser  # type: ignore[import-untyped]

from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.remediation.schemas import IssueRequest

MAX_DEPTH = 100
MAX_TAGS = 2000
TABLE_CONTAINERS = {
    **dict.fromkeys(("td", "th"), "tr"),
    **dict.fromkeys(("thead", "tbody", "tfoot", "caption", "colgroup"), "table"),
    "tr": "tbody",
    "col": "colgroup",
}
_PREFIXES = {"http://www.w3.org/XML/1998/namespace": "xml:", "http://www.w3.org/1999/xlink": "xlink:"}
_SINGLE_TAG = re.compile(r"""<[a-z](?:"[^"]*"|'[^']*'|[^"'>])*>""", re.IGNORECASE)
STANDALONE_URL = "http://element.invalid/"
STANDALONE_SPEC = SessionSpec(site_url=STANDALONE_URL, private_site=False)
# The sandbox stops scripts and refreshes, and nothing may be loaded.
CONTENT_SECURITY_POLICY = "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLES_IN_MESSAGE = {
    "color": r"foreground colou?r: (#[0-9a-f]{3,8})",
    "background": r"background colou?r: (#[0-9a-f]{3,8})",
    "font-size": r"font size: [\d.]+pt \(([\d.]+px)\)",
    "font-weight": r"font weight: (bold|normal)",
}


def get_first_tag(html: str) -> str:
    match = re.search(r"<([a-z][^\s/>]*)", html, re.IGNORECASE)
    return match[1].lower() if match else ""


def parse_markup(html: str) -> list[Any]:
    """Return the nodes of `html` in the format of morph.js. A lone opening tag is marked `open`."""
    html, tag = html.strip(), get_first_tag(html)
    if html.count("<") > MAX_TAGS:
        raise InvalidInputError(f"The html has more than {MAX_TAGS:,} tags. Send only the element that changes.")
    if tag in ("html", "head", "body"):
        root = _convert_element(HTMLParser().parse(html), 0)
        nodes = [root] if tag == "html" else [n for n in root["children"] if isinstance(n, dict) and n["tag"] == tag]
    else:
        nodes = _convert_children(HTMLParser().parse_fragment(html, container=TABLE_CONTAINERS.get(tag, "div")), 0)
    if nodes and isinstance(nodes[0], dict) and _SINGLE_TAG.fullmatch(html):
        nodes[0]["open"] = True
    return nodes


def _convert_children(parent: Element, depth: int) -> list[Any]:
    if depth > MAX_DEPTH:
        raise InvalidInputError(f"The html is nested more than {MAX_DEPTH} deep. Send only the element that changes.")
    nodes: list[Any] = [parent.text]
    for child in parent:
        nodes += [_convert_element(child, depth + 1) if isinstance(child.tag, str) else None, child.tail]
    return [node for node in nodes if node]


def _convert_element(element: Element, depth: int) -> dict[str, Any]:
    namespace, _, tag = element.tag[1:].partition("}")
    attributes = {
        re.sub(r"^\{(.*)\}", lambda match: _PREFIXES.get(match[1], ""), name): value
        for name, value in element.attrib.items()
    }
    return {"tag": tag, "namespace": namespace, "attributes": attributes, "children": _convert_children(element, depth)}


async def load_standalone_page(page: PageAuditor, request: IssueRequest) -> None:
    """Load the `elementHtml` of `request` into `page`, in the colors and font that its axe message gives."""
    document = _build_document(request.elementHtml or "", request.description or request.remediation or "")
    with page.enforce_timeout("while showing the element"):
        await page.tab.resize(page.job.viewports[0])
        await page.tab.load_html(STANDALONE_URL, document, {"Content-Security-Policy": CONTENT_SECURITY_POLICY})


def _build_document(html: str, description: str) -> str:
    tag = get_first_tag(html)
    if tag == "html":
        return f"<!doctype html>{html}"
    if tag in TABLE_CONTAINERS:
        html = f"<table>{html}</table>"
    matches = {name: re.search(pattern, description, re.IGNORECASE) for name, pattern in _STYLES_IN_MESSAGE.items()}
    rules = "; ".join(f"{name}: {value[1]}" for name, value in matches.items() if value)
    # Any rule that a patch adds overrides a cascade layer.
    style = f"<style>@layer {{ body > *, body > * * {{ {rules} }} }}</style>"
    return f'<!doctype html><html lang="en"><head><title>One element</title>{style}</head>{html}'
