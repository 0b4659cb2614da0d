"""Resets cookies and storage before each page load, so that no page changes another's result.

The HTTP cache and the tab's renderer are kept.
"""

import asyncio
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from playwright.async_api import Frame, Request

from cwac_mcp.browser.isolated_world import Script, translate_browser_errors
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials

STORAGE = Script.from_sibling(__file__, "storage.js", SETTLE)
_STORAGE_TYPES = "local_storage,indexeddb,cache_storage,service_workers,file_systems"

Cookies = dict[tuple[str, ...], Any]
"""Playwright's cookies, by name, domain, path and partition."""
type StorageAreas = dict[str, dict[str, str]]
"""The items of "localStorage" and "sessionStorage", by name."""

_CREDENTIAL_NAME = re.compile(r"sess|sid$|auth|token|[cx]srf|jwt|log_?(?:ged_?)?in|remember|nonce|ticket", re.I)
_PREFERENCE_NAME = re.compile(
    r"lang|locale|culture|i18n|googtrans|theme|currency|country|contrast|font|layout|consent|optanon|cookie_?bar"
    r"|^cc_cookie$|dismiss|recent|pref",
    re.I,
)
_PREFERENCE_VALUE = re.compile(r"[a-z]{0,12}|[a-z]{2}[-_][A-Za-z]{2,4}|[A-Z]{2,3}")
_TOKEN = re.compile(r"[\w.~+/=%:|-]{16,}")
_PATH_TOKEN = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}", re.I)


class AnonymousState:
    """Empties a context that has one tab and no login."""

    def __init__(self, start_url: str, access_cookies: Cookies) -> None:
        """`access_cookies` survive each reset. All the contexts of a session share that one mapping.

        They are the credential-like cookies that `start_url` sets, if it looks like a preview or share link.
        """
        self._start_url = start_url.partition("#")[0]
        self._access_cookies = access_cookies
        self._frame_origins: set[str] = set()
        self._top_origins: set[str] = set()
        self._has_requested_start_url = False

    async def prepare_tab(self, tab: Tab) -> None:
        """Start to record the origins that the new `tab` loads."""
        self._top_origins.clear()
        tab.page.on("framenavigated", self._record_origin)
        parts = split_url(self._start_url)
        if parts.query or _PATH_TOKEN.search(parts.path):  # Like a link that sets an access cookie.
            tab.page.once("request", self._record_first_request)

    async def release_tab(self, tab: Tab) -> None:
        """Keep the access cookies, if `tab` has just loaded the start URL."""
        if self._has_requested_start_url:
            self._has_requested_start_url = False
            cookies = (await _read_cookies(tab)).items()
            self._access_cookies |= {key: each for key, each in cookies if _is_credential(key[0], each["value"])}

    async def reset(self, tab: Tab) -> None:
        """Remove the cookies and storage of each origin that the context of `tab` has loaded."""
        if self._top_origins:
            await tab.call(STORAGE, "cwac.storage.clearTab")
            for origin in self._top_origins - {split_url(tab.url).origin}:
                await _replace_storage_at(tab, origin, {"sessionStorage": {}})
        clear_origin = partial(tab.send_command, "Storage.clearDataForOrigin", storageTypes=_STORAGE_TYPES)
        commands = [clear_origin(origin=origin) for origin in self._frame_origins]
        self._frame_origins.clear()
        self._top_origins.clear()
        await asyncio.gather(tab.send_command("Network.clearBrowserCookies"), *commands)
        if self._access_cookies:
            with translate_browser_errors():
                await tab.page.context.add_cookies(list(self._access_cookies.values()))

    def _record_first_request(self, request: Request) -> None:
        self._has_requested_start_url = request.url == self._start_url

    def _record_origin(self, frame: Frame) -> None:
        if frame.url.startswith("http"):
            self._frame_origins.add(origin := split_url(frame.url).origin)
            if frame.parent_frame is None:
                self._top_origins.add(origin)


