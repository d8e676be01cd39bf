"""Merge the events that several annotation tables give for the same sound."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

Span = tuple[float, float]  # start and end in seconds

MIN_INTERSECTION_OVER_UNION = 0.5
BOUNDARY_TOLERANCE = 0.05  # seconds; for points and very short events, whose overlap is unreliable
ROUNDING_DECIMALS = 3


def deduplicate_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort one table's spans, and drop those that several views or channels repeat."""
    unique: dict[Span, Span] = {}
    for start, end in spans:
        key = round(start, ROUNDING_DECIMALS), round(end, ROUNDING_DECIMALS)
        unique.setdefault(key, (start, end))
    return sorted(unique.values())


def merge_spans(spans_by_table: Iterable[list[Span]]) -> list[Span]:
    """Return the union of sorted spans of one class in one file, with the earliest table's times.

    Matching is one-to-one, so neighbouring events within a table are never merged.
    """
    merged: list[Span] = []
    for spans in spans_by_table:
        starts = [start for start, _ in merged]
        matched_indices, unmatched = set[int](), []
        for start, end in spans:
            radius = max(BOUNDARY_TOLERANCE, end - start) + 1e-6
            indices = range(
                bisect_left(starts, start - radius), bisect_right(starts, start + radius)
            )
            for index in indices:
                if index not in matched_indices and _is_same_event(merged[index], (start, end)):
                    matched_indices.add(index)
                    break
            else:
                unmatched.append((start, end))
        merged = sorted(merged + unmatched)
    return merged


def _is_same_event(first: Span, second: Span) -> bool:
    boundary_distance = max(abs(first[0] - second[0]), abs(first[1] - second[1]))
    if boundary_distance <= BOUNDARY_TOLERANCE + 1e-9:
        return True
    intersection = min(first[1], second[1]) - max(first[0], second[0])
    union = max(first[1], second[1]) - min(first[0], second[0])
    return intersection >= MIN_INTERSECTION_OVER_UNION * union
