"""Scan speed and memory beside other scanners, on the same pages, in one run."""
