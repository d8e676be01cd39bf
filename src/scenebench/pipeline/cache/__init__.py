"""Cache keys, cached files and results directories."""
