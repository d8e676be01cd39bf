"""Patiyal and Rajan (2016): Tables 1 to 8, Figures 1 to 6, and three tables that check them."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from scenebench.config.study import Candidate, Paper
from scenebench.features.mfcc import Mfcc
from scenebench.features.precomputed import reads_audio
from scenebench.models.dnn import Dnn
from scenebench.models.gmm import Gmm
from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import Plot
from scenebench.report.papers.patiyal2016_figures import build_figures
from scenebench.report.papers.printed import list_candidates, pair_with_printed
from scenebench.report.tables.table import Table
from scenebench.scoring.scores import CandidateScore
from scenebench.targets.metrics.multiclass import compute_fold_recalls

ModelType = TypeVar("ModelType")
SUBMITTED_SYSTEM = "DNN-submitted"
SCORE_HEADER, MINUTES_HEADER = "Accuracy (%)", "Run time (min)"
METRIC_NOTE = "Accuracy is the paper's: the mean recall over classes and folds."
LEAK_WARNING = (
    "The paper's DNN scores come from testing on training clips: a correct run should not reach"
    " them."
)
FEATURE_TITLES = {
    "mfcc": "MFCC",
    "lfcc": "LFCC",
    "antimfcc": "AntiMFCC",
    "chroma": "Chroma Features",
    "apgd": "APGD Features",
}


def build_items(context: ReportContext, paper: Paper, audio_directory: str) -> list[Table | Plot]:
    add_printed = partial(pair_with_printed, context=context, paper=paper)
    by_class, by_fold = _build_submitted_score_tables(context)
    return [
        *add_printed(_build_hardware_table(context)),
        *add_printed(_build_gmm_table(context), compared_columns=[SCORE_HEADER]),
        *add_printed(
            _build_features_table(context), compared_columns=[SCORE_HEADER], warning=LEAK_WARNING
        ),
        *add_printed(
            _build_dnn_table(context), compared_columns=[SCORE_HEADER], warning=LEAK_WARNING
        ),
        *add_printed(_build_submitted_features_table(context)),
        *add_printed(_build_submitted_network_table(context)),
        *add_printed(
            by_class, compared_columns=["Nref", "Nsys", SCORE_HEADER], warning=LEAK_WARNING
        ),
        *add_printed(by_fold, compared_columns=[SCORE_HEADER], warning=LEAK_WARNING),
        *add_printed(_build_baseline_table(context), compared_columns=[SCORE_HEADER]),
        _build_mfcc_settings_table(context),
        _build_leak_table(context),
        *build_figures(context, audio_directory),
    ]


def _get_candidate(result: CandidateScore) -> Candidate:
    assert result.candidate
    return result.candidate


def _get_model(result: CandidateScore, model_type: type[ModelType]) -> ModelType:
    model = _get_candidate(result).model
    assert isinstance(model, model_type)
    return model


def _list_mfcc_rows(context: ReportContext, system: str) -> list[tuple[CandidateScore, Mfcc]]:
    """Return the candidates whose MFCC settings are known, which excludes precomputed ones."""
    rows = ((result, _get_candidate(result).feature) for result in list_candidates(context, system))
    return [(result, feature) for result, feature in rows if isinstance(feature, Mfcc)]


def _has_waveform(context: ReportContext) -> bool:
    systems = context.study.systems
    return reads_audio(*(candidate.feature for s in systems for candidate in s.candidates))


def _get_score(result: CandidateScore) -> float:
    return np.nan if result.mean_recall is None else result.mean_recall


def _compute_minutes(result: CandidateScore) -> float:
    footprint = result.footprint
    return ((footprint.train_seconds or np.nan) + (footprint.predict_seconds or 0)) / 60


def _describe_network(results: list[CandidateScore]) -> list[str]:
    """Return a note on the first candidate's network, if there is one."""
    return [
        f"The DNN has {len(model.hidden)} x {model.hidden[0]} units and takes {model.steps} steps"
        f" of {model.batch_size} frames."
        for model in (_get_model(result, Dnn) for result in results[:1])
    ]


def _build_parameter_table(name: str, title: str, values: dict[str, Any]) -> Table:
    return Table(
        name, title, pd.DataFrame({"Parameter": list(values), "Value": map(str, values.values())})
    )


