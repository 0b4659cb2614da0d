"""Scans that are killed, run out of disk, lose a worker or go on for a long time."""
