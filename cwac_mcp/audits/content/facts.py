"""What `cwac.captureContent` returns for one document. Each `ref` is the index of an element in the page."""

from typing import NotRequired, TypedDict

from cwac_mcp.audits.evidence import ElementFacts, Number, TextFacts


class Phrase(TypedDict):
    lang: int
    """An index into `ContentFacts.languages`."""
    prose: str


class Block(Phrase, TextFacts):
    """A run of text between two block boundaries."""

    parent: int
    tag: str
    classes: str
    role: str
    marked: bool
    length: int
    unlinked: int
    size: Number | None
    """The smallest font size in px, or None if the text has no letter or digit."""
    bold: bool
    code: bool
    heads: NotRequired[bool]


class Language(ElementFacts):
    tag: str


class CssText(TextFacts):
    pseudo: str
    muted: bool
    own: str


class PrecedingText(TypedDict):
    text: str
    untiedLabel: bool
    apart: bool


class FormField(ElementFacts):
    form: int
    type: str
    key: str
    shown: bool
    editable: bool
    name: str
    aria: str
    label: str
    labelledBy: str
    placeholder: str
    before: PrecedingText | None
    after: str
    button: bool
    search: bool
    inCell: bool
    autocomplete: str
    onpaste: str


class ChoiceSet(ElementFacts):
    count: int
    named: bool
    inTable: bool
    names: list[str]
    prompt: PrecedingText | None


class Frame(TextFacts):
    name: str


class Image(ElementFacts):
    file: str
    silent: bool
    name: str
    control: str
    alone: NotRequired[bool]


class Link(ElementFacts):
    name: str
    described: bool
    term: bool
    menu: bool
    indexed: bool
    context: bool
    block: int | None


class CellStyle(TypedDict):
    text: str
    bold: bool
    fill: str


class Table(ElementFacts):
    role: str
    summary: str
    caption: bool
    rows: int
    columns: int
    fullRows: int
    headers: int
    filled: float
    thead: bool
    holdsLayout: bool
    holdsPage: bool
    top: list[list[CellStyle | None]]
    idle: list[TextFacts]


class Animation(TextFacts):
    width: float
    height: float
    properties: list[str]


class Player(ElementFacts):
    kind: str
    shown: bool
    controls: bool
    autoplay: bool
    muted: bool
    seconds: float
    sound: bool | None
    tracks: list[str]
    around: str


class TextUpdate(ElementFacts):
    count: int
    lastMs: float


class ContentFacts(TypedDict):
    title: TextFacts
    blocks: list[Block]
    phrases: list[Phrase]
    languages: list[Language]
    css: list[CssText]
    fields: list[FormField]
    sets: list[ChoiceSet]
    errors: list[TextFacts]
    frames: list[Frame]
    images: list[Image]
    links: list[Link]
    tables: list[Table]
    animations: list[Animation]
    carousels: list[int]
    players: list[Player]
    updates: list[TextUpdate]
    controls: list[str]
