"""Exact and altered duplicates among clips."""
