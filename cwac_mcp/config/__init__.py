"""Settings, templates, scan requests and site lists."""
