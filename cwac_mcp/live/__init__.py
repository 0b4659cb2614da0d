"""The user's visible browser: starting it, attaching to a tab, the results panel and the axe DevTools panel."""
