"""Inference of the groups (recordings) that the data does not name."""
