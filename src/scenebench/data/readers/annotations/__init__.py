"""Readers of timed events: Raven selection tables, Audacity label tracks and event lists."""
