"""The Playwright engine: the coordinator of a crawl whose pages run on workers."""
