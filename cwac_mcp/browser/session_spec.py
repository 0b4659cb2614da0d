"""The user agent, credentials and network policy for one site. The browser and the HTTP client both use them."""

from importlib.metadata import version

from cwac_mcp.model.plan import FrozenModel
from cwac_mcp.security.address_policy import AddressPolicy
from cwac_mcp.security.credentials import Credentials

PRODUCT_TOKEN = "cwac-mcp"
_PRODUCT = f"{PRODUCT_TOKEN}/{version('cwac-mcp')}"
CERTIFICATE_ADVICE = "If you trust this site's certificate, set ignore_https_errors"


def build_user_agent(chromium_version: str) -> str:
    """Return the User-Agent header that names this product and the major part of `chromium_version`.

    Some servers redirect a client that has no browser token to an "unsupported browser" notice.
    """
    return (
        f"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; {_PRODUCT}; accessibility scanner) "
        f"Chrome/{chromium_version.partition('.')[0]}.0.0.0 Safari/537.36"
    )


USER_AGENT = build_user_agent("156")
"""For the HTTP client, which runs before the browser's version is known."""


class SessionSpec(FrozenModel):
    site_url: str
    login: Credentials | None = None
    ignore_https_errors: bool = False
    private_site: bool = True
    """Whether the site itself may be at a private or loopback address."""

    @property
    def has_browser_state(self) -> bool:
        """Whether the site is logged in by cookies or storage. Its pages then share one context, one at a time."""
        return bool(self.login and self.login.has_browser_state)

    def build_address_policy(self) -> AddressPolicy:
        return AddressPolicy(self.site_url, private_site=self.private_site)
