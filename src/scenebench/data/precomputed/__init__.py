"""Precomputed features: reading their files, and matching them to clips."""
