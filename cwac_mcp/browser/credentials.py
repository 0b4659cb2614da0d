"""Applies cookies, stored state, headers and an HTTP password to a browser context, each for its own origins."""

from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, Page
from playwright.async_api import Error as PlaywrightError

from cwac_mcp.model.errors import LoginFailedError
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.storage_state import Cookie


def get_site_origins(url: str) -> list[str]:
    """Return the origin of `url` with and without `www.`, and for an http URL also the https form of both."""
    parts = split_url(url if "://" in url else f"https://{url}")
    host = parts.host.lower().removesuffix({"http": ":80", "https": ":443"}.get(parts.scheme, ""))
    alias = host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"
    hosts = [host, alias] if "." in host and not parts.hostname.replace(".", "").isdigit() else [host]
    return [f"{scheme}://{name}" for scheme in dict.fromkeys([parts.scheme, "https"]) for name in hosts]


async def apply_credentials(context: BrowserContext, login: Credentials) -> None:
    """Apply `login` to `context`. Raises LoginFailedError without Playwright's message, which can quote a value."""
    state = login.storage_state
    if state and state.origins:
        origins = [
            origin.model_dump(mode="json", context="with secrets", exclude_defaults=True, exclude={"sessionStorage"})
            for origin in state.origins
        ]
        stored: Any = {"cookies": [], "origins": [{"localStorage": [], **origin} for origin in origins]}
        try:
            await context.set_storage_state(stored)
        except PlaywrightError:
            raise LoginFailedError("the browser refused the origins in storage_state. Save the state again") from None
    await _add_cookies(context, [*(state.cookies if state else ()), *login.cookies], login.url)
    if login.username is not None:
        username, password, site_origins = login.username, login.reveal_password(), get_site_origins(login.url)
        await context.set_http_credentials(
            [{"username": username, "password": password, "origin": origin} for origin in site_origins]
        )


async def apply_headers(page: Page, login: Credentials) -> None:
    """Add `login.headers` to each request that `page` sends to the site's own origins.

    Playwright's routes would turn the cache off, and carry the headers across a redirect to another origin.
    """
    headers = login.reveal_headers()
    prefixes = tuple(f"{origin}/" for origin in get_site_origins(login.url))
    cdp = await page.context.new_cdp_session(page)

    async def continue_request(event: dict[str, Any]) -> None:
        request, parameters = event["request"], {"requestId": event["requestId"]}
        if request["url"].startswith(prefixes):
            retained = {name: value for name, value in request["headers"].items() if name.lower() not in headers}
            parameters["headers"] = [{"name": name, "value": value} for name, value in (retained | headers).items()]
        with suppress(PlaywrightError):  # The request was cancelled, or the page has closed.
            await cdp.send("Fetch.continueRequest", parameters)

    cdp.on("Fetch.requestPaused", continue_request)
    await cdp.send("Fetch.enable", {"patterns": [{"urlPattern": f"{prefix}*"} for prefix in prefixes]})
    # A service worker's requests belong to another target, and would lack the headers.
    await cdp.send("Network.enable")
    await cdp.send("Network.setBypassServiceWorker", {"bypass": True})


async def _add_cookies(context: BrowserContext, cookies: list[Cookie], url: str) -> None:
    if not cookies:
        return
    try:
        await context.add_cookies([_convert_cookie(cookie, url) for cookie in cookies])
    except PlaywrightError:
        if len(cookies) == 1:
            raise LoginFailedError(
                f"the browser refused the cookie {cookies[0].name.partition('=')[0][:60]!r}. Check its domain, path "
                "and expires (in seconds), and that its value has no semicolon or line break"
            ) from None
        for cookie in cookies:  # To name the one that is refused.
            await _add_cookies(context, [cookie], url)


def _convert_cookie(cookie: Cookie, site_url: str) -> Any:
    parts = split_url(cookie.url or site_url)
    # A domain with no leading dot makes a cookie for that host alone.
    host = parts.host.lower().removesuffix(f":{parts.port}")
    must_be_secure = cookie.name.startswith(("__Secure-", "__Host-")) or cookie.sameSite == "None"
    return cookie.model_dump(context="with secrets", exclude_none=True, exclude={"url"}) | {
        "domain": cookie.domain or host,
        "path": cookie.path or "/",
        "secure": must_be_secure or (parts.scheme == "https" if cookie.secure is None else cookie.secure),
    }
