"""The engine that runs an installed CWAC, unchanged, as a separate process."""
