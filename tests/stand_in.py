"""A make-believe GPU. It computes on the CPU, and refuses what a real one would refuse."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
WAITS = ("item", "tolist", "__bool__", "__float__", "__int__")
MAY_CROSS = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to")


class DeviceFault(BaseException):
    """No Exception, so that the package cannot take it for a model's own failure."""


def is_there(tensor):
    return hasattr(tensor.untyped_storage(), "is_there")


def mark(result):
    for tensor in tensors(result):
        tensor.untyped_storage().is_there = True
    return result


def tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


class StandIn(TorchFunctionMode):
    def __init__(self, kind, index):
        super().__init__()
        self.device = torch.device(kind, index)
        self.waits = 0
        self.operations = 0

    def get_rng_state(self, device=0):
        self.require_this_one(device)
        return torch.get_rng_state()

    def set_rng_state(self, state, device=0):
        self.require_this_one(device)
        torch.set_rng_state(state)

    def require_this_one(self, device):
        if getattr(device, "index", device) != self.device.index:
            raise DeviceFault("the random state of another GPU")

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__":
            return self.attribute(func, args[0])
        if name in ("to", "cpu"):
            return self.move(name, *args, **kwargs)
        if name in MAY_CROSS:
            return func(*args, **kwargs)
        given = tensors([args, kwargs])
        there = any(map(is_there, given))
        if kwargs.get("device") is not None:
            there, given = torch.device(kwargs["device"]).type == self.device.type, []
            kwargs["device"] = CPU if there else kwargs["device"]
        if name in ("__getitem__", "__setitem__") and is_there(args[0]):
            given = tensors([args[0], args[2:]])  # an index may stay on the host
        if there and any(t.ndim and not is_there(t) for t in given):
            raise DeviceFault(f"{name} mixes devices")
        if there and name in ("numpy", "__array__"):
            raise DeviceFault("numpy() of a tensor on the device")
        self.waits += there and name in WAITS
        self.operations += there
        result = func(*args, **kwargs)
        return self.checked(result) if there else result

    def checked(self, result):
        if self.device.type == "mps" and any(t.dtype == torch.float64 for t in tensors(result)):
            raise DeviceFault("MPS has no float64")
        return mark(result)

    def attribute(self, func, tensor):
        value = func(tensor)
        if not is_there(tensor):
            return value
        return self.device if isinstance(value, torch.device) else mark(value)

    def move(self, name, tensor, *args, copy=False, **kwargs):
        if name == "cpu":
            device, dtype = CPU, None
        elif args and isinstance(args[0], torch.Tensor):
            device, dtype = self.device if is_there(args[0]) else CPU, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if tensor.is_meta or device == torch.device("meta"):  # as transformers loads a model
            return tensor.to(*args, **kwargs)
        there = is_there(tensor) if device is None else device != CPU
        self.waits += is_there(tensor) and not there
        moved = tensor.to(dtype or tensor.dtype, copy=copy or there != is_there(tensor))
        return self.checked(moved) if there else moved


@contextmanager
def standing_in(kind, index=0):
    mode = StandIn(kind, index)
    module = getattr(torch, kind)
    with ExitStack() as stack:
        for owner, name, value in [
            (torch.accelerator, "current_accelerator", lambda **_: mode.device),
            (torch.cuda, "get_device_name", lambda _: "stand-in"),
            (torch.cuda, "is_bf16_supported", lambda **_: False),
            (module, "get_rng_state", mode.get_rng_state),
            (module, "set_rng_state", mode.set_rng_state),
            (torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda _: None),
        ]:
            stack.enter_context(patch.object(owner, name, value))
        yield stack.enter_context(mode)
