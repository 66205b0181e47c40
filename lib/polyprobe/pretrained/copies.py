"""Our copy of a network that the user has loaded, without what training or placing left on it."""

import copy
from functools import partial
from types import MethodType
from typing import Any

from polyprobe.errors import Unavailable

# Their wrappers choose a precision or a device, or compile. We make those choices ourselves.
WRAPPING_PACKAGES = ("accelerate", "torch", "polyprobe")
LEFT_BY_ACCELERATE = ("_original_forward", "_old_forward", "_hf_hook", "hf_device_map")
MOVING_METHODS = ("to", "cuda", "xpu", "mps", "npu")  # `device_map` ties these to the original


def sharing_weights(network: Any, dtype: Any, device: Any, name: str) -> Any:
    """A copy whose mode, place and settings can be changed, while the original's stay."""
    from torch.nn import Parameter

    if any(weight.is_meta for weight in network.parameters()):
        raise Unavailable(
            f"{name} has weights that are offloaded, or were never loaded. Load it without "
            "device_map, or give its name or folder."
        )
    patches = [_users_forward(module, name) for module in network.modules()]
    # deepcopy takes what it finds here in place of the object with that id.
    stand_ins: dict[int, Any] = {}
    for weight in network.parameters():
        stand_ins[id(weight)] = Parameter(weight.detach().to(device, dtype), requires_grad=False)
    for module in network.modules():
        for left in _left_on(module).values():
            stand_ins[id(left)] = left

    ours = copy.deepcopy(network, stand_ins)
    for module, patch in zip(ours.modules(), patches, strict=True):
        for attribute in _left_on(module):
            delattr(module, attribute)
        if patch:
            module.forward = MethodType(patch, module)
    return ours


def _left_on(module: Any) -> dict[str, Any]:
    """A copy of one of these would still call the original."""
    names = ("forward", *LEFT_BY_ACCELERATE, *MOVING_METHODS)
    return {name: value for name, value in vars(module).items() if name in names}


def _users_forward(module: Any, name: str) -> Any:
    """The function with which the user has replaced the module's `forward`, if there is one."""
    forward = vars(module).get("forward")
    is_method = False
    while forward is not None:
        if isinstance(forward, MethodType):
            is_method = forward.__self__ is module
            forward = forward.__func__
            if not is_method:
                break
        if forward is type(module).forward:
            return None
        if _package(forward) not in WRAPPING_PACKAGES:
            break
        forward = getattr(forward, "__wrapped__", None)
    if forward is None or (is_method and not getattr(forward, "__closure__", True)):
        return forward
    raise Unavailable(
        f"{name} has had the `forward` of its {type(module).__name__} replaced by a function that "
        "cannot be copied. Remove it (`del module.forward`), or use `register_forward_hook`."
    )


def _package(function: Any) -> str:
    """Where it was written. A wrapper's `__module__` is that of what it wraps."""
    if isinstance(function, partial):
        function = function.func
    namespace = getattr(function, "__globals__", {})
    module = namespace.get("__name__", type(function).__module__)
    return module.partition(".")[0]


def name_the_logits(_module: Any, _inputs: Any, output: Any) -> Any:
    """A forward hook. A model with all its pretraining heads has another name for its logits."""
    from transformers.modeling_outputs import MaskedLMOutput

    if not hasattr(output, "prediction_logits"):
        return output
    return MaskedLMOutput(
        logits=output.prediction_logits,
        hidden_states=output.hidden_states,
        attentions=output.attentions,
    )
