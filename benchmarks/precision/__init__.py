"""The precision of our findings on real pages."""
