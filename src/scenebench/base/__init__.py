"""Utilities shared by every layer: errors, limits, settings and file handling."""
