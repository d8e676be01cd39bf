"""A trained candidate, and the prediction path that all models share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scenebench.data.frames import FrameBuffer
from scenebench.models.contract import Model, Scorer, Weights
from scenebench.models.examples import Normaliser, split_equal_length_batches
from scenebench.targets.contract import Target
from scenebench.targets.label_scaling import LabelScaling
from scenebench.targets.single import SINGLE


@dataclass
class TrainedModel:
    settings: Model
    normaliser: Normaliser
    class_mask: np.ndarray  # (classes,) mask of the data set's classes that occurred in training
    weights: Weights
    target: Target = SINGLE
    label_scaling: LabelScaling | None = None

    @property
    def dimensions(self) -> tuple[int, int]:
        """The feature dimension, and the number of classes that occurred in training."""
        return len(self.normaliser.mean), int(self.class_mask.sum())

    @cached_property
    def _scorer(self) -> Scorer:
        return self.settings.restore(self.weights, *self.dimensions)

    def predict_probabilities(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Map unnormalised (frames, feature_dim) arrays to float32 (clips, classes)."""
        outputs = np.zeros((len(clips), len(self.class_mask)), np.float32)
        if self.settings.is_frame_level:
            for row, clip in zip(outputs, clips, strict=True):
                if len(clip):
                    row[:] = np.max(
                        [block.max(axis=0) for block in self.predict_frames([clip])], axis=0
                    )
            return outputs
        lengths = [len(clip) for clip in clips]
        for batch in split_equal_length_batches(lengths, self.settings.get_batch_frames()):
            scores = self._scorer(self.normaliser(np.stack([clips[index] for index in batch])))
            if self.label_scaling:
                scores = self.label_scaling.unscale_outputs(scores)
            outputs[np.ix_(np.array(batch), self.class_mask)] = self.target.compute_outputs(scores)
        return outputs

    def predict_frames(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Map a frame-level model's unnormalised input stream to float32 (frames, classes) blocks.

        The outputs do not depend on how the input is divided into `blocks`.
        """
        size, context = self.settings.get_batch_frames(), self.settings.context_frames
        buffer, start = FrameBuffer(blocks), 0
        while (end := buffer.count_frames(start + size)) > start:
            frames = buffer.take_frames(np.arange(start - context, end + context))
            scores = self._scorer(self.normaliser(frames)[None])[0, context : context + end - start]
            outputs = np.zeros((end - start, len(self.class_mask)), np.float32)
            outputs[:, self.class_mask] = self.target.compute_outputs(scores)
            yield outputs
            start = end
