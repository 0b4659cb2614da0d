"""The report renderers: HTML, Markdown, SARIF and CSV, and the screenshots of the HTML report."""
