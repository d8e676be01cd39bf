"""The optional sections of a report, by the names that `Target.report_sections` uses.

To add one, register its builder here, and its file names in `contents.SECTION_ITEMS`.
"""

from scenebench.report.sections import (
    binary,
    class_errors,
    detections,
    event_errors,
    learning_curve,
    multiclass,
    multilabel,
    operating_points,
    regression,
    subjects,
)
from scenebench.report.sections.contract import SectionBuilder

PRIORITY_SECTIONS = {"label_review"}  # whose clips are embedded before those of the findings
SECTIONS: dict[str, SectionBuilder] = {
    "precision_recall": class_errors.build_precision_recall_section,
    "always_wrong": class_errors.build_common_errors_section,
    "label_review": class_errors.build_label_review_section,
    "confusion": multiclass.build_confusion_section,
    "hard_clips": multiclass.build_hard_clips_section,
    "confused_pair": multiclass.build_confused_pair_section,
    "class_recall": multiclass.build_class_recall_section,
    "binary_curves": binary.build_binary_section,
    "operating_points": operating_points.build_operating_points_section,
    "subjects": subjects.build_subjects_section,
    "class_curves": multilabel.build_class_curves_section,
    "weakest_classes": multilabel.build_weakest_class_section,
    "class_ranking_metrics": multilabel.build_class_ranking_section,
    "predicted_values": regression.build_predicted_values_section,
    "largest_errors": regression.build_largest_errors_section,
    "prediction_intervals": regression.build_prediction_intervals_section,
    "detections": detections.build_detections_section,
    "event_errors": event_errors.build_event_errors_section,
    "window_scores": multilabel.build_window_scores_section,
    "learning_curve": learning_curve.build_learning_curve_section,
}
