"""Consent banners and modals that open on load: each is audited, then dismissed so that the page can be audited."""
