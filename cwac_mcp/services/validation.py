"""Validating the names and selectors in a request, so that a typo is an error and never changes a scan."""

import re
from collections.abc import Collection
from difflib import get_close_matches

lazy import soupsieve

from cwac_mcp.config.plugins import PLUGIN_MODULES
from cwac_mcp.config.templates import load_template
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.rules.catalog import CATALOG


def check_audit_name(name: str) -> None:
    if re.search(r"[/\\]|^\.+$", name) or not name.isprintable():
        raise InvalidInputError(f"audit_name {name!r} must be one line of printable text, and not a path.")


def check_plugins(keys: Collection[str]) -> None:
    for key in keys:
        if key not in PLUGIN_MODULES:
            advice = f"{_suggest_name(key, PLUGIN_MODULES)} The plugins are: {', '.join(PLUGIN_MODULES)}."
            raise InvalidInputError(f"There is no plugin {key[:60]!r}.{advice}")


def check_options(options: AuditOptions) -> None:
    """Reject an unknown rule or an invalid selector in `options`."""
    for entry in options.ignore:
        if entry.rule and entry.rule not in CATALOG:
            name = entry.rule[:60]
            advice = "" if entry.selector else f' For elements of that name, pass {{"selector": "{name}"}}.'
            raise InvalidInputError(f"ignore: there is no rule {name!r}.{_suggest_name(name, CATALOG)}{advice}")
        if entry.selector:
            _check_selector("ignore", entry.selector)
    if options.element_selector != AuditOptions().element_selector:
        _check_selector("element_selector", options.element_selector)


def check_template(name_or_path: str) -> None:
    template = load_template(name_or_path)
    check_plugins(template.plugins)
    check_options(template.options)


def _suggest_name(name: str, valid_names: Collection[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in get_close_matches(name[:100], valid_names, n=1, cutoff=0.55))


def _check_selector(parameter: str, selector: str) -> None:
    # Browsers know more pseudo-classes than this parser does, so only the syntax is checked here.
    syntax = re.sub(r"(?<!\\)::?(?!(?:not|is|where|has|nth-[\w-]+|lang|dir)\()[a-z-]+(\([^()]*\))?", ":root", selector)
    try:
        soupsieve.compile(syntax)
    except soupsieve.SelectorSyntaxError, NotImplementedError, ValueError, RecursionError:
        raise InvalidInputError(f"{parameter}: {selector[:200]!r} is not a CSS selector, such as .advert") from None
