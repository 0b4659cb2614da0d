"""The request and reply of `remediate`. Their field names are released."""

from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import FrozenModel
from cwac_mcp.pages.page_report import build_optional_field
from cwac_mcp.replies import REPLY_LIMIT, estimate_reply_size, truncate_text

MAX_ISSUES = 25
MAX_MARKUP_LENGTH = 50_000
TEXT_PLACEHOLDER = "{{TEXT}}"

FixStatus = Literal["verified", "needs_text", "passes_alone", "failed", "not_tried"]


class IssueRequest(FrozenModel):
    """An issueId, or a rule and elementHtml."""

    issueId: str | None = Field(
        None,
        validation_alias=AliasChoices("issueId", "issue_id"),
        description="From analyze, or the issue_id of a site scan's result",
    )
    scan_id: str | None = Field(None, description="The scan that issueId is from, if it is from one")
    rule: str | None = Field(
        None, validation_alias=AliasChoices("rule", "ruleId"), description="With no issueId: the rule's id"
    )
    elementHtml: str | None = Field(
        None, max_length=MAX_MARKUP_LENGTH, description="With no issueId: the element, which is then checked on its own"
    )
    pageUrl: str | None = Field(
        None,
        max_length=8192,
        description="With no issueId: the element's page. If analyze saw it there, it is tried there",
    )
    id: str | int | None = Field(None, description="A label of your own, which the fix repeats")
    remediation: str | None = Field(None, max_length=5000, description="Another name for description")
    description: str | None = Field(
        None,
        max_length=5000,
        description="With no issueId: axe's message. A contrast fault's colours are read from it",
    )
    text: str | None = Field(None, max_length=2000, description="Your words for the gap in a patch, such as alt text")
    html: str | None = Field(
        None,
        max_length=MAX_MARKUP_LENGTH,
        description="Your own markup for the element. An opening tag alone keeps its content",
    )
    css: str | None = Field(None, max_length=MAX_MARKUP_LENGTH, description="Your own CSS rules to try")

    @model_validator(mode="after")
    def _validate_identifier(self) -> Self:
        if not (self.issueId or self.id) and not (self.rule and self.elementHtml):
            raise InvalidInputError("give an issueId, or both rule and elementHtml")
        return self


class Change(BaseModel):
    replaces: str
    html: str


class Surroundings(BaseModel):
    """Text from the page."""

    pageTitle: str | None = build_optional_field("The page's title")
    heading: str | None = build_optional_field("The last heading before the element")
    textBefore: str | None = build_optional_field("What is read just before it")
    ownText: str | None = build_optional_field("What it holds")
    textAfter: str | None = build_optional_field("What is read just after it")
    linksTo: str | None = build_optional_field("Where its link leads")


class Fix(BaseModel):
    id: str | int | None = build_optional_field("As it was given")
    issueId: str | None = build_optional_field("As it was given")
    rule: str
    selector: str | None = build_optional_field("The element")
    summary: str
    replaces: str | None = build_optional_field("The markup that html takes the place of, as the browser writes it")
    html: str | None = Field(
        None, description=f"The new markup. … is unchanged content, and {TEXT_PLACEHOLDER} a gap for words"
    )
    css: str | None = Field(None, description="Rules to add to the element's own document or shadow root")
    alsoChange: list[Change] | None = build_optional_field("Changes to other elements that are part of this patch")
    reasoning: str
    wcag: list[str]
    verified: bool = Field(description="True only if the patch passed in the live page, with no new violation")
    status: FixStatus
    verification: str = Field(description="What the trial showed, or why there was none")
    alsoFixes: int | None = build_optional_field("How many other failures on the page this patch clears")
    needsText: str | None = build_optional_field("What the words for the gap must say. Send them back as text")
    context: Surroundings | None = build_optional_field("Text around the element, to write the words from")
    picture: int | None = build_optional_field("Which of this reply's images shows the element, counting from 1")


class Remediation(BaseModel):
    fixes: list[Fix] = Field(description="In the order asked. Each was tried alone on the unpatched page")
    note: str | None = build_optional_field("What was left out, and how to get it")


def truncate_fixes(fixes: list[Fix]) -> Remediation:
    """Return a reply within the limit that has all `fixes`. It drops repeats, then context, then long patches."""
    reply = Remediation(fixes=fixes)
    if estimate_reply_size(reply) <= REPLY_LIMIT:
        return reply
    reply.note = "This reply was shortened. Ask for fewer issues at a time to get what is left out."
    first_numbers: dict[str, int] = {}
    for number, fix in enumerate(fixes, start=1):
        if first_numbers.setdefault(fix.reasoning, number) != number:
            fix.reasoning = f"As for fix {first_numbers[fix.reasoning]}."
    for shorten in (_truncate_context, _drop_selector, _drop_context, _truncate_messages, _drop_patch):
        for fix in sorted(fixes, key=estimate_reply_size, reverse=True):
            if estimate_reply_size(reply) <= REPLY_LIMIT:
                return reply
            shorten(fix)
    return reply


def _truncate_context(fix: Fix) -> None:
    if context := fix.context:
        before = context.textBefore and context.textBefore[-50:]
        after, heading = (text and truncate_text(text, 50) for text in (context.textAfter, context.heading))
        fix.context = Surroundings(heading=heading, textBefore=before, textAfter=after, linksTo=context.linksTo)


def _drop_selector(fix: Fix) -> None:
    fix.selector = None


def _drop_context(fix: Fix) -> None:
    fix.context = None


def _truncate_messages(fix: Fix) -> None:
    fix.reasoning, fix.verification = truncate_text(fix.reasoning, 120), truncate_text(fix.verification, 160)


def _drop_patch(fix: Fix) -> None:
    fix.html = fix.css = fix.replaces = fix.alsoChange = None
    fix.summary = f"{truncate_text(fix.summary, 100)} The patch is too long for this reply: ask for this issue alone."
