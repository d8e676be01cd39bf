"""Event-based and segment-based metrics in plain loops, from sed_eval's definitions.

An event is a tuple (file, label, start, end). All results are fractions.
"""

import math
from collections import defaultdict


def count_matches(annotated, detected, onset_tolerance, offset_tolerance=None):
    """The size of a maximum one-to-one matching, by augmenting paths."""
    detections_by_track, partners = defaultdict(list), {}
    for index, event in enumerate(detected):
        detections_by_track[event[:2]].append(index)

    def is_hit(reference, estimate):
        limit = max(onset_tolerance, (offset_tolerance or 0) * (reference[3] - reference[2]))
        return abs(reference[2] - estimate[2]) <= onset_tolerance and (
            offset_tolerance is None or abs(reference[3] - estimate[3]) <= limit
        )

    def assign_detection(event, visited):
        for index in detections_by_track[event[:2]]:
            if index not in visited and is_hit(event, detected[index]):
                visited.add(index)
                if index not in partners or assign_detection(partners[index], visited):
                    partners[index] = event
                    return True
        return False

    return sum(assign_detection(event, set()) for event in annotated)


def collect_segment_labels(events, segment_seconds):
    labels = defaultdict(set)
    for file, label, start, end in events:
        for segment in range(math.floor(start / segment_seconds), math.ceil(end / segment_seconds)):
            labels[file, segment].add(label)
    return labels


def compute_rates(prefix, matched_count, annotated_count, detected_count):
    return {
        f"{prefix}_f1": 2 * matched_count / (annotated_count + detected_count),
        f"{prefix}_precision": matched_count / max(detected_count, 1),
        f"{prefix}_recall": matched_count / annotated_count,
    }


def compute_metrics(annotated, detected, onset_tolerance, segment_seconds, offset_tolerance=None):
    def compute_event_rates(references, estimates):
        matched_count = count_matches(references, estimates, onset_tolerance, offset_tolerance)
        return compute_rates("event", matched_count, len(references), len(estimates))

    class_f1 = [
        compute_event_rates(
            [event for event in annotated if event[1] == label],
            [event for event in detected if event[1] == label],
        )["event_f1"]
        for label in {event[1] for event in annotated}
    ]
    truth = collect_segment_labels(annotated, segment_seconds)
    marked = collect_segment_labels(detected, segment_seconds)
    hit_count = error_count = 0
    for segment in {*truth, *marked}:
        misses, false_alarms = truth[segment] - marked[segment], marked[segment] - truth[segment]
        substitutions = min(len(misses), len(false_alarms))
        hit_count += len(truth[segment] & marked[segment])
        error_count += len(misses) + len(false_alarms) - substitutions
    true_count, marked_count = (sum(map(len, labels.values())) for labels in (truth, marked))
    return (
        compute_event_rates(annotated, detected)
        | compute_rates("segment", hit_count, true_count, marked_count)
        | {"event_macro_f1": sum(class_f1) / len(class_f1)}
        | {"segment_error_rate": error_count / true_count}
    )
