"""The definition of each corpus site. docs/corpus.md describes the files that each one requires."""

from collections.abc import Mapping
from dataclasses import dataclass, field

type LoginSteps = tuple[dict[str, str], ...]

PASSWORD = "corpus-password-1"


@dataclass(frozen=True)
class Backend:
    """An application server that keeps its content in SQLite."""

    command: tuple[str, ...]
    """Runs in the site's directory. `{address}` is replaced by the host and port to listen on."""
    volatile_tables: tuple[str, ...]
    """Glob patterns of the tables that a login or a page view writes to, which are therefore not content."""
    volatile_row_marker: str | None = None
    """Text that marks such rows in a table that is otherwise content."""


@dataclass(frozen=True)
class SiteDefinition:
    name: str
    """Also the name of the site's subdirectory in the corpus directory."""
    port: int
    sector: str
    held_out: bool = False
    """True if the site is only for measurement, and no behaviour may be tuned to it."""
    login_path: str | None = None
    login_steps: LoginSteps = ()
    """The `before` steps that log in, starting at `login_path`."""
    rewrites: Mapping[str, str] = field(default_factory=dict)
    """Maps a regular expression for a whole request target to the file that answers it. The first match applies."""
    backend: Backend | None = None


def _build_login_steps(*, user_field: str, user: str, password_field: str, submit: str, logged_in: str) -> LoginSteps:
    """Return steps that log in as `user`. The other parameters are selectors."""
    return (
        {"action": "fill", "selector": user_field, "value": user},
        {"action": "fill", "selector": password_field, "value": PASSWORD},
        {"action": "click", "selector": submit},
        {"action": "waitFor", "selector": logged_in, "state": "attached"},
    )


SITES = (
    SiteDefinition(
        "mediawiki",
        8901,
        "cms",
        login_path="/index.php?title=Special:UserLogin",
        login_steps=_build_login_steps(
            user_field="#wpName1",
            user="Admin",
            password_field="#wpPassword1",
            submit="#wpLoginAttempt",
            logged_in="#pt-logout",
        ),
        backend=Backend(
            ("php", "-d", "opcache.enable_cli=1", "-S", "{address}", "-t", "www"),
            volatile_tables=("user", "objectcache", "module_deps", "job", "l10n_cache", "searchindex*"),
            volatile_row_marker="rcfilters-",  # Recent changes saves its filter preferences when it opens.
        ),
    ),
    SiteDefinition(
        "wagtail",
        8902,
        "cms",
        login_path="/admin/",
        login_steps=_build_login_steps(
            user_field="#id_username",
            user="admin",
            password_field="#id_password",
            submit="button[type=submit]",
            logged_in="#wagtail-sidebar",
        ),
        backend=Backend(
            (".venv/bin/python", "manage.py", "runserver", "--noreload", "--insecure", "--skip-checks", "{address}"),
            volatile_tables=("auth_user", "django_session", "wagtailadmin_editingsession", "*_pagesubscription"),
        ),
    ),
    SiteDefinition("govuk", 8903, "reference"),
    SiteDefinition("sb-admin", 8904, "dashboard"),
    SiteDefinition("storybook", 8905, "application"),
    SiteDefinition("mantis", 8906, "dashboard", rewrites={r"[^.?]*(\?.*)?": "/index.html"}),
    SiteDefinition(
        "realworld",
        8907,
        "application",
        login_path="/#/login",
        login_steps=_build_login_steps(
            user_field="input[type=email]",
            user="plumrx@example.com",
            password_field="input[type=password]",
            submit="button[type=submit]",
            logged_in="a[href='#/settings']",
        ),
        rewrites={
            r"/api/tags": "/fixtures/tags.json",
            r"/api/(user|users|users/login)": "/fixtures/user.json",
            r"/api/profiles/.+": "/fixtures/profile.json",
            r"/api/articles\?.*\btag=.*": "/fixtures/articles-of-tag.json",
            r"/api/articles(/feed)?(\?.*)?": "/fixtures/articles.json",
            r"/api/articles/[^/]+/comments.*": "/fixtures/article-comments.json",
            r"/api/articles/.+": "/fixtures/article.json",
        },
    ),
    SiteDefinition("aria", 8908, "reference"),
    SiteDefinition("bad", 8909, "demonstration"),
    SiteDefinition("au", 8910, "demonstration"),
    SiteDefinition("mkdocs", 8911, "reference", held_out=True),
    SiteDefinition("swagger", 8912, "application", held_out=True),
    SiteDefinition("gentelella", 8913, "dashboard", held_out=True),
)
