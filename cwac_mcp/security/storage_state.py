"""Cookies and web storage, in the formats that Playwright and browser extensions export."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, model_validator

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import FrozenModel
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.secret import Secret


class _ExternalModel(FrozenModel):
    """A model that ignores unknown fields, because other tools export its data."""

    model_config = ConfigDict(extra="ignore")


def _normalize_same_site(value: object) -> object:
    names = {"lax": "Lax", "strict": "Strict", "none": "None", "no_restriction": "None", "unspecified": None, "": None}
    return names.get(value.lower(), value) if isinstance(value, str) else value


class Cookie(_ExternalModel):
    """A cookie as Playwright writes it. With no `url` or `domain`, it is set for the site's own host."""

    name: str
    value: Secret
    url: str | None = None
    domain: str | None = None
    path: str | None = None
    expires: float | None = Field(None, validation_alias=AliasChoices("expires", "expirationDate", "expiry"))
    httpOnly: bool | None = None
    secure: bool | None = None
    sameSite: Annotated[Literal["Lax", "Strict", "None"] | None, BeforeValidator(_normalize_same_site)] = None
    partitionKey: Annotated[str | None, BeforeValidator(lambda key: key if isinstance(key, str) else None)] = None

    def matches_host(self, host: str) -> bool:
        domain = (self.domain or split_url(self.url or "").hostname).lower().lstrip(".")
        return host == domain or host.endswith(f".{domain}")


class StoredItem(_ExternalModel):
    name: str
    value: Secret


def _convert_to_item_list(items: object) -> object:
    """Return a map of name to value, as `JSON.stringify(sessionStorage)` writes it, as a list of items."""
    return [{"name": name, "value": value} for name, value in items.items()] if isinstance(items, dict) else items


StoredItems = Annotated[tuple[StoredItem, ...], BeforeValidator(_convert_to_item_list)]


class StoredOrigin(_ExternalModel):
    origin: str
    localStorage: StoredItems = ()
    sessionStorage: StoredItems = ()
    indexedDB: tuple[dict[str, Any], ...] = Field((), repr=False)


class StorageState(_ExternalModel):
    """What Playwright's `storage_state()` saves. An origin may also have sessionStorage."""

    cookies: tuple[Cookie, ...] = ()
    origins: tuple[StoredOrigin, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _reject_storage_without_origin(cls, state: object) -> object:
        for area in ("localStorage", "sessionStorage"):
            if isinstance(state, dict) and state.get(area):
                raise InvalidInputError(f'{area} needs an origin: {{"origins": [{{"origin": ..., "{area}": ...}}]}}')
        return state

    @model_validator(mode="after")
    def _reject_empty_state(self) -> Self:
        if not self.model_fields_set:
            raise InvalidInputError('it has neither "cookies" nor "origins". Use Playwright\'s storage_state()')
        return self

    def has_entries_for(self, host: str) -> bool:
        return any(cookie.matches_host(host) for cookie in self.cookies) or any(
            split_url(stored.origin).hostname == host for stored in self.origins
        )


def convert_to_cookie_list(cookies: object) -> object:
    """Return `cookies` as a list if it is a Cookie header, one cookie, or a map of name to value."""
    if isinstance(cookies, str):
        pairs = [part.partition("=") for part in cookies.removeprefix("Cookie:").split(";") if part.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise InvalidInputError("give a list of objects with name and value")
        return [{"name": name.strip(), "value": value.strip()} for name, _, value in pairs]
    if isinstance(cookies, dict):
        return [cookies] if {"name", "value"} <= set(cookies) else _convert_to_item_list(cookies)
    return cookies
