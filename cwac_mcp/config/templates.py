"""Templates: JSON files that hold the defaults of a scan, and so an organisation's standard."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from cwac_mcp.config.plugins import PLUGIN_MODULES
from cwac_mcp.model.errors import InvalidInputError, format_validation_error
from cwac_mcp.model.input_files import parse_json_input, prefix_errors, read_input_file
from cwac_mcp.model.plan import AuditOptions, ConsentAction, FrozenModel, Ignore, Standard, Viewport

_PACKAGE = Path(__file__).parents[1]
# A wheel has the directory inside the package, and a source checkout beside it.
BUILT_IN_DIRECTORY = next(filter(Path.is_dir, (_PACKAGE / "config_templates", _PACKAGE.parent / "config_templates")))
MAX_TEMPLATE_BYTES = 1_000_000
MAX_LIST_ENTRIES = 500


class Size(FrozenModel):
    width: int = Field(ge=100, le=7680)
    height: int = Field(ge=100, le=7680)


def _parse_ignore_entry(entry: Any) -> Any:
    """Return a string `entry` as a rule if it is one bare word, and otherwise as a selector.

    Letter case is ignored: as a selector, `Label` would hide every rule's findings on `<label>` elements.
    """
    if not isinstance(entry, str):
        return entry
    word = unicodedata.normalize("NFKC", entry).strip().lower().removesuffix(".")
    return {"rule": word} if re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", word) else {"selector": entry.strip()}


def _validate_ignore_entry(entry: Ignore) -> Ignore:
    if not (entry.rule or entry.selector) or "" in (entry.rule, entry.selector):
        raise InvalidInputError("give a rule, a selector or both, and leave neither empty")
    return entry


IgnoreEntry = Annotated[
    Ignore,
    BeforeValidator(_parse_ignore_entry, json_schema_input_type=str | Ignore),
    AfterValidator(_validate_ignore_entry),
]
# Requests use these too, so a template cannot exceed a limit of the corresponding parameter.
EntryLimit = Field(max_length=MAX_LIST_ENTRIES)
UrlPattern = Annotated[str, Field(min_length=1, max_length=2000)]
DeadlineHours = Annotated[float, Field(gt=0, le=24 * 30)]
ViewportSizes = Annotated[dict[Annotated[str, Field(max_length=40)], Size], Field(min_length=1, max_length=10)]


class Template(FrozenModel):
    """The defaults of a scan. A field that a user's file omits comes from the built-in `default`."""

    description: str = ""
    plugins: dict[str, bool]
    max_links_per_domain: int = Field(ge=0)
    viewport_sizes: ViewportSizes
    standard: Standard = "wcag21aa"
    """`analyze` takes this only where `standard` is in `model_fields_set`: its own default is `wcag22aa`."""
    best_practices: bool = False
    include: Annotated[tuple[UrlPattern, ...], EntryLimit] = ()
    exclude: Annotated[tuple[UrlPattern, ...], EntryLimit] = ()
    ignore: Annotated[tuple[IgnoreEntry, ...], EntryLimit] = ()
    allow_unsafe_urls: Annotated[tuple[UrlPattern, ...], EntryLimit] = ()
    consent: ConsentAction = "reject"
    follow_robots_txt: bool | None = None
    ignore_https_errors: bool = False
    deadline_hours: DeadlineHours = 72
    element_selector: str = Field(AuditOptions().element_selector, min_length=1)

    @property
    def viewports(self) -> tuple[Viewport, ...]:
        return tuple(Viewport(name=name, **size.model_dump()) for name, size in self.viewport_sizes.items())

    @property
    def options(self) -> AuditOptions:
        names = ("standard", "best_practices", "ignore", "element_selector", "consent")
        return AuditOptions(**{name: getattr(self, name) for name in names})


def list_built_in_templates() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_DIRECTORY.glob("*.json"))


def load_template(name_or_path: str) -> Template:
    """Return the built-in template or the JSON file that `name_or_path` names, merged over `default`."""
    is_built_in = name_or_path in list_built_in_templates()
    path = BUILT_IN_DIRECTORY / f"{name_or_path}.json" if is_built_in else Path(name_or_path).expanduser()
    with prefix_errors(f"template {str(path)[:200]!r}"):
        defaults, overrides = _read_template(BUILT_IN_DIRECTORY / "default.json"), _read_template(path)
        defaults["plugins"] = dict.fromkeys(PLUGIN_MODULES, False) | defaults["plugins"]
        if isinstance(overrides.get("plugins"), dict):
            overrides["plugins"] = defaults["plugins"] | overrides["plugins"]
        try:
            return Template.model_validate(defaults | overrides)
        except ValidationError as error:
            field_names = ", ".join(Template.model_fields)
            raise InvalidInputError(f"{format_validation_error(error)} It may set: {field_names}.") from None


def _read_template(path: Path) -> dict[str, Any]:
    advice = f"Give one of {', '.join(list_built_in_templates())}, or a JSON file's path."
    content = parse_json_input(read_input_file(path, MAX_TEMPLATE_BYTES, advice), _build_object)
    if not isinstance(content, dict):
        raise InvalidInputError('It must hold one JSON object, such as {"standard": "wcag22aa"}.')
    return content


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, and reject a duplicate key: `json` would silently keep only its last value."""
    if duplicates := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InvalidInputError(f"It has the key {duplicates[0][:60]!r} twice in one object. Merge them.")
    return dict(pairs)
