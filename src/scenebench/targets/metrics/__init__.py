"""Metrics, the influence of each row and group on them, and their confidence intervals."""
