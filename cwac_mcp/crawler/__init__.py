"""Selects the pages of a site: scope, queue order, robots.txt, sitemaps and rate limits."""