class LoginState:
    """Reverts what pages change in a logged-in context, except the login's own cookies and tokens.

    The first reset, which follows any `before` actions, records the state that later ones return to.
    """

    def __init__(self, login: Credentials) -> None:
        self._is_login_pending = "url_credential" in login.needs and not login.before
        """Whether the next load is the one that logs in."""
        self._cookies: Cookies | None = None
        self._storage: dict[str, StorageAreas] = {
            split_url(stored.origin).origin: {
                "localStorage": {item.name: item.value.get_secret_value() for item in stored.localStorage},
                "sessionStorage": {item.name: item.value.get_secret_value() for item in stored.sessionStorage},
            }
            for stored in (login.storage_state.origins if login.storage_state else ())
        }
        """By origin, storage area and item name."""

    async def prepare_tab(self, tab: Tab) -> None:
        """Give the new `tab` the login's sessionStorage, which belongs to a tab and not to its context."""
        for origin, areas in self._storage.items():
            if areas["sessionStorage"]:
                await _replace_storage_at(tab, origin, {"sessionStorage": areas["sessionStorage"]})

    async def reset(self, tab: Tab) -> None:
        """Revert the cookies of the context of `tab`, and the storage of the origin that it has open."""
        if self._is_login_pending:
            self._is_login_pending = False
            return
        await tab.clear_document()
        cookies = await _read_cookies(tab)
        origin, storage = await tab.call(STORAGE, "cwac.storage.read", returns=tuple[str | None, StorageAreas])
        if self._cookies is None:
            self._cookies = cookies
            self._storage |= {origin: storage} if origin else {}
            return
        await self._revert_cookies(tab, self._cookies, cookies)
        if origin:
            initial = self._storage.get(origin, {})
            self._storage[origin] = {area: _merge_items(initial.get(area, {}), storage[area]) for area in storage}
            await tab.call(STORAGE, "cwac.storage.replace", self._storage[origin])

    async def _revert_cookies(self, tab: Tab, initial: Cookies, current: Cookies) -> None:
        reverted: list[Any] = []
        for key in initial | current:
            old, new = initial.get(key), current.get(key)
            if old == new:
                continue
            if not should_keep_change(key[0], old and old["value"], new and new["value"]):
                reverted.append(old or {**current[key], "expires": 1})
            elif new:
                initial[key] = new
            else:
                del initial[key]
        if reverted:
            with translate_browser_errors():
                await tab.page.context.add_cookies(reverted)


async def _read_cookies(tab: Tab) -> Cookies:
    with translate_browser_errors():
        cookies = await tab.page.context.cookies()
    return {(each["name"], each["domain"], each["path"], each.get("partitionKey") or ""): each for each in cookies}


async def _replace_storage_at(tab: Tab, origin: str, areas: StorageAreas) -> None:
    """Replace the storage `areas` of `origin`, from an empty document that `tab` loads without a request."""
    await tab.load_html(f"{origin}/", "")
    await tab.call(STORAGE, "cwac.storage.replace", areas)


def _is_credential(name: str, value: str) -> bool:
    """Return whether a new cookie or storage item looks like a session credential, by its `name` or `value`."""
    return bool(_CREDENTIAL_NAME.search(name) or (_TOKEN.search(value) and not _PREFERENCE_NAME.search(name)))


def should_keep_change(name: str, old_value: str | None, new_value: str | None) -> bool:
    """Return whether the next page sees `new_value` for the item `name`, and not `old_value`. None means absent.

    An item that the login had may be rotated whatever its name, so only an evident preference is reverted.
    """
    if old_value is None:
        return new_value is not None and _is_credential(name, new_value)
    is_preference = _PREFERENCE_NAME.search(name) or _PREFERENCE_VALUE.fullmatch(new_value or old_value)
    return bool(_CREDENTIAL_NAME.search(name) or not is_preference)


def _merge_items(initial: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Return the storage items `initial` with those changes in `current` that belong to the login."""
    merged = {
        name: current.get(name) if should_keep_change(name, initial.get(name), current.get(name)) else initial.get(name)
        for name in {**initial, **current}
    }
    return {name: value for name, value in merged.items() if value is not None}
