"""axe-core as anyone would run it: in the page's own world, and with no shortcut."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from cwac_mcp.audits.axe.run import RUN as RUN_SCRIPT
from cwac_mcp.audits.axe.run import run_axe
from cwac_mcp.audits.elements import AXE_CORE
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import TARGET_SEPARATOR

STOCK_TIMEOUT_SECONDS = 180

RUN = """async ([tags, whole]) => {
  while (document.querySelector("#root:empty")) await new Promise((wake) => setTimeout(wake, 10)); // An app's shell.
  for (const details of document.querySelectorAll("details")) details.open = true;
  const results = await axe.run(tags ? { xpath: true, runOnly: tags, resultTypes: ["violations", "incomplete"] } : {});
  const list = (rules) =>
    rules.flatMap(({ id, tags, nodes }) => nodes.map((n) => [id, n.xpath?.join(" >> "), n.html, tags]));
  return { violations: list(results.violations), incomplete: list(results.incomplete), whole: whole && results };
}"""


async def run_stock_axe(page, url, viewport, tags=None, *, full_results=False):
    """Return (rule, target, html, tags) lists under `violations` and `incomplete`. No `tags` is a bare `axe.run()`.

    `full_results` also brings all of axe's result out of the page, as `page.evaluate("axe.run()")` does."""
    await page.set_viewport_size({"width": viewport.width, "height": viewport.height})
    await page.goto(url)
    for frame in page.frames:
        if not frame.is_detached():
            await frame.evaluate(f"() => {{ {AXE_CORE.source} }}")
    return await page.evaluate(RUN, [tags and list(tags), full_results])


# A sandbox without scripts fires no timer, and axe waits for one after each rule.
LOAD_AXE = f"""() => {{
  var define, module;
  if (matchMedia("(scripting: none)").matches) window.setTimeout = (run, ms) => ms || Promise.resolve().then(run);
  {AXE_CORE.source}
}}"""
# The style sheet gives a dark canvas as the background that a visitor sees, which stock axe would take for white.
RUN_PARTIAL = """async ([context, options]) => {
  const styles = [document.documentElement, document.body].filter(Boolean).map((element) => getComputedStyle(element));
  const isBare = styles.every((own) => own.backgroundColor === "rgba(0, 0, 0, 0)" && own.backgroundImage === "none");
  const isDark = /^dark( only)?$/.test(styles[0].colorScheme);
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(isBare && isDark ? "html { background: Canvas }" : "");
  document.adoptedStyleSheets.push(sheet);
  const frames = axe.utils.getFrameContexts(context);
  axe.teardown();
  const partial = JSON.stringify(await axe.runPartial(context, options));
  document.adoptedStyleSheets.pop();
  return { frames, partial };
}"""
FINISH_RUN = """async ([partials, options]) => {
  const results = await axe.finishRun(partials.map((partial) => JSON.parse(partial)), options);
  const summarise = ({ any, all, none }) =>
    [...new Set([...any, ...all, ...none].map((check) => check.message))].join(". ");
  const locate = ({ xpath, target }) => (Array.isArray(target.at(-1)) ? xpath.with(-1, "") : xpath);
  return ["violations", "incomplete"].flatMap((outcome) =>
    results[outcome].flatMap(({ id, nodes }) =>
      nodes.map((node) => [id, outcome, locate(node), node.html, summarise(node)]),
    ),
  );
}"""
LIST_PROVED_CONTRAST = """((options) => Object.entries(cwac.provedContrast).flatMap(([rule, elements]) =>
  cwac.elements.describe([...elements], options).map(({ target, html }) => [rule, target, html])))"""


class FindingKey(NamedTuple):
    rule: str
    outcome: str
    """`violations` or `incomplete`."""
    xpath: str
    """In the element's own document. Empty in a shadow root, where stock axe's XPath does not identify an element."""
    html: str
    message: str


@dataclass(frozen=True)
class Comparison:
    equal: Counter
    only_ours: Counter
    only_stock: Counter
    proved_passes: Counter
    """Contrast that stock axe leaves for review and the sieve proves to pass, which is a documented difference."""
    gaps: list


def _get_document_xpath(target):
    outer_steps, _, last_step = target.rpartition(TARGET_SEPARATOR)
    return last_step if not outer_steps or re.search(r"/i?frame(\[\d+\]|\[@id='[^']*'\])?$", outer_steps) else ""


async def _run_partials(frame, context, options):
    await frame.evaluate(LOAD_AXE)
    reply = await frame.evaluate(RUN_PARTIAL, [context, options])
    partials = [reply["partial"]]
    for inner in reply["frames"]:
        element = await frame.evaluate_handle("(selector) => axe.utils.shadowSelect(selector)", inner["frameSelector"])
        child = await element.as_element().content_frame()
        # Playwright waits for ever in a lazy frame that has not started to load.
        partials += await _run_partials(child, inner["frameContext"], options) if child and child.url else ["null"]
    return partials


async def _list_proved_contrast(tab):
    """Return (rule, xpath, html) for each element whose contrast the sieve proved in the last run, in every frame."""
    top, proved = await tab.get_world(), set()
    for world in (top, *top.list_open_frames()):
        with suppress(PageError):  # A frame that fails is a coverage gap, and is not compared.
            items = await world.call(RUN_SCRIPT, LIST_PROVED_CONTRAST, AuditOptions().model_dump(), returns=list)
            proved |= {(rule, _get_document_xpath(target), html) for rule, target, html in items}
    return proved


async def compare_with_stock_axe(tab, options):
    """Run our axe audit and then stock axe on the page in `tab`, with the rules of `options`, and compare them.

    A frame that we report as a coverage gap is left out of stock axe's findings, as is its `frame-tested` review item.
    """
    result = await run_axe(tab, options)
    proved_elements = await _list_proved_contrast(tab)
    stock_options = {"xpath": True, "runOnly": list(options.tags)}
    with anyio.fail_after(STOCK_TIMEOUT_SECONDS):
        partials = await _run_partials(tab.page.main_frame, {"exclude": []}, stock_options)
        nodes = await tab.page.evaluate(FINISH_RUN, [partials, stock_options])
    untested_frames = {gap.target.rpartition(TARGET_SEPARATOR)[2] for gap in result.gaps}
    stock = Counter(
        FindingKey(rule, outcome, xpath[-1], html, message)
        for rule, outcome, xpath, html, message in nodes
        if untested_frames.isdisjoint(xpath[:-1]) and (rule, outcome) != ("frame-tested", "incomplete")
    )
    ours = Counter(
        FindingKey(
            finding.rule.id,
            "violations" if finding.is_failure else "incomplete",
            _get_document_xpath(finding.element.target),
            finding.element.html,
            finding.evidence["message"],
        )
        for finding in result.findings
    )
    missing = stock - ours
    proved = Counter(
        key
        for key in missing.elements()
        if key.outcome == "incomplete" and (key.rule, key.xpath, key.html) in proved_elements
    )
    return Comparison(ours & stock, ours - stock, missing - proved, proved, result.gaps)
