"""Check the event metrics: agreement with sed_eval, interval coverage, and time at two sizes.

PYTHONPATH=tests python benchmarks/event_metrics.py [sed_eval] [coverage] [speed]
"""

import sys
import time
from collections import defaultdict

import numpy as np
from support.timed_events import (
    SCALES,
    create_predictions,
    create_truth,
    create_windows,
    simulate_detections,
    simulate_events,
)

from scenebench.scoring.systems import CandidatePool, assess_system

SECONDS, CLASS_COUNT = 30, 4


def simulate_study(rng, file_count, events_per_file, scales=SCALES):
    annotated = sorted(simulate_events(rng, file_count, SECONDS, events_per_file, CLASS_COUNT))
    detected = simulate_detections(rng, annotated, SECONDS, CLASS_COUNT, rng.beta(6, 2, file_count))
    truth = create_truth(create_windows(file_count, SECONDS, 1, 1), annotated, CLASS_COUNT, scales)
    return annotated, detected, truth, create_predictions(truth, detected)


def score_with_sed_eval(annotated, detected, scales):
    from sed_eval import sound_event

    labels = list(map(str, range(CLASS_COUNT)))
    by_event = sound_event.EventBasedMetrics(
        labels,
        t_collar=scales.onset_tolerance,
        evaluate_offset=scales.offset_tolerance is not None,
        percentage_of_length=scales.offset_tolerance or 0.5,
    )
    by_segment = sound_event.SegmentBasedMetrics(labels, scales.segment_seconds)
    by_file = defaultdict(lambda: ([], []))
    for side, events in enumerate((annotated, detected)):
        for file, label, start, end in events:
            event = {"filename": str(file), "event_label": str(label)}
            by_file[file][side].append(event | {"onset": start, "offset": end})
    scores = {}
    for prefix, metrics in (("event", by_event), ("segment", by_segment)):
        for references, estimates in by_file.values():
            metrics.evaluate(references, estimates)
        rates = metrics.overall_f_measure()
        scores[f"{prefix}_f1"] = 100 * rates.pop("f_measure")
        scores |= {f"{prefix}_{name}": 100 * value for name, value in rates.items()}
    macro_f1 = by_event.results_class_wise_average_metrics()["f_measure"]["f_measure"]
    error_rate = by_segment.overall_error_rate()["error_rate"]
    return scores | {"event_macro_f1": 100 * macro_f1, "segment_error_rate": error_rate}


def compare_with_sed_eval():
    rng, differences = np.random.default_rng(0), []
    for tolerance, segment_seconds in ((0.02, 0.1), (0.2, 1.0), (0.5, 0.25)):
        for offset_tolerance in (None, 0.2, 0.5):
            scales = SCALES._replace(
                onset_tolerance=tolerance,
                segment_seconds=segment_seconds,
                offset_tolerance=offset_tolerance,
            )
            annotated, detected, truth, predictions = simulate_study(rng, 6, 60, scales)
            actual = truth.compute_values(predictions)
            expected = score_with_sed_eval(annotated, detected, scales)
            differences += [abs(actual[name] - value) for name, value in expected.items()]
    print(f"{len(differences)} scores differ from sed_eval's by at most {max(differences):.1e}")


def measure_coverage(trial_count=300):
    rng = np.random.default_rng(0)
    for file_count, events_per_file in ((5, 8), (5, 60), (25, 8)):
        *_, truth, predictions = simulate_study(rng, 3000, events_per_file)
        population, covered = truth.compute_values(predictions), defaultdict(list)
        for _ in range(trial_count):
            *_, truth, predictions = simulate_study(rng, file_count, events_per_file)
            assessment = assess_system(truth, [CandidatePool([predictions])], "mean", "event_f1")
            for name, estimate in assessment.estimates.items():
                covered[name].append(estimate.low <= population[name] <= estimate.high)
        rates = {name: round(100 * float(np.mean(hits)), 1) for name, hits in covered.items()}
        print(f"{file_count} files of {events_per_file} events: {rates}")


def measure_speed():
    for file_count in (5, 500, 5000):  # the first imports SciPy
        annotated, _, truth, predictions = simulate_study(np.random.default_rng(0), file_count, 60)
        start = time.process_time()
        truth.compute_scores(predictions)
        print(f"{len(annotated):,} events: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    checks = {
        "sed_eval": compare_with_sed_eval,
        "coverage": measure_coverage,
        "speed": measure_speed,
    }
    for name in sys.argv[1:] or checks:
        checks[name]()
