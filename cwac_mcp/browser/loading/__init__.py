"""Waits until a document has rendered. docs/page-loading.md gives the behaviour and bounds."""
