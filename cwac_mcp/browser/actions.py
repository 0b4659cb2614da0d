"""Runs `before` actions in a tab."""

from collections.abc import Sequence
from contextlib import suppress

import anyio
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Locator
from playwright.async_api import TimeoutError as PlaywrightTimeout

from cwac_mcp.browser.credentials import get_site_origins
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import LoginFailedError, PageError
from cwac_mcp.model.plan import Viewport
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Action

GRACE_SECONDS = 5
"""Added to Playwright's timeout, which does not expire on an unresponsive page."""

# Playwright's errors repeat the value that was typed, so they are matched and never shown.
ERROR_CAUSES = {
    "while parsing": "the selector is not valid",
    "not a valid selector": "the selector is not valid",
    "Unknown engine": "the selector is not valid",
    "Element is not an <input>": "that element is not a text field",
    "cannot be filled": "that kind of field cannot be filled. Use a click step",
    "Cannot type text into input[type=number]": "the field takes only a number",
    "Malformed value": "the field does not take a value of that form",
    "intercepts pointer events": "another element covers it. Close that one in an earlier step",
    "element is not enabled": "the element stayed disabled",
    "element is not editable": "the field stayed read-only",
    "has been closed": "the page closed",
}
# Hidden fields do not count: they are a copy of the form for another screen size, or a decoy for autofill.
_DESCRIBE_FIELD = """element => {
  const field = element.control ?? element;
  const isPassword = input => `${input.type} ${input.autocomplete}`.includes("password");
  const passwords = [...field.getRootNode().querySelectorAll("input")].filter(
    input => input.form === field.form && isPassword(input) && input.checkVisibility({ visibilityProperty: true }));
  return [isPassword(field), passwords.length > 1 || passwords.some(input => input.autocomplete.includes("new-"))];
}"""


async def load_first_page(tab: Tab, url: str, viewport: Viewport, timeout_ms: int) -> None:
    """Load `url`, on which the actions start, at `viewport`.

    The page is not classified, nor are its <details> opened: a form may come with a 401, or from another origin.
    """
    for _ in range(2):
        with tab.enforce_timeout(timeout_ms / 1000 + GRACE_SECONDS, "while loading"):
            await tab.resize(viewport)
            response = await tab.navigate(url)
            if response.status >= 500:
                raise PageError(f"HTTP {response.status}", FailureCode.from_http_status(response.status))
            await tab.wait_until_rendered(open_details=False, timeout_seconds=timeout_ms / 1000)
        if not (tab.loader.outcome.has_new_blocked_url or tab.loader.outcome.failed_requests):
            break


async def run_actions(tab: Tab, actions: Sequence[Action], timeout_ms: int) -> None:
    """Run `actions` on the loaded page, each within `timeout_ms`. Raises LoginFailedError, naming the action."""
    tab.has_run_actions |= bool(actions)
    requests = tab.loader.requests
    password_selectors: set[str] = set()
    may_log_in = True
    for number, action in enumerate(actions, start=1):
        if may_log_in and len(password_selectors) == 1 and action.action == "click":
            # This click submits the login. It, the actions before it and the page after it are the login itself.
            may_log_in = requests.records_writes = requests.has_written = False
        elif action.action != "waitFor":
            requests.records_writes = True
        try:
            with tab.enforce_timeout(timeout_ms / 1000 * 2 + GRACE_SECONDS, "because the page stopped answering"):
                may_log_in &= not await _run_action(tab, action, timeout_ms)
        except (PlaywrightError, PageError) as error:
            cause = _describe_error(error, action, timeout_ms) if isinstance(error, PlaywrightError) else error
            message = f"before step {number} ({action.action} {action.selector}) failed: {cause}"
            raise LoginFailedError(message) from None
        if action.is_password:
            password_selectors.add(action.selector)
        tab.loader.restart_content_wait()
    if password_selectors and actions[-1].action == "click":
        # With no final waitFor, the removal of the form is the best sign that the login has ended.
        field = tab.page.locator("input[type=password]").filter(visible=True).first
        with anyio.move_on_after(GRACE_SECONDS), suppress(PlaywrightError):
            await field.wait_for(state="hidden", timeout=GRACE_SECONDS * 1000)


async def _run_action(tab: Tab, action: Action, timeout_ms: int) -> bool:
    """Run `action`. Return whether it typed a password into a form that sets one, such as a sign-up form."""
    matches = tab.page.locator(action.selector)
    # A page often has a hidden copy of its form for another screen size.
    visible = matches.filter(visible=True).first
    if action.action == "fill":
        return await _fill_field(visible, action, timeout_ms)
    if action.action == "click":
        await visible.click(timeout=timeout_ms)
    else:
        locator = visible if action.state in ("visible", "hidden") else matches.first
        await locator.wait_for(state=action.state, timeout=timeout_ms)
    return False


async def _fill_field(locator: Locator, action: Action, timeout_ms: int) -> bool:
    """Type the value of `action` into `locator`, if that is at the action's origin. Return whether it sets a password.

    A handle belongs to one document, so the page cannot navigate between the check and the typing.
    """
    field = await locator.element_handle(timeout=timeout_ms)
    frame = await field.owner_frame()
    while frame and frame.url.startswith("about:"):
        frame = frame.parent_frame
    origin = split_url(frame.url if frame else "").origin
    if action.origin and origin not in get_site_origins(action.origin):
        raise PageError(
            f"the field is at {origin}, and the value was given for {action.origin}, so it was not typed. "
            f'If that is the right place to log in, add "origin": "{origin}" to the step'
        )
    is_password, form_sets_password = await field.evaluate(_DESCRIBE_FIELD)
    if is_password:
        action.mark_as_password()
    await field.fill(action.value.get_secret_value() if action.value else "", timeout=timeout_ms)
    return bool(is_password and form_sets_password)


def _describe_error(error: PlaywrightError, action: Action, timeout_ms: int) -> str:
    if cause := next((cause for text, cause in ERROR_CAUSES.items() if text in error.message), None):
        return cause
    if not isinstance(error, PlaywrightTimeout):
        return "the page changed or the browser failed while it ran"
    is_wait = action.action == "waitFor"
    cause = f"no matching element became {action.state}" if is_wait else "no visible element matched"
    return f"{cause} within {timeout_ms / 1000:g} s. Check the selector and the steps before it"
