"""Choose the device, and the fastest way to multiply matrices on it."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from polyprobe.errors import InputError, first_line


def choose_device(name: str | None = None) -> torch.device:
    if name in (None, "auto"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use device {name!r}: {first_line(error)}. Try cpu.") from error


def mixed_precision(device: torch.device, precision: str, width: int) -> torch.autocast:
    """bf16 where the hardware has it; on a CPU, only for matrices large enough to gain."""
    if precision != "auto":
        wanted = precision == "bf16"
    elif device.type == "cuda":
        wanted = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        wanted = device.type == "cpu" and width >= 512 and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each training step pays to get them again.

    This affects the whole process, so only our own workers call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def fastest_linear(device: torch.device) -> AbstractContextManager[Any]:
    """For fp32 inference. On AMD with AVX-512, oneDNN can be twice as fast as torch's default.

    The two round differently, so the processor decides: a timing would let load change results.
    """
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return nullcontext()
    cpu = torch.cpu.get_capabilities()
    return _OneDNN() if cpu.get("avx512_f") and "AMD" in cpu["cpu_name"] else nullcontext()


def _onednn_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


class _OneDNN(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and args[0].dtype == torch.float32:
            func = _onednn_linear
        return func(*args, **(kwargs or {}))
