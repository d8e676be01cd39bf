"""Configuring and running the Lightning Trainer."""

import logging
import os
import time
import warnings
from pathlib import Path

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from scenebench.base import devices
from scenebench.base.files import CHECKPOINT_SECONDS, has_valid_checksum
from scenebench.models.contract import FitResult
from scenebench.models.networks.callbacks import ChecksumCheckpointIO, TimedCheckpoint
from scenebench.models.networks.inference import count_multiply_adds
from scenebench.models.networks.training_module import TrainingModule

CHECKPOINT_NAME = "checkpoint.pt"
LOG_FLUSH_SECONDS = 10
log = logging.getLogger(__name__)


@devices.disable_tf32()
def train_module(module: TrainingModule, requested_precision: str) -> FitResult:
    """Train `module`, resuming from the checkpoint in its task's workspace if that is intact."""
    # With this variable set, Lightning treats a SLURM job as one rank of a distributed training.
    os.environ.pop("SLURM_NTASKS", None)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    torch.backends.cudnn.deterministic = True
    task, precision = module.task, devices.resolve_precision(requested_precision)
    checkpoint_path = task.workspace / CHECKPOINT_NAME
    log.info("training on %s, in %s", devices.get_device_name(), precision)
    trainer = Trainer(
        accelerator=devices.get_device(),
        devices=1,
        precision=module.configure_precision(precision),
        max_epochs=module.epoch_count,
        callbacks=[TimedCheckpoint(checkpoint_path, CHECKPOINT_SECONDS, task.epoch_fraction < 1)],
        plugins=[LightningEnvironment(), ChecksumCheckpointIO()],
        logger=_create_logger(task.log_directory) if task.log_directory else False,
        default_root_dir=task.workspace,
        num_sanity_val_steps=0,
        inference_mode=False,  # tensors that validation caches are reused in training
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    resume_path = checkpoint_path if has_valid_checksum(checkpoint_path) else None
    torch.set_flush_denormal(True)  # vanishing gradients would become slow subnormal numbers
    try:
        trainer.fit(module, ckpt_path=resume_path, weights_only=True)
    finally:
        torch.set_flush_denormal(False)
    shape = task.shape
    return FitResult(
        module.export_weights(),
        multiply_adds=count_multiply_adds(module.network, shape.frame_count, shape.feature_dim),
        history=module.history,
        device=devices.get_device_name(),
        precision=precision,
        previous_seconds=module.previous_seconds,
    )


def _create_logger(directory: Path) -> TensorBoardLogger:
    """Log to `directory` itself, without versions, so that a resumed training extends its run."""
    return TensorBoardLogger(
        directory,
        name="",
        version="",
        default_hp_metric=False,
        flush_secs=LOG_FLUSH_SECONDS,
        # Event files are named by the second, so two short halving rungs could share one.
        filename_suffix=f".{time.time_ns()}",
    )
