"""Evaluates uninformative wording in text alternatives, titles, links, frame names and instructions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from cwac_mcp.audits.content.facts import ContentFacts
from cwac_mcp.audits.evidence import PendingFinding

IMAGE_FILE = re.compile(r"\S+\.(jpe?g|png|gif|svg|webp|avif|bmp|tiff?|heic|ico)", re.I)
CAMERA_NAME = re.compile(
    r"(img|dsc[nf]?|pxl|dji|istock|shutterstock|adobestock|gettyimages)[-_ ]?\d{3,}[\w -]*"
    r"|screen ?shot \d{4}-\d\d.*",
    re.I,
)
GENERIC_ALT = re.compile(
    r"(an? |the )?(image|img|photo(graph)?|picture|pic|graphic|icon|logo|banner|thumb(nail)?|spacer|blank|placeholder"
    r"|untitled|alt|alt(ernat(iv)?e)? te?xt|(image|photo) (description|alt|here)|description|default|undefined|null"
    r"|none|todo|tbd|bild|foto|imagen|imagem|immagine|afbeelding)[-_ ]?\d*|\.{2,}|…|\[object object\]|\{\{.*\}\}",
    re.I,
)
GENERIC_TITLE = re.compile(
    r"[<(\[]?(untitled( (document|page))?|no title|new (page|document)|document|(page |site |my )?title( (goes )?here)?"
    r"|insert title here|(my )?(web ?)?(page|site)|(react|vite|vue|svelte|my) app|create next app|vite \+ .*"
    r"|undefined|null|default|sans titre|unbenanntes dokument|sin título)[-_ ]?\d*[>)\]]?"
    r"|[\w./-]+\.(html?|php|aspx?|jsp|docx?)|\{\{.*\}\}|[\W_]+",
    re.I,
)
VAGUE_LINKS = [
    *("here", "click", "click here", "click this", "tap here", "this", "link", "this link", "this page"),
    *("go", "go here"),
    *("more", "read more", "learn more", "see more", "view more", "find out more", "read on", "continue reading"),
    *("more info", "more information", "more details", "details", "view details", "see details", "view", "read"),
    *("click here for more", "click here for more information", "click for more", "pdf", "doc", "docx", "epub"),
    *("hier", "mehr", "weiterlesen", "mehr erfahren", "hier klicken", "lees meer", "klik hier", "ici", "cliquez ici"),
    *("en savoir plus", "lire la suite", "aquí", "leer más", "ver más", "saiba mais", "clique aqui", "leggi tutto"),
]
BLOCKS_FROM_HEADING = 4
"""A heading this near may be what explains a link, which WCAG allows but does not promise."""
_CONTROL_NOUN = r"(button|link|icon|box|menu|arrow|tab)s?"
SENSORY_INSTRUCTION = re.compile(
    r"\b(click|press|select|tap|choose|use)( on)? the "
    rf"((red|green|blue|yellow|orange|purple|round|square|circular) {_CONTROL_NOUN}"
    rf"|{_CONTROL_NOUN} (on|to|at) the (left|right))\b",
    re.I,
)
ADVERTISEMENT = re.compile(r"\b(ads?|advert\w*|sponsor\w*)\b", re.I)


def evaluate_images(page: ContentFacts) -> Iterator[PendingFinding]:
    for image in page["images"]:
        name, evidence = image["name"], {"alt": image["name"], "file": image["file"]}
        if image["silent"]:
            if image.get("alone") and not image["control"]:
                message = "The logo is hidden, and no text near it says whose it is"
                yield PendingFinding("logo-hidden", image["ref"], message, evidence)
        elif _is_file_name(name, unquote(image["file"])):
            yield PendingFinding("alt-file-name", image["ref"], "The text alternative is a file name", evidence)
        # "Image" is a fair name for the button that inserts one.
        elif GENERIC_ALT.fullmatch(name) and image["control"] != "button":
            yield PendingFinding("alt-placeholder", image["ref"], "The text alternative is a stand-in", evidence)


def _is_file_name(name: str, file_name: str) -> bool:
    if IMAGE_FILE.fullmatch(name) or CAMERA_NAME.fullmatch(name) or (name == file_name and IMAGE_FILE.search(name)):
        return True
    # "harbour" for harbour.jpg is a fair alternative, and "harbour_v2_small" is not.
    return name == file_name.rpartition(".")[0] and " " not in name and len(re.findall(r"[-_]", name)) > 1


def evaluate_title(page: ContentFacts) -> Iterator[PendingFinding]:
    title = page["title"]
    if GENERIC_TITLE.fullmatch(title["text"]):
        message = "The title does not say what the page is"
        yield PendingFinding("title-placeholder", title["ref"], message, {"title": title["text"]})


def evaluate_links(page: ContentFacts) -> Iterator[PendingFinding]:
    reviewed_names = set()
    for link in page["links"]:
        name, block_index = link["name"], link["block"]
        has_letters = any(map(str.isalpha, name))
        # In a menu, "More" and "View" are the names of submenus.
        if link["described"] or link["context"] or link["term"] or (link["menu"] and has_letters):
            continue
        # In a list of topics, "Link" or "View" is one more topic.
        if link["indexed"] and name.isalpha():
            continue
        if block_index is not None and page["blocks"][block_index]["unlinked"] > 2:
            continue
        end_index = (block_index or 0) if has_letters else 0
        nearby_blocks = page["blocks"][max(0, end_index - BLOCKS_FROM_HEADING) : end_index]
        headings = [block["text"][:100] for block in nearby_blocks if block["role"] == "heading"]
        message = "Neither the link's text nor its sentence, list item or table cell says where it leads"
        if not headings:
            yield PendingFinding("link-purpose-vague", link["ref"], message, {"text": name})
        elif name not in reviewed_names:
            reviewed_names.add(name)
            question = "Does the heading above each link with this text make clear where it leads?"
            evidence = {"text": name, "heading": headings[-1]}
            yield PendingFinding("link-purpose-vague", link["ref"], message, evidence, question)


def evaluate_frames(page: ContentFacts) -> Iterator[PendingFinding]:
    by_name = defaultdict(list)
    for frame in page["frames"]:
        if frame["name"] and frame["text"] and not ADVERTISEMENT.search(frame["name"]):
            by_name[frame["name"].casefold()].append(frame)
    for first, *others in by_name.values():
        for frame in others:
            words, first_words = (set(each["text"].casefold().split()) for each in (frame, first))
            if len(words & first_words) < 0.5 * min(len(words), len(first_words)):
                message = "An earlier frame has the same name and shows something else"
                evidence = {"name": frame["name"]}
                yield PendingFinding(
                    "frame-name-shared", frame["ref"], message, evidence, resolved_rule_id="frame-title-unique"
                )


def evaluate_instructions(page: ContentFacts) -> Iterator[PendingFinding]:
    for block in page["blocks"]:
        if match := SENSORY_INSTRUCTION.search(block["prose"]):
            message = "An instruction picks out a control by how it looks or where it is"
            question = "Can someone who cannot see the page tell which control this means?"
            yield PendingFinding("sensory-instruction", block["ref"], message, {"text": match[0]}, question)
