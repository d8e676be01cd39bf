"""The CSV and JSON files that other programs read."""
