"""Choose the device, and the fastest way to multiply matrices on it."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from polyprobe.errors import InputError, first_line

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
GIVEN_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")  # set only in a job that has some


def choose_device(name: str | None = None) -> torch.device:
    if name in (None, "auto"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use device {name!r}: {first_line(error)}. Try cpu.") from error


def require_given_gpu(name: str, asked_for: bool = False) -> None:
    """In a job that holds a GPU, `auto` must not fall back to the CPU."""
    if name == "cpu" or not (asked_for or any(map(os.environ.get, GIVEN_GPUS))):
        return
    if (accelerator := torch.accelerator.current_accelerator()) is None:
        cause = f"torch {torch.__version__} is a build for CPUs"
    else:
        try:  # a sum, because a GPU can be seen and yet be too old or too new for this build
            torch.ones(2, device=accelerator).sum().item()
            return
        except (RuntimeError, AssertionError) as error:
            cause = first_line(error)
    raise InputError(
        f"This job on {platform.node()} was given a GPU that torch cannot use: {cause}. Install a "
        "torch that suits the node's GPU and driver (docs/clusters.md), or set "
        "`execution: {device: cpu}`."
    )


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else device.type


def mixed_precision(
    device: torch.device, precision: str, width: int
) -> AbstractContextManager[Any]:
    wanted = uses_bf16(device, precision, width)
    if wanted and precision == "native" and device.type == "cpu":
        return _InBf16()
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)


@contextmanager
def without_callers_precision() -> Iterator[None]:
    """Undo a caller's autocast and TF32 meanwhile: only `precision` decides how we compute."""
    with ExitStack() as stack:
        for kind in ("cpu", "cuda", "mps", "xpu"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        # torch has a newer and an older switch for TF32, and refuses to go on if they disagree.
        backends: Any = torch.backends
        for backend in (backends.cuda.matmul, backends.mkldnn.matmul):
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        yield


def uses_bf16(device: torch.device, precision: str, width: int) -> bool:
    """`native` is bf16 where the hardware has it. `auto` also asks for large matrices on a CPU."""
    if precision in ("fp32", "bf16"):
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    worth_it = precision == "native" or width >= 512
    return device.type == "cpu" and worth_it and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each training step pays to get them again.

    This affects the whole process, so only our own workers call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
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


def fuse_activations(network: Any) -> None:
    """GPT-2 and ALBERT spell their GELU out in eight steps. torch has the same formula in one."""
    from transformers.activations import NewGELUActivation

    for module in network.modules():
        if type(module) is NewGELUActivation and "forward" not in vars(module):
            module.forward = MethodType(_fused_gelu, module)  # which a copy of the model can take


def _fused_gelu(module: Any, x: Any) -> Any:
    import torch

    return torch.nn.functional.gelu(x, approximate="tanh")


def compute_in_fp32(network: Any) -> None:
    """For a frozen model in bf16. Its large matrices stay so, and all else becomes fp32.

    In bf16 throughout, large logits such as GPT-2's would keep too few digits.
    """
    from transformers.pytorch_utils import Conv1D

    kept = set()
    head = network.get_output_embeddings()
    for module in network.modules():
        if type(module) in (torch.nn.Linear, Conv1D):
            kept.add(module.weight)
            module.forward = partial(_product, module, isinstance(module, Conv1D), module is head)
    if network.config.model_type != "polyprobe-encoder":  # whose head reads the table itself
        table = network.get_input_embeddings()
        kept.add(table.weight)
        table.register_forward_hook(lambda _, __, vectors: vectors.float())
    for weight in set(network.parameters()) - kept:
        weight.data = weight.data.float()


def _product(layer: Any, transposed: bool, exact: bool, x: Tensor) -> Tensor:
    weight = layer.weight.T if transposed else layer.weight
    if uses_bf16(x.device, "native", 0) and not exact:
        y = _in_fp32(_in_bf16(x) @ weight.T, x)
    else:  # where bf16 is emulated, widening a few rows at a time is far faster
        y = torch.cat([linear(x.float(), rows.float()) for rows in weight.split(4096)], -1)
    return y if layer.bias is None else y.add_(layer.bias)


def _onednn_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


class _Bf16Linear(torch.autograd.Function):
    """A linear layer that multiplies in bf16, and takes and gives fp32.

    On a CPU, autocast makes a small model slower: attention in bf16 is slow, and oneDNN compiles
    a kernel for each new shape. So rows of zeros bring the input to one of a few sizes.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = _in_bf16(x)
        weight = weight.bfloat16()
        ctx.save_for_backward(rows, weight)
        y = _in_fp32(rows @ weight.T, x)
        return y if bias is None else y.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, weight = ctx.saved_tensors
        grads = _in_bf16(grad)
        for_bias = grad.flatten(0, -2).sum(0) if ctx.needs_input_grad[2] else None
        return _in_fp32(grads @ weight, grad), (grads.T @ rows).float(), for_bias


def _in_bf16(x: Tensor) -> Tensor:
    count = x.shape[:-1].numel()
    step = max(32, 2 ** count.bit_length() // 16)  # eight sizes to each doubling
    rows = x.new_empty(count + -count % step, x.shape[-1], dtype=torch.bfloat16)
    rows[:count].view(x.shape).copy_(x)
    rows[count:].zero_()
    return rows


def _in_fp32(rows: Tensor, like: Tensor) -> Tensor:
    return rows[: like.shape[:-1].numel()].unflatten(0, like.shape[:-1]).float()


class _Linear(TorchFunctionMode):
    """Sends the linear layers that get fp32 through another function."""

    replacement: Callable[..., Tensor]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and args[0].dtype == torch.float32:
            func = self.replacement
        return func(*args, **(kwargs or {}))


class _OneDNN(_Linear):
    replacement = staticmethod(_onednn_linear)


class _InBf16(_Linear):
    replacement = staticmethod(_Bf16Linear.apply)


def peak_memory() -> dict[str, int]:
    """The most bytes that this process has held, and that it has held on any one GPU."""
    try:
        from resource import RUSAGE_SELF, getrusage

        unit = 1 if platform.system() == "Darwin" else 1024
        peak = getrusage(RUSAGE_SELF).ru_maxrss * unit
    except ImportError:  # Windows
        peak = 0
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    on_gpu = max(map(torch.cuda.max_memory_reserved, range(gpus)), default=0)
    return {"memory": peak, "gpu_memory": on_gpu}
