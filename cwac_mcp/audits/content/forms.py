"""Evaluates the labels of form fields, the names of groups, and input assistance."""

import re
from collections import Counter
from collections.abc import Iterator

from cwac_mcp.audits.content.facts import ContentFacts, FormField
from cwac_mcp.audits.content.languages import UNSPACED_SCRIPT
from cwac_mcp.audits.evidence import PendingFinding, compile_words

TEXT_INPUT_TYPES = {"text", "email", "tel", "url", "password", "number", "search", "textarea"}
SEARCH = compile_words(
    r"(site|quick|doc|live)?search(es|ing|box|bar|field|form|input|term|text|query|word)?s?|filters?|^find"
    r"|such(en?|begriff|wort|text)|recherche[rz]?|busca(r|dor)?|zoek\w*|^(q|s|query)(?=\s|$)"
)
GENERIC_LABEL = re.compile(
    r"((form|input|text) ?)?(field|input|box)\s?\d*|label\s?\d+|untitled|undefined|null|info", re.I
)
GENERIC_ANSWER = re.compile(r"yes|no|true|false|on|off|other|none|maybe|(strongly )?(dis)?agree|\d+", re.I)
PERSONAL_DATA_LABEL = re.compile(
    r"(your |full |first |last |given |family )name|surname|(your )?e-?mail( address)?|(your )?(tele)?phone( number)?"
    r"|post(al)? ?code|zip code|street address|date of birth|user ?name|password",
    re.I,
)
CONTACT_DATA_WORDS = compile_words(
    r"e-?mails?|\S+@\S+|(tele|cell)?phone|mobile|password|post(al)? ?code|zip code|user ?name"
)
MAX_PHRASE_LENGTH = 200
# The bound keeps the search linear in a label with many opening parentheses.
LABEL_ANNOTATIONS = re.compile(r"\(.{0,1000}?\)|\b(required|optional)\b", re.I)


def _normalize_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", LABEL_ANNOTATIONS.sub(" ", text).casefold()))


def _has_words(text: str, phrase: str) -> bool:
    """Return whether `text` has the whole words of `phrase` in a row, however it spaces them ("e-mail", "email")."""
    letters = " ?".join(map(re.escape, _normalize_words(phrase).replace(" ", "")[:MAX_PHRASE_LENGTH]))
    has_boundaries = len(phrase) <= MAX_PHRASE_LENGTH and not UNSPACED_SCRIPT.search(phrase)
    return bool(re.search(rf"\b{letters}\b" if has_boundaries else letters, _normalize_words(text)))


def _is_named_by(label: str, name: str) -> bool:
    # A long label may have a hint after the words that name the field.
    has_hint = bool(name) and label.startswith(name) and len(label.split()) > 4
    return has_hint or _has_words(name, label)


def evaluate_labels(page: ContentFacts) -> Iterator[PendingFinding]:
    text_fields = (field for field in page["fields"] if field["type"] in TEXT_INPUT_TYPES and field["shown"])
    text_field_counts = Counter(field["form"] for field in text_fields)
    for field in page["fields"]:
        ref, label, name = field["ref"], _normalize_words(field["label"]), field["name"]
        if field["aria"] and len(label) > 1 and not _is_named_by(label, _normalize_words(name)):
            evidence = {"label": field["label"][:200], "name": name[:200]}
            message = "The field's name leaves out its visible label"
            yield PendingFinding("field-label-not-in-name", ref, message, evidence)
        if field["type"] not in ("radio", "checkbox") and GENERIC_LABEL.fullmatch(_normalize_words(name)):
            yield PendingFinding("label-vague", ref, "The label does not say what to enter", {"label": name})
        if field["type"] in TEXT_INPUT_TYPES and field["placeholder"] and field["shown"] and field["editable"]:
            yield from _evaluate_placeholder(field, is_only_field=text_field_counts[field["form"]] == 1)


