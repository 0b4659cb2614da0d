"""Finds, launches and drives Chromium. No other package imports Playwright."""
