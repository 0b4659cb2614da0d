"""Which URLs and labels look as if they change data. The cases are model-labelled."""

import pytest

from cwac_mcp.crawler.unsafe_links import UnsafeLinkFilter
from cwac_mcp.model.page import LinkMarkup

SITE = "https://example.org"
UNSAFE_PATHS = """
    /ucp.php?mode=logout /posting.php?mode=delete&p=3
    /items/7/delete?nonce=abc /items/7/delete /items/7/delete/ /items/delete/7 /items/7/delete.html /delete.php?id=7
    /admin/deleteUser.php?u=ana /user_delete.aspx /deleteuser.do /Items/Delete/7 /delete-account /remove_item/12
    /account/delete-my-account /delete_key/7 /docs/7/delete /blog/my-post/delete /admin/help/article/delete /unsubscribe
    /unsubscribe/ana /news/unsubscribe?email=a /comments/3/approve /orders/9/cancel /cancel-order /posts/12/like
    /follow/12 /users/ana/follow /issues/4/close /admin/pages/3/unpublish/ /admin/pages/3/lock/ /cart/add/5
    /cart/add?sku=a /shop/?add-to-cart=12 /addToCart?p=3 /index.php?route=checkout/cart/add&product=2
    /cart.php?action=add&product=3 /cart/?remove_item=a1 /list?delete=7 /list?del=7 /list?delete_id=7 /?logout /logout
    /user/logout /?action=Sign-Out /accounts/log_off/ /logout.html /Account/LogOff /auth/doLogout.php /oauth/end_session
    /wp-login.php?action=logout /login?next=/items/7/delete /index.php?r=post/delete&id=1
    /index.php?title=A&action=watch /index.php?title=A&action=rollback&from=B /index.php?title=A&action=purge
    /index.php?title=A&action=markpatrolled&rcid=4 /wiki/Special:UserLogout /index.php?title=Special:UserLogout
    /wp-admin/post.php?post=1&action=trash /wp-admin/plugins.php?plugin=a&_wpnonce=1f /view.php?sesskey=Ab
    /node/1/x?token=Zq81 /users/confirmation?confirmation_token=abc /?task=article.publish /a?_method=PUT
    /a?0123456789abcdef0123456789abcdef=1 /a?csrfToken=x /#/items/7/delete /#!/list?action=remove
    /eintrag/7/l%C3%B6schen /eintrag/7/loeschen /abmelden /articles/7/supprimer /se-d%C3%A9connecter /cerrar-sesion
    /usuarios/eliminar/3 /itens/3/excluir /elimina?id=3 /verwijderen/3 /wyloguj /3/%E5%89%8A%E9%99%A4 /takiputa
    /notifications/mark-all-read /help/faq/delete?id=7 /items/7/delete;v=1
"""
SAFE_PATHS = """
    /homes?transaction=buy /list?event=fun-run /list?mode=archive /buy-now /refund-request
    / /help/delete-your-account /help/delete-account /help/account/delete /delete-your-account /wiki/Delete_key
    /wiki/Delete /index.php/Delete_key /index.php?title=Delete_key /sql-delete.html /lang_delete.html /delete.html
    /docs/16/sql-delete.html /docs/16/sql-rollback.html /c3ref/create_function.html /git-revert.html /git-clone.html
    /manual/en/function.apcu-delete.php /reference/commands/remove /tags/delete /blog/how-to-log-out-everywhere
    /news/123/remove-graffiti /questions/11/delete-key /services/tree-removal /approved-suppliers /deleted-scenes
    /search?q=delete /search?q=log+out /blog/outline /catalog-outlet /design-office /catalogoutlet /archive/2020
    /2020/archive /watch?v=abc /vote /subscribe /follow-us /cancel /accounts/password/reset /cart /products/add
    /admin/pages/3/edit/ /admin/auth/user/1/change/ /index.php?title=A&action=history /index.php?title=A&action=edit
    /wiki/Special:RecentChanges /wiki/Special:Log/delete_key /list?page=2&order=asc /list?pageToken=Ab12cd34ef56
    /report?access_token=abc123def456 /prices?token=ETH /list?delete=false /list?archive=2020 /page?action=add
    /help/log-out /events?mode=list /how-to-unsubscribe /#/settings /hilfe/konto-loeschen /a?next=/home
"""


@pytest.mark.parametrize("logged_in", [False, True])
def test_urls_are_classified(logged_in):
    links = UnsafeLinkFilter(f"{SITE}/", logged_in=logged_in)
    assert [path for path in UNSAFE_PATHS.split() if not links.get_skip_reason(SITE + path)] == []
    assert [path for path in SAFE_PATHS.split() if links.get_skip_reason(SITE + path)] == []


@pytest.mark.parametrize(
    ("label", "path", "logged_in", "is_unsafe"),
    [
        ("Sign out", "/leave", False, True),
        ("Sign out (Ana)", "/bye.html", True, True),
        ("Se déconnecter", "/x", True, True),
        ("Delete", "/handler?id=7", False, True),
        ("Remove this item", "/x/7", False, True),
        ("Add to cart", "/p?n=3", False, True),
        ("Löschen", "/x", True, True),
        ("DELETE", "/docs/16/sql-delete.html", True, False),
        ("DELETE", "/lang_delete.html", False, False),
        ("Delete key", "/index.php/Delete_key", True, False),
        ("Delete account", "/help/1234", True, False),
        ("Remove a tree", "/services/7", True, False),
        ("Cancel", "/items", True, False),
        ("How to log out", "/help/sessions", True, False),
    ],
)
def test_labels_are_classified(label, path, logged_in, is_unsafe):
    reason = UnsafeLinkFilter(f"{SITE}/", logged_in=logged_in).get_skip_reason(SITE + path, [LinkMarkup((label,))])
    assert (reason is not None) == is_unsafe


@pytest.mark.parametrize("path", ["/docs/Web/API/Map/delete", "/commands/flush/all"])
def test_reference_page_named_after_action_is_safe_without_login(path):
    assert UnsafeLinkFilter(f"{SITE}/").get_skip_reason(SITE + path) is None


def test_start_path_is_not_evidence():
    links = UnsafeLinkFilter(f"{SITE}/unsubscribe/")
    assert links.get_skip_reason(f"{SITE}/unsubscribe/reasons") is None
    assert links.get_skip_reason(f"{SITE}/unsubscribe/7/confirm").code == "unsafe_link"


def test_allowed_urls_match_exactly():
    links = UnsafeLinkFilter(f"{SITE}/", [f"{SITE}/items/7/delete", f"{SITE}/a?_wpnonce=[redacted]"])
    paths = ["/items/7/delete", "/a?_wpnonce=1f2e3d4c5b", "/items/8/delete", "/items/7/delete?now=1"]
    assert [links.get_skip_reason(SITE + path) is None for path in paths] == [True, True, False, False]
