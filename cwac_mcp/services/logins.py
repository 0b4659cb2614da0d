"""Assigning credentials to the sites of a scan, so that each site receives only its own."""

from collections.abc import Sequence

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import SiteRequest
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import Site
from cwac_mcp.model.urls import get_origin, get_storable_url, parse_url, split_userinfo
from cwac_mcp.security.credentials import CredentialParameters, Credentials, build_credentials, read_storage_state
from cwac_mcp.security.storage_state import StorageState

_URL_SECRETS = {
    "url_credential": "its URL with the token or key, in `urls`",
    "url_password": "its URL with the user name and password, in `urls`",
}


def build_logins(
    sites: Sequence[SiteRequest], common: CredentialParameters, access: AccessPolicy
) -> dict[str, Credentials]:
    """Return the logins of `sites`, by storable URL. A site's own value of a parameter replaces that in `common`."""
    states: dict[str, StorageState] = {}

    def get_storage_state(parameters: CredentialParameters) -> StorageState | None:
        access.validate_path_parameter("storage_state", parameters.storage_state)
        if not isinstance(name := parameters.storage_state, str):
            return name
        return states.get(name) or states.setdefault(name, read_storage_state(name))

    shared = len({get_origin(site.url) for site in sites}) > 1
    common_state, logins, used_kinds = get_storage_state(common), {}, set[str]()
    for site in sites:
        _, common_login = build_credentials(
            split_userinfo(site.url)[0], common.before, common.cookies, common_state, common.headers, shared=shared
        )
        used_kinds.update(common_login.needs if common_login else ())
        defaults = common_login or Credentials(url=site.url)
        url, login = build_credentials(
            site.url,
            defaults.before if site.before is None else site.before,
            defaults.cookies if site.cookies is None else site.cookies,
            get_storage_state(site) or defaults.storage_state,
            defaults.headers if site.headers is None else site.headers,
        )
        if login:
            logins[get_storable_url(url)] = login
    for name, value in (("cookies", common.cookies), ("storage_state", common_state)):
        if value and sites and name not in used_kinds:
            raise InvalidInputError(f"`{name}` matches none of the scan's sites. Check its domains.")
    return logins


def restore_logins(
    sites: Sequence[Site], requested_sites: Sequence[SiteRequest], common: CredentialParameters, access: AccessPolicy
) -> dict[str, Credentials]:
    """Return the logins of an earlier scan's `sites`, from `requested_sites` and `common`.

    Raises InvalidInputError unless each site receives every kind of secret that it was scanned with.
    """
    # A plan in format 1 holds each URL with its credentials.
    stored_urls = {get_storable_url(site.url): site.url for site in sites}
    parsed_sites = [site.model_copy(update={"url": parse_url(site.url)}) for site in requested_sites]
    requests = {get_storable_url(site.url): site for site in parsed_sites}
    if unknown_urls := requests.keys() - stored_urls.keys():
        raise InvalidInputError(f"{min(unknown_urls)} is not a site of that scan. Here `urls` only passes logins.")
    # Common credentials go only to the sites that had a login. If none had, they are new, and go to every site.
    login_sites = [site for site in sites if site.needs]
    recipients = [requests.pop(get_storable_url(site.url), SiteRequest(url=site.url)) for site in login_sites or sites]
    logins = build_logins(recipients, common, access)
    logins |= build_logins(list(requests.values()), CredentialParameters(), access)
    logins = {stored_urls[url]: login for url, login in logins.items()}
    # A credential in a stored URL is not a new login: the site was scanned with it.
    logins = {url: login for url, login in logins.items() if (login.url, login.needs) != (url, ("url_credential",))}
    errors = []
    for site in login_sites:
        if missing := [kind for kind in site.needs if site.url not in logins or kind not in logins[site.url].needs]:
            errors.append(f"{site.url} needs {' and '.join(_URL_SECRETS.get(kind, f'`{kind}`') for kind in missing)}")
    if errors:
        remainder = f"; and {len(errors) - 10} more sites" if len(errors) > 10 else ""
        has_several_origins = len({get_origin(site.url) for site in login_sites}) > 1
        advice = " Pass each site's own in its object in `urls`." if has_several_origins else ""
        raise InvalidInputError(
            f"Secrets are not stored. Pass them again: {'; '.join(errors[:10])}{remainder}.{advice}"
        )
    return logins
