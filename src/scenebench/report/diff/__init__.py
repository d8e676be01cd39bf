"""The comparison of two results directories."""
