"""Readers that turn tables, directories and named sets into a table of clips."""
