"""Data set readers, audio decoding and the clip manifest."""