def _build_hardware_table(context: ReportContext) -> Table:
    rows = [
        row
        for machine, device, precisions, training_count in context.scores.hardware
        for row in (
            ("CPU cores", f"{machine.cores}, {machine.processor}"),
            ("CPU Clock", f"{machine.clock_ghz:.2f} GHz" if machine.clock_ghz else "unknown"),
            ("RAM", f"{machine.memory_mb} MB"),
            ("Trainings", f"{training_count} on {device}, in {' and '.join(precisions)}"),
        )
    ]
    return Table(
        "table1",
        "Table 1. The machines that did the training",
        pd.DataFrame(rows, columns=["Component", "Value"]),
    )


def _build_gmm_table(context: ReportContext) -> Table:
    candidates = list_candidates(context, "GMM")
    frame = pd.DataFrame(
        [
            (_get_model(result, Gmm).components, _get_score(result), _compute_minutes(result))
            for result in candidates
        ],
        columns=["Mixtures", SCORE_HEADER, MINUTES_HEADER],
    )
    max_iterations = max((_get_model(result, Gmm).max_iter for result in candidates), default=0)
    note = (
        f"20 MFCCs without deltas, and up to {max_iterations} EM iterations. Times"
        " cover training and testing on all folds."
    )
    return Table("table2", "Table 2. GMMs", frame, [METRIC_NOTE, note], {MINUTES_HEADER: 2})


def _build_features_table(context: ReportContext) -> Table:
    candidates, rows = list_candidates(context, "DNN-features"), []
    for result in candidates:
        candidate = _get_candidate(result)
        title = FEATURE_TITLES.get(candidate.feature.kind, candidate.axes["features"])
        rows.append((title, _get_score(result)))
    if not _has_waveform(context):
        titles = (title for kind, title in FEATURE_TITLES.items() if kind != "mfcc")
        rows += [(f"{title} (needs the waveform)", np.nan) for title in titles]
    frame = pd.DataFrame(rows, columns=["Features", SCORE_HEADER])
    return Table(
        "table3",
        "Table 3. Five feature sets",
        frame,
        [METRIC_NOTE, *_describe_network(candidates)],
    )


def _build_dnn_table(context: ReportContext) -> Table:
    candidates = list_candidates(context, "DNN")
    rows = [
        (
            len(model.hidden),
            model.hidden[0],
            model.steps,
            str(model.decay).lower(),
            _get_score(result),
            _compute_minutes(result),
        )
        for result, model in zip(
            candidates, (_get_model(result, Dnn) for result in candidates), strict=True
        )
    ]
    frame = pd.DataFrame(
        rows,
        columns=[
            "Layers",
            "Nodes per layer",
            "Steps",
            "Decaying rate",
            SCORE_HEADER,
            MINUTES_HEADER,
        ],
    )
    return Table(
        "table4",
        "Table 4. DNNs on MFCCs",
        frame,
        [
            METRIC_NOTE,
            *(
                f"A step is {_get_model(result, Dnn).batch_size} frames."
                for result in candidates[:1]
            ),
        ],
        {MINUTES_HEADER: 2},
    )


def _build_submitted_features_table(context: ReportContext) -> Table:
    title = "Table 5. MFCC settings of the submitted system"
    if not (rows := _list_mfcc_rows(context, SUBMITTED_SYSTEM)):
        features = [
            _get_candidate(result).feature for result in list_candidates(context, SUBMITTED_SYSTEM)
        ]
        description = (
            {"Features": features[0].describe(context.dataset_info.rate)} if features else {}
        )
        return _build_parameter_table("table5", title, description)
    settings, rate = rows[0][1], context.dataset_info.rate
    values = {
        "Window": "Hamming asymmetric",
        "No. of mfcc coeff.": settings.coefficients,
        "No. of mel bands": settings.bands,
        "FFT length": settings.get_frame_sizes(rate).fft,
        "fmin": 0,
        "fmax": f"{rate / 2:g}",
        "htk": "false",
        "delta & acc. width": settings.delta_width,
    }
    return _build_parameter_table("table5", title, values)


def _build_submitted_network_table(context: ReportContext) -> Table:
    title = "Table 6. The submitted network"
    if not (rows := list_candidates(context, SUBMITTED_SYSTEM)):
        return _build_parameter_table("table6", title, {})
    model = _get_model(rows[0], Dnn)
    final_rate = model.learning_rate * 0.01 ** (model.steps / model.decay_steps)
    values = {
        "Layers": len(model.hidden),
        "Nodes per Layer": model.hidden[0],
        "Steps": model.steps,
        "Learning Rate": f"Exp. decay ({model.learning_rate:g}-{final_rate:.2g})",
        "Batch size": model.batch_size,
    }
    return _build_parameter_table("table6", title, values)


