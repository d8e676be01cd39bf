"""The base class of neural network models. Importing this module does not import torch."""

from typing import TYPE_CHECKING, ClassVar, Self

from scenebench.base import devices
from scenebench.base.settings import Count, Positive
from scenebench.models.contract import FitResult, Model, Scorer, TrainingTask, Weights
from scenebench.targets import TARGETS

if TYPE_CHECKING:
    from torch import nn

    from scenebench.models.networks.training_module import TrainingModule

GPU_BATCH_FRAMES = 32768  # inference on this many frames takes about the memory of a training step


class Network(Model):
    is_network = True
    supported_targets: ClassVar[tuple[str, ...]] = ("single", "multiple", "regression")
    libraries: ClassVar[tuple[str, ...]] = ("torch", "lightning")
    preload_modules: ClassVar[tuple[str, ...]] = (
        "lightning.pytorch",
        "tensorboardX",
        "torch._dynamo",  # the optimisers import it on first use
        "scenebench.models.networks.clip_module",
        "scenebench.models.networks.trainer",
    )
    batch_size: Count
    learning_rate: Positive

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        """Return a module that maps (clips, frames, feature_dim) to (clips, classes) scores."""
        raise NotImplementedError

    def create_training_module(self, task: TrainingTask) -> "TrainingModule":
        """Return the Lightning module that trains a newly initialised network."""
        raise NotImplementedError

    def load_network(self, weights: Weights, feature_dim: int, class_count: int) -> "nn.Module":
        """Return the network with `weights` loaded, in evaluation mode."""
        from scenebench.models.networks.inference import load_weights

        return load_weights(self.build(feature_dim, class_count), weights)

    def adapt_to_target(self, target: str) -> Self:
        """Take the target's settings, except that early stopping stays off if it is."""
        super().adapt_to_target(target)
        update = {
            name: value
            for name, value in TARGETS[target].network_settings.items()
            if getattr(self, name, "none") != "none"
        }
        return self.model_copy(update=update)

    def fit(self, task: TrainingTask) -> FitResult:
        import torch

        from scenebench.models.networks.trainer import train_module

        torch.manual_seed(task.options.seed)
        module = self.create_training_module(task)
        return train_module(module, self.select_precision(task.options.precision))

    def get_batch_frames(self) -> int:
        return super().get_batch_frames() if devices.get_device() == "cpu" else GPU_BATCH_FRAMES

    def restore(self, weights: Weights, feature_dim: int, class_count: int) -> Scorer:
        from scenebench.models.networks.inference import create_scorer

        return create_scorer(self.load_network(weights, feature_dim, class_count))
