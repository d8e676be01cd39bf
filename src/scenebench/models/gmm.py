"""One Gaussian mixture per class. A clip gets the class under which its frames are most likely."""

import time

import numpy as np
from pydantic import Field

from scenebench.base import arrays
from scenebench.base.component import Cost
from scenebench.base.files import has_valid_checksum, write_atomically
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count
from scenebench.models.contract import FitResult, Model, ProblemSize, Scorer, TrainingTask, Weights
from scenebench.models.kernels import mixture

WEIGHT_KEYS = ("weights", "means", "variances")


class Gmm(Model):
    kind = "gmm"
    libraries = ("scikit-learn",)
    components: int = Field(default=16, ge=1, le=16384)
    max_iter: Count = 40
    max_frames: Count = 500_000

    def fit(self, task: TrainingTask) -> FitResult:
        mixtures, previous_seconds = [], 0.0
        for label in range(task.class_count):
            checkpoint_path, start_time = task.workspace / f"class{label}.npz", time.perf_counter()
            if has_valid_checksum(checkpoint_path):
                previous_seconds += arrays.load_npz(checkpoint_path)["seconds"]
            else:
                parameters = self._fit_class(task, label)
                with write_atomically(checkpoint_path, True) as temp_path:
                    arrays.save_npz(
                        temp_path, **parameters, seconds=time.perf_counter() - start_time
                    )
            mixtures.append(arrays.load_npz(checkpoint_path, *WEIGHT_KEYS))
            task.on_progress(len(mixtures) / task.class_count)
        weights = {key: np.stack([fitted[key] for fitted in mixtures]) for key in WEIGHT_KEYS}
        multiply_adds = 2 * weights["means"].size * task.shape.frame_count
        return FitResult(weights, multiply_adds=multiply_adds, previous_seconds=previous_seconds)

    def _fit_class(self, task: TrainingTask, label: int) -> Weights:
        examples, seed = task.examples.select(task.examples.labels == label), task.options.seed
        frame_indices = mixture.sample_indices(examples.total_frames, self.max_frames, seed)
        model = mixture.DiagonalMixture(self.components, self.max_iter, random_state=seed)
        model.fit(examples.take_frames(frame_indices))
        return {"weights": model.weights_, "means": model.means_, "variances": model.covariances_}

    def restore(self, weights: Weights, feature_dim: int, class_count: int) -> Scorer:
        matrices = mixture.compute_coefficients(*(weights[key] for key in WEIGHT_KEYS))

        def score_clips(clips: np.ndarray) -> np.ndarray:
            design = mixture.build_design_matrix(clips.reshape(-1, feature_dim))
            block_starts = range(mixture.BLOCK_FRAMES, len(design), mixture.BLOCK_FRAMES)
            blocks = np.split(design, block_starts)
            log_likelihoods = np.block(
                [[mixture.run_e_step(matrix, block)[1] for block in blocks] for matrix in matrices]
            )
            # The mean over frames ranks classes as the sum does, without saturating the softmax.
            return log_likelihoods.reshape(class_count, len(clips), -1).mean(axis=2, dtype=float).T

        return score_clips

    @unkeyed
    def describe(self) -> str:
        return (
            f"a mixture of {self.components} diagonal Gaussians for each class, fitted by up to"
            f" {self.max_iter} iterations of expectation maximisation"
        )

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        frame_count = min(shape.clip_count * shape.frame_count, self.max_frames * shape.class_count)
        frame_seconds = 2e-8 + self.components * (2e-9 + 9e-11 * shape.feature_dim)
        largest_class_frames = min(2 * frame_count / shape.class_count, self.max_frames)
        return Cost(
            frame_count * (self.max_iter + 15) * frame_seconds,
            16e-6 * largest_class_frames * shape.feature_dim,
        )
