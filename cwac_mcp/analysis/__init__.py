"""Answers questions about a scan's results from a SQLite index of its CSV files."""
