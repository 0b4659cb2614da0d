"""The words that name a data-changing action, in the common languages, in the form that `split_words` returns."""

import re
import unicodedata

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_COMBINING_ACCENT = re.compile(r"[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lower case and without accents, splitting at punctuation and in camelCase."""
    decomposed = unicodedata.normalize("NFKD", _CAMEL_CASE_BOUNDARY.sub(" ", text).casefold())
    return _WORD.findall(unicodedata.normalize("NFC", _COMBINING_ACCENT.sub("", decomposed)))


def _parse_terms(text: str) -> frozenset[str]:
    """Return each term of `text` with its words joined, so that `log-out`, `logOut` and `logout` are one term."""
    return frozenset("".join(split_words(term)) for term in text.split())


LOG_OUT_TERMS = _parse_terms("""
    log-out log-off sign-out sign-off log-me-out sign-me-out end-session end-my-session end-your-session
    end-the-session abmelden ausloggen déconnexion déconnecter se-déconnecter me-déconnecter cerrar-sesión salir
    desconectar sair terminar-sessão encerrar-sessão esci disconnetti uitloggen afmelden logga-ut logg-ut log-ud
    kirjaudu-ulos wyloguj wyloguj-się odhlásit takiputa allgofnodi çıkış-yap выйти выход ログアウト 退出登录 登出
    注销 로그아웃
""")

DESTRUCTIVE_VERBS = LOG_OUT_TERMS | _parse_terms("""
    delete remove destroy erase purge unsubscribe approve unapprove disapprove reject revoke deactivate unpublish
    rollback unwatch unfollow unlike upvote downvote untrash undelete impersonate mark-patrolled mark-read mark-as-read
    mark-all-read mark-all-as-read mark-unread mark-as-unread mark-as-spam move-to-trash add-to-cart add-to-basket
    add-to-bag add-to-wishlist add-to-compare add-to-favorites add-to-favourites add2cart
    löschen loeschen entfernen abbestellen austragen genehmigen freigeben ablehnen stornieren in-den-warenkorb
    supprimer effacer désabonner se-désabonner désinscrire se-désinscrire désinscription désabonnement approuver rejeter
    ajouter-au-panier eliminar borrar quitar aprobar rechazar darse-de-baja desuscribirse añadir-al-carrito
    agregar-al-carrito excluir apagar remover deletar aprovar rejeitar descadastrar adicionar-ao-carrinho
    elimina eliminare cancella rimuovi approva disiscriviti aggiungi-al-carrello verwijder verwijderen uitschrijven
    goedkeuren in-winkelwagen radera ta-bort slett poista usuń wypisz-się dodaj-do-koszyka smazat odstranit dileu
    удалить отписаться 削除 删除 刪除 삭제 配信停止 退订 加入购物车 カートに入れる حذف
""")
"""Each of these is an action even with no object."""

TRANSITIVE_VERBS = _parse_terms("""
    del cancel trash discard dismiss accept decline deny confirm activate enable disable toggle publish restore revert
    undo subscribe follow like vote ban unban unblock unlock suspend resend refund reorder duplicate clone uninstall
    flush terminate disconnect unlink annuler cancelar annulla annuleren kündigen bestätigen confirmer confirmar
""")
"""These are actions when they have an object, and also name ordinary pages."""

AMBIGUOUS_VERBS = _parse_terms("""
    watch archive block lock close reopen clear empty reset flag spam star pin favorite favourite join leave complete
    send pay buy run start stop restart retry sync install upgrade
""")
"""These are actions only after a record's id, or as the value of an action parameter: `/archive/12` is a page."""

OBJECT_NOUNS = _parse_terms("""
    account user member profile item entry record row post page comment message file image photo attachment order
    booking subscription newsletter cart basket product address session cache all selected permanently
    invitation konto benutzer eintrag compte utilisateur cuenta usuario conta utente
""")
CART_NOUNS = _parse_terms("cart basket bag wishlist compare favorites favourites warenkorb panier carrito carrinho")
CART_VERBS = _parse_terms("add update change clear empty ajouter agregar añadir adicionar hinzufügen")
FILLER_WORDS = _parse_terms("my this from do mein mon mi")

HELP_DIRECTORIES = _parse_terms("""
    help support faq faqs manual manuals reference documentation guide guides guidance tutorial tutorials how-to kb hc
    learn glossary dictionary man hilfe aide ayuda ajuda aiuto
""")
"""Directories whose pages describe actions."""
INDEX_DIRECTORIES = _parse_terms("wiki tag tags topic topics category")
"""Directories in which the next segment is a subject's name."""
ARTICLE_DIRECTORIES = INDEX_DIRECTORIES | _parse_terms("doc docs blog news article articles questions commands")
"""Directories of articles, which an application may also use for records that can be changed."""
