"""A fake GPU, whose tensors compute real values and enforce CUDA's device placement rules.

They report PyTorch's `meta` device, and wrap a CPU tensor that holds their values.
"""

from collections import Counter
from contextlib import contextmanager

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from scenebench.base import devices
from scenebench.models.networks import trainer as trainer_module

DEVICE = "meta"
aten = torch.ops.aten


class FakeGpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(False):
            self = cls._make_wrapper_subclass(
                cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
            )
        self.cpu_tensor = values
        return self

    def __repr__(self):
        return f"FakeGpuTensor({self.cpu_tensor})"

    def __format__(self, format_spec):
        return format(self.cpu_tensor.item(), format_spec) if format_spec else repr(self)

    def __reduce_ex__(self, protocol):
        return self.cpu_tensor.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        raise RuntimeError("a FakeGpuTensor was used outside use_fake_gpu")


class PlacementMode(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.transfers = Counter()  # elements "uploaded" and "downloaded", and scalar "syncs"

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [
            tensor for tensor in tree_leaves([arguments, options]) if torch.is_tensor(tensor)
        ]
        gpu_tensors = [tensor for tensor in tensors if isinstance(tensor, FakeGpuTensor)]
        cpu_tensors = [
            tensor for tensor in tensors if tensor.dim() and not isinstance(tensor, FakeGpuTensor)
        ]
        is_on_gpu = bool(gpu_tensors)
        if options.get("device"):
            is_on_gpu, options["device"] = options["device"].type == DEVICE, torch.device("cpu")
        if function is aten.copy_.default:
            is_on_gpu = isinstance(arguments[0], FakeGpuTensor)
        if function in (aten.copy_.default, aten._to_copy.default):
            source = tensors[-1]
            if is_on_gpu != isinstance(source, FakeGpuTensor):
                self.transfers["uploaded" if is_on_gpu else "downloaded", source.dtype] += (
                    source.numel()
                )
        elif (
            gpu_tensors
            and cpu_tensors
            and not (function is aten.index.Tensor and tensors[0] is gpu_tensors[0])
        ):
            raise RuntimeError(f"{function} was wrappers tensors on two devices")
        self.transfers["syncs"] += (
            bool(gpu_tensors) and function is aten._local_scalar_dense.default
        )
        if gpu_tensors and torch.Tag.inplace_view in function.tags:
            with torch._C._DisableTorchDispatch():
                function(*arguments, **options)  # updates the wrapper's shape
        arguments, options = tree_map_only(
            FakeGpuTensor, lambda tensor: tensor.cpu_tensor, (arguments, options)
        )
        result, wrappers = (
            function(*arguments, **options),
            {id(tensor.cpu_tensor): tensor for tensor in gpu_tensors},
        )

        def wrap_result(tensor):
            if not (is_on_gpu and torch.is_tensor(tensor)):
                return tensor
            return (
                wrappers[id(tensor)]
                if id(tensor) in wrappers and function._schema.is_mutable
                else FakeGpuTensor(tensor)
            )

        return tree_map(wrap_result, result)


class FakeAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


@contextmanager
def use_fake_gpu(monkeypatch, feature_budget_mb=100):
    """Make scenebench train on the fake GPU. Yields a counter of transfers."""
    autocast, create_cpu_tensor = torch.autocast, torch.tensor

    def create_tensor(data, device=None, **options):
        """`torch.tensor(device=...)` would bypass the dispatch mode."""
        return create_cpu_tensor(data, **options).to(device)

    def create_trainer(accelerator, **options):
        strategy = SingleDeviceStrategy(accelerator, accelerator=FakeAccelerator())
        return Trainer(strategy=strategy, **options)

    with monkeypatch.context() as patch, PlacementMode() as mode:
        patch.setattr(torch, "tensor", create_tensor)
        patch.setattr(devices, "get_device", lambda: DEVICE)
        patch.setattr(devices, "get_feature_budget_mb", lambda: feature_budget_mb)
        patch.setattr(trainer_module, "Trainer", create_trainer)
        patch.setattr(
            torch, "autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs)
        )
        for optimiser in ("adam", "sgd"):
            module = __import__(f"torch.optim.{optimiser}", fromlist=["_"])
            patch.setattr(module, "_device_dtype_check_for_fused", lambda *_, **__: None)
        yield mode.transfers