def _evaluate_placeholder(field: FormField, is_only_field: bool) -> Iterator[PendingFinding]:
    if field["label"] or field["labelledBy"]:
        return
    evidence = {"placeholder": field["placeholder"][:200]}
    preceding = field["before"]
    adjacent_text = (
        preceding["text"] if preceding and not preceding["apart"] and len(preceding["text"]) <= 40 else field["after"]
    )
    if preceding and preceding["untiedLabel"] and not field["name"]:
        message = "The label before the field is tied to no field, so only the placeholder names it"
        yield PendingFinding("label-not-associated", field["ref"], message, {**evidence, "label": preceding["text"]})
        return
    is_search = field["search"] or SEARCH.search(field["placeholder"]) or SEARCH.search(field["key"])
    if is_search or field["inCell"]:
        return  # An icon, a button or a table's header labels these.
    if len(_normalize_words(adjacent_text)) > 1:
        if not field["name"] and not _has_words(field["placeholder"], adjacent_text):
            message = "The text beside the field is not tied to it, so only the placeholder names it"
            yield PendingFinding(
                "label-not-associated", field["ref"], message, {**evidence, "label": adjacent_text[:200]}
            )
    elif not (is_only_field and (field["button"] or preceding)):
        message = "Nothing labels the field once it has text in it"
        yield PendingFinding("placeholder-only-label", field["ref"], message, evidence)
    elif _expects_contact_data(field) and not (preceding and CONTACT_DATA_WORDS.search(preceding["text"])):
        # "Subscribe" or "Newsletter" tells what the form is for, and perhaps not what to type.
        question = "Does the button or the text near this field say what to enter, once the placeholder has gone?"
        message = "The placeholder is the field's only label"
        yield PendingFinding("placeholder-only-label", field["ref"], message, evidence, question)


def _expects_contact_data(field: FormField) -> bool:
    placeholder = field["placeholder"][:MAX_PHRASE_LENGTH]  # The pattern is quadratic in the length of one word.
    return field["type"] in ("email", "tel", "password") or bool(CONTACT_DATA_WORDS.search(placeholder))


def evaluate_groups(page: ContentFacts) -> Iterator[PendingFinding]:
    for group in page["sets"]:
        if group["named"] or group["inTable"]:
            continue
        prompt = group["prompt"]
        is_question = prompt and not prompt["apart"] and len(prompt["text"]) <= 150
        if prompt and is_question and all(_has_words(name, prompt["text"]) for name in group["names"]):
            continue
        evidence = {"choices": [name[:60] for name in group["names"]], "prompt": prompt["text"] if prompt else ""}
        message = f"The {group['count']} choices are in no named fieldset or group"
        is_failure = is_question or all(GENERIC_ANSWER.fullmatch(_normalize_words(name)) for name in group["names"])
        question = None if is_failure else "Is each choice clear from its own label, with no question or heading?"
        yield PendingFinding("group-name-missing", group["ref"], message, evidence, question)


def evaluate_input_assistance(page: ContentFacts) -> Iterator[PendingFinding]:
    for error in page["errors"]:
        if len(error["text"].split()) > 1:
            message = "The message is shown, and has aria-hidden"
            yield PendingFinding("error-message-hidden", error["ref"], message, {"text": error["text"]})
    reviewed_forms = set()
    for field in page["fields"]:
        if field["type"] == "password" and re.search(r"return\s+(false|!1)|preventDefault", field["onpaste"]):
            message = "The field refuses pasted text"
            yield PendingFinding("password-paste-blocked", field["ref"], message, {"onpaste": field["onpaste"][:100]})
        label = _normalize_words(field["name"] or field["placeholder"])
        has_no_purpose = field["autocomplete"].lower() in ("", "on", "off")
        is_personal = field["type"] in TEXT_INPUT_TYPES and PERSONAL_DATA_LABEL.fullmatch(
            label.replace("e mail", "email")
        )
        if is_personal and has_no_purpose and field["form"] not in reviewed_forms:
            reviewed_forms.add(field["form"])
            question = "Does this form ask for the user's own details? If so, each such field needs autocomplete."
            message = "The field does not state its purpose"
            yield PendingFinding("autocomplete-missing", field["ref"], message, {"label": label}, question)
