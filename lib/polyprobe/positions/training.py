"""The training loop that pretraining and fine-tuning share, with checkpoints to resume from."""

import logging
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from polyprobe.devices import device_name, uses_bf16
from polyprobe.errors import InputError, is_out_of_memory
from polyprobe.io.files import atomic
from polyprobe.positions.encoder import Layer
from polyprobe.positions.settings import Finetuning, Pretraining

CHECKPOINT_FORMAT = 1
log = logging.getLogger("polyprobe")
MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    every_seconds: float

    def save(self, state: dict[str, Any]) -> None:
        with atomic(self.path) as scratch, scratch.open("wb") as file:
            try:
                torch.save({"format": CHECKPOINT_FORMAT, **state}, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch does not check its own checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
        except (zipfile.BadZipFile, OSError):
            log.warning("%s is damaged, so this training starts again.", self.path)
            return None
        state = torch.load(self.path, map_location="cpu", weights_only=True)
        if state["format"] > CHECKPOINT_FORMAT:
            raise InputError(f"{self.path} comes from a later polyprobe. Upgrade to resume it.")
        return state


def _is_finite(weights: Iterable[Tensor]) -> bool:
    return bool(torch.stack([weight.detach().sum() for weight in weights]).isfinite().all())


def attention_kernel(loss: Tensor) -> str:
    """The one that computed this loss, read off its graph: torch does not say which it chose."""
    seen: set[Any] = set()
    waiting: list[Any] = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if "ScaledDotProduct" in node.name():
                return node.name().partition("Backward")[0]
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return "plain matrix products"


def _layer_matrices(model: nn.Module) -> list[Tensor]:
    layers = (module for module in model.modules() if isinstance(module, Layer))
    return [part.weight for one in layers for part in (one.qkv, one.mix, one.up, one.down)]


class Trainer:
    """AdamW, alone or with Muon for the layers' matrices. The rates warm up, and then decay."""

    def __init__(self, model: nn.Module, settings: Pretraining | Finetuning) -> None:
        self.model = model
        self.settings = settings
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.device = self.weights[0].device
        # By their names in a checkpoint, each with its highest learning rate.
        self.optimizers: dict[str, tuple[torch.optim.Optimizer, float]] = {}
        matrices = []
        if isinstance(settings, Pretraining) and settings.optimizer == "muon":
            matrices = _layer_matrices(model)
            half = uses_bf16(self.device, settings.precision, min(matrices[0].shape))
            muon = Muon(matrices, settings.weight_decay, torch.bfloat16 if half else torch.float32)
            self.optimizers["muon"] = (muon, settings.muon_learning_rate)
        for_muon = set(matrices)
        groups: list[dict[str, Any]] = [
            {"params": [w for w in self.weights if w.ndim > 1 and w not in for_muon]},
            {"params": [w for w in self.weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        self.optimizers["optimizer"] = (self.optimizer, settings.learning_rate)
        self.steps = getattr(settings, "steps", 0)  # a fine-tuning tells `fit`
        self.step = 0  # the schedule and the place in the data both follow from it
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.seconds = {"evaluating": 0.0, "saving": 0.0}
        self._kernel = ""

    def try_worst_case(self, loss: Callable[[], Tensor], piece_tokens: int | None) -> None:
        """Run short of memory now, and not hours in. This changes nothing in the training."""
        if self.device.type == "cpu" and not piece_tokens:
            return
        random = self._random_state()
        self.model.train()
        try:
            # Stand-ins for what an update finds there: gradients, and the optimizer's two averages.
            held = [torch.zeros_like(weight) for weight in self.weights * 3]
            loss().backward()
            del held
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"The longest batch does not fit into {device_name(self.device)}. Set `execution: "
                f"{{piece_tokens: {(piece_tokens or 2**14) // 2}}}`, which gives the same gradient."
            ) from error
        self.model.zero_grad()
        self._set_random_state(random)
        log.info("The longest batch fits.")

    def update(self, losses: Iterable[Tensor]) -> None:
        self.step += 1
        for loss in losses:
            if not self._kernel:
                self._kernel = attention_kernel(loss)
                used = {"device": device_name(self.device), "kernel": self._kernel}
                log.info("On %(device)s, with attention by %(kernel)s.", used)
            loss.backward()
        nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=self.device.type != "mps")
        for optimizer, rate in self.optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = rate * self._share_of_rate()
            optimizer.step()
        for weight in self.weights:
            weight.grad = None

    def _share_of_rate(self) -> float:
        warmup = self.settings.warmup_steps
        progress = self.step / warmup
        if self.settings.schedule == "inverse_sqrt":
            return min(progress, progress**-0.5)
        if self.step <= warmup:
            return progress
        return (self.steps + 1 - self.step) / (self.steps + 1 - warmup)  # 0 just after the last

    def fit(
        self,
        steps: int,
        losses: Callable[[int], Iterable[Tensor]],
        evaluate: Callable[[], float],
        evaluate_every: int,
        checkpoint: Checkpoint | None = None,
        keep_best: bool = False,
    ) -> None:
        """Train. With `keep_best`, end on the weights for which `evaluate` was highest."""
        self.steps = steps
        if checkpoint and (state := checkpoint.load()):
            if _is_finite(state["model"].values()):
                self._restore(state)
                log.info("Resumed at step %(resumed)d.", {"resumed": self.step})
            else:
                log.warning("%s had diverged, so this training starts again.", checkpoint.path)
            del state
        first = self.step
        saved = time.monotonic()
        started = saved
        self.model.train()
        while self.step < steps:
            self.update(losses(self.step))
            if self.step % evaluate_every == 0 or self.step == steps:
                with self._pause("evaluating"):
                    self._evaluate(evaluate, keep_best)
            if checkpoint and time.monotonic() - saved >= checkpoint.every_seconds:
                with self._pause("saving"):
                    checkpoint.save(self._state())
                saved = time.monotonic()
                log.info("Saved a checkpoint; all have taken %(saving).1f s.", self.seconds)
        training = time.monotonic() - started - sum(self.seconds.values())
        pace = {"steps": self.step - first, "training": training, **self.seconds}
        log.info("Took %(steps)d steps in %(training).1f s.", pace)
        if keep_best:
            self.model.load_state_dict(self.best)
        self.model.eval()

    @contextmanager
    def _pause(self, purpose: str) -> Iterator[None]:
        """Weights that have diverged are neither evaluated nor saved over the last good ones."""
        if not _is_finite(self.weights):  # this also waits for a GPU, so the clock is right
            raise InputError(f"Training diverged by step {self.step}. Lower the learning_rate.")
        start = time.monotonic()
        yield
        self.seconds[purpose] += time.monotonic() - start

    def _evaluate(self, evaluate: Callable[[], float], keep_best: bool) -> None:
        self.model.eval()
        with torch.no_grad():
            value = evaluate()
        self.model.train()
        if keep_best and all(value > earlier["value"] for earlier in self.history):
            self.best = {
                name: w.to("cpu", copy=True) for name, w in self.model.state_dict().items()
            }
        self.history.append({"step": self.step, "value": value})
        log.info("Step %d: %.4f", self.step, value)

    def _state(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            **{name: optimizer.state_dict() for name, (optimizer, _) in self.optimizers.items()},
            "step": self.step,
            "history": self.history,
            "best": self.best,
            "random": {self.device.type: self._random_state()},
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        for name, (optimizer, _) in self.optimizers.items():
            optimizer.load_state_dict(state[name])
        self.step = state["step"]
        self.history = state["history"]
        self.best = state["best"]
        if self.device.type in state["random"]:  # unless it resumes on another kind of device
            self._set_random_state(state["random"][self.device.type])

    def _random_state(self) -> Tensor:
        """What drives dropout. Each GPU has its own, and the current GPU need not be ours."""
        if self.device.type == "cpu":
            return torch.get_rng_state()
        return torch.get_device_module(self.device).get_rng_state(self.device)

    def _set_random_state(self, state: Tensor) -> None:
        if self.device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(self.device).set_rng_state(state, self.device)


def orthogonalize(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    tall = len(matrix) > matrix.shape[1]
    (a, b, c) = NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x.T @ x if tall else x @ x.T  # the smaller of the two
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.addmm(x, x, factor, beta=a) if tall else torch.addmm(x, factor, x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Jordan et al. (2024): momentum, with each matrix's update made nearly orthogonal.

    torch.optim.Muon always multiplies in bf16, which is many times slower on a CPU that lacks it.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if "momentum" not in (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            rate = group["lr"] * max(1, len(weight) / weight.shape[1]) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(orthogonalize(ahead.to(self.dtype)), alpha=rate)
