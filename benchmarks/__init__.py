"""Measurements that are too slow, or need too much outside data, for the test suite."""
