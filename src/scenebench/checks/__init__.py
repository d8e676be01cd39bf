"""The audit: audio quality, duplicates, unnamed groups, data leakage and shortcuts."""
