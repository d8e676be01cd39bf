"""Timed events. The clips are windows of long files, labelled as multi-label clips are."""

from scenebench.targets.metrics import events, multilabel
from scenebench.targets.multiple import MULTIPLE, MultiLabelTarget


class EventTarget(MultiLabelTarget):
    name = "events"
    description = "timed events"
    metrics = {metric.name: metric for metric in (*events.METRICS, *multilabel.METRICS)}
    operating_point_metric = None  # the window metrics would reward marking everything
    report_sections = (
        "detections",
        "event_errors",
        "operating_points",
        "window_scores",
        "label_review",
        "always_wrong",
        "class_ranking_metrics",
    )
    scoring_method = (
        "Each class's threshold, smoothing, shortest event and shortest gap were fitted on"
        " recordings other than those that they were scored on.",
    )

    @property
    def model_target(self) -> MultiLabelTarget:
        return MULTIPLE


EVENTS = EventTarget()