def _compute_submitted_recalls(context: ReportContext) -> np.ndarray:
    """Return (folds, classes) percentages, which are NaN if the system failed."""
    class_count = len(context.classes)
    if SUBMITTED_SYSTEM not in context.ranking:
        return np.full((len(context.splits.folds), class_count), np.nan)
    return compute_fold_recalls(
        context.labels, context.get_decisions(SUBMITTED_SYSTEM), context.row_folds, class_count
    )


def _build_submitted_score_tables(context: ReportContext) -> tuple[Table, Table]:
    classes, recalls = context.classes, pd.DataFrame(_compute_submitted_recalls(context))
    predicted = (
        context.get_decisions(SUBMITTED_SYSTEM)[0]
        if SUBMITTED_SYSTEM in context.ranking
        else context.labels[:0]
    )
    true_counts, predicted_counts = (
        np.bincount(labels, minlength=len(classes)) for labels in (context.labels, predicted)
    )
    overall = recalls.stack().mean()
    notes = [METRIC_NOTE, *_describe_network(list_candidates(context, SUBMITTED_SYSTEM))]
    by_class = {
        "Scene": [*classes, "overall"],
        "Nref": [*true_counts, true_counts.sum()],
        "Nsys": [*predicted_counts, predicted_counts.sum()],
        SCORE_HEADER: [*recalls.mean(), overall],
    }
    by_fold = {
        "Fold": [*context.splits.folds, "overall"],
        SCORE_HEADER: [*recalls.mean(axis=1), overall],
    }
    return (
        Table(
            "table7",
            "Table 7. The submitted system by class",
            pd.DataFrame(by_class),
            [*notes, "Nref and Nsys count true and predicted clips."],
        ),
        Table("table8", "Table 8. The submitted system by fold", pd.DataFrame(by_fold), notes),
    )


def _build_baseline_table(context: ReportContext) -> Table:
    frame = pd.DataFrame(
        [
            (
                _get_candidate(result).feature.feature_dim,
                _get_model(result, Gmm).components,
                _get_score(result),
            )
            for result in list_candidates(context, "challenge-baseline")
        ],
        columns=["MFCC values", "Mixtures", SCORE_HEADER],
    )
    return Table("baseline", "The challenge's own baseline", frame, [METRIC_NOTE])


def _build_mfcc_settings_table(context: ReportContext) -> Table:
    candidates, rows = list_candidates(context, "DNN-mfcc-settings"), []
    rate = context.dataset_info.rate
    for result, settings in _list_mfcc_rows(context, "DNN-mfcc-settings"):
        rows.append(
            (
                settings.coefficients,
                1000 * settings.get_window_length(rate) / rate,
                _get_score(result),
            )
        )
    note = "The paper says that these hardly matter; its code ignored them."
    if not _has_waveform(context):
        note += " These rows need the waveform."
    frame = pd.DataFrame(rows, columns=["Coefficients", "Window (ms)", SCORE_HEADER])
    return Table(
        "mfcc_settings",
        "Other MFCC settings",
        frame,
        [METRIC_NOTE, *_describe_network(candidates), note],
    )


def _build_leak_table(context: ReportContext) -> Table:
    replays, fold_headers = (
        context.scores.replays,
        [f"Fold {name}" for name in context.splits.folds],
    )
    recalls_by_procedure = {
        "Correct: each fold's own network": (
            pd.DataFrame(_compute_submitted_recalls(context)).mean(axis=1).tolist()
        ),
        "LEAK: the last fold's network scores every fold": replays.get("last_fold"),
        "LEAK: a network trained on all clips": replays.get("all_clips"),
    }
    frame = pd.DataFrame(
        [recalls or [np.nan] * len(fold_headers) for recalls in recalls_by_procedure.values()],
        columns=fold_headers,
    )
    frame = pd.concat(
        [
            pd.DataFrame({"Procedure": list(recalls_by_procedure), "Overall": frame.mean(axis=1)}),
            frame,
        ],
        axis=1,
    )
    note = (
        "The last two rows test on training clips on purpose, and are not scores. The paper's code"
        " did the first, and its 97.6 % most likely comes from the second."
    )
    return Table(
        "leak_replays", "How the paper's data leakage raises a score", frame, [note, METRIC_NOTE]
    )
