"""CWAC and Playwright, behind one interface."""
