"""The W3C ACT rules' examples as a benchmark."""
