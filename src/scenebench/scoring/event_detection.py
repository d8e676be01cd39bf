"""A system's out-of-fold events, decoded as a saved model decodes them, and cross-fitted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scenebench.data.events import merge_windows
from scenebench.targets.decisions.combination import EnsembleRule, resolve_weights
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.operating_curve import Requirement
from scenebench.targets.decisions.track import Track, average_tracks, pool_track
from scenebench.targets.metrics.metric import PredictionArrays

TIME_DECIMALS = 6  # as in the tables of `predict`, so that ties with a tolerance agree


class EventDetector(NamedTuple):
    rows: TimedRows
    requirements: Mapping[int, Requirement]  # by class

    def decode_tracks(self, tracks: list[Track]) -> PredictionArrays:
        """`tracks` has one track for each seed."""
        decoded = [self.rows.cross_fit(track, self.requirements) for track in tracks]
        events = [
            events._replace(
                starts=events.starts.round(TIME_DECIMALS), ends=events.ends.round(TIME_DECIMALS)
            )
            for events, _, _ in decoded
        ]
        return PredictionArrays(
            np.stack([seed.decisions for seed in decoded]),
            np.stack([pool_track(track, self.rows.windows) for track in tracks]),
            events,
            tracks,
        )

    def merge_decisions(self, decisions: np.ndarray) -> PredictionArrays:
        """Merge (seeds, rows, classes) imported decisions, which have no parameters to fit."""
        outputs = decisions.astype(np.float32)
        events = [
            merge_windows(self.rows.windows, *pair) for pair in zip(outputs, decisions, strict=True)
        ]
        return PredictionArrays(decisions, None, events, list(map(Track, outputs)))

    def combine_members(
        self, members: Sequence[PredictionArrays], weights: Sequence[float], rule: EnsembleRule
    ) -> PredictionArrays:
        """Average the members' tracks, and decode the result."""
        by_member = [member.tracks for member in members if member.tracks]
        weights = resolve_weights(weights, rule)
        combined = self.decode_tracks(
            [
                # Imported predictions serve for every seed.
                average_tracks(
                    [tracks[seed % len(tracks)] for tracks in by_member], weights, self.rows.windows
                )
                for seed in range(max(map(len, by_member)))
            ]
        )
        has_probabilities = all(member.probabilities is not None for member in members)
        probabilities = combined.probabilities if has_probabilities else None
        return PredictionArrays(combined.decisions, probabilities, combined.events, combined.tracks)
