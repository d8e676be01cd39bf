"""The data of event_cards.js: the errors that a page shows, each with the events around it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench.report.event_errors import MatchedEvents
from scenebench.report.formatting import format_duration
from scenebench.report.page.excerpts import Excerpt, choose_excerpt

# These bound a page's size and build time. The first system may use most of each limit.
MAX_EXCERPTS, MAX_CARDS, FIRST_SYSTEM_FRACTION = 800, 2000, 0.8
MAX_CARDS_PER_LIST, MAX_SPANS_PER_LANE = 120, 40


class Span(NamedTuple):
    label: int
    start: float
    end: float


class EventCards(NamedTuple):
    # By system and class index: the `count` and `events` of `misses` and of `falseAlarms`.
    systems: dict[str, list[dict[str, Any]]]
    excerpts: list[Excerpt]


class _SpanIndex:
    def __init__(self, events: pd.DataFrame) -> None:
        self._rows_by_file = events.groupby("filename").indices
        self._spans = events[["label", "start", "end"]].to_numpy(float)

    def find_spans(self, excerpt: Excerpt, event: Span) -> list[Span]:
        """Return the spans in `excerpt` that are nearest to `event`, preferring its class."""
        spans = self._spans[self._rows_by_file.get(excerpt.filename, [])]
        spans = spans[(spans[:, 2] >= excerpt.start) & (spans[:, 1] <= excerpt.end)]
        order = np.lexsort((abs(spans[:, 1] - event.start), spans[:, 0] != event.label))
        return [
            Span(int(label), start, end)
            for label, start, end in spans[order[:MAX_SPANS_PER_LANE]].round(3).tolist()
        ]


def build_event_cards(
    systems: Mapping[str, MatchedEvents], classes: Sequence[str], file_seconds: pd.Series
) -> EventCards:
    """Take errors by rank, so that every class has cards before any class has many."""
    excerpt_indices: dict[Excerpt, int] = {}
    durations, views, card_count = file_seconds.to_dict(), {}, 0
    for index, (name, events) in enumerate(systems.items()):
        fraction = 1 - (1 - FIRST_SYSTEM_FRACTION) * (1 - index / max(len(systems) - 1, 1))
        view: list[dict[str, Any]] = [
            {
                "misses": {"count": counts.missed, "events": []},
                "falseAlarms": {"count": counts.false_alarms, "events": []},
            }
            for counts in events.class_counts
        ]
        annotated, detected = _SpanIndex(events.annotated), _SpanIndex(events.detected)
        errors = events.errors[events.errors["rank"] < MAX_CARDS_PER_LIST]
        for error in errors.sort_values("rank", kind="stable").to_dict("records"):
            filename, event = error["filename"], Span(error["label"], error["start"], error["end"])
            excerpt = choose_excerpt(filename, event.start, event.end, durations[filename])
            if card_count >= fraction * MAX_CARDS:
                break
            if excerpt not in excerpt_indices and len(excerpt_indices) >= fraction * MAX_EXCERPTS:
                continue
            lanes = annotated.find_spans(excerpt, event), detected.find_spans(excerpt, event)
            is_miss, confidence = error["is_miss"], error["confidence"]
            card = {
                "excerpt": excerpt_indices.setdefault(excerpt, len(excerpt_indices)),
                "start": round(event.start, 3),
                "end": round(event.end, 3),
                "confidence": None if math.isnan(confidence) else round(confidence, 2),
                "annotated": lanes[0],
                "detected": lanes[1],
                "remark": _describe_error(event, is_miss, lanes[1 if is_miss else 0], classes),
            }
            view[event.label]["misses" if is_miss else "falseAlarms"]["events"].append(card)
            card_count += 1
        views[name] = view
    return EventCards(views, list(excerpt_indices))


def _describe_error(
    event: Span, is_miss: bool, counterparts: list[Span], classes: Sequence[str]
) -> str:
    """`counterparts` are detections for a miss, or else annotations, the most relevant first."""
    verb = "detected" if is_miss else "annotated"
    start, end = round(event.start, 3), round(event.end, 3)
    overlapping = [span for span in counterparts if span.start < end and start < span.end]
    if not overlapping:
        return f"Nothing is {verb} here."
    nearest = overlapping[0]
    if nearest.label != event.label:
        return f"{verb.capitalize()} as {classes[nearest.label]}."
    noun = "A detection" if is_miss else "An annotation"
    if not (delay := nearest.start - start):
        return f"{noun} of this class starts here, but does not match."
    direction = "later" if delay > 0 else "earlier"
    return (
        f"{noun} of this class overlaps it, and starts {format_duration(abs(delay))} {direction}."
    )
