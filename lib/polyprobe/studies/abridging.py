"""Short versions of units, at the real size and batch shape, and what the real ones will cost."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from polyprobe.engine.units import Input, Unit, with_needs
from polyprobe.studies.control_units import Ceiling, CountPairs, WordProbe
from polyprobe.studies.position_units import (
    Finetune,
    Model,
    Pretrain,
    Probe,
    ScorePairs,
    Text,
    Tokenize,
    Typology,
)
from polyprobe.studies.rehearsing import RehearsingStore
from polyprobe.studies.task_data import read_splits, read_task
from polyprobe.studies.tradeoff_units import ParseTags

LINES, EXAMPLES = 100_000, 100


class Cost(NamedTuple):
    seconds: float
    bytes: float


def shape(unit: Unit) -> tuple[Any, ...]:
    """Units of one shape cost alike, but for how much data they read."""
    chain = with_needs([unit])
    models = [need for need in chain if isinstance(need, Model)]
    return (
        unit.kind,
        getattr(unit, "task", None),
        isinstance(getattr(unit, "model", None), Input),
        *[(m.size, m.encoding * isinstance(unit, Pretrain | Finetune)) for m in models],
        *[(need.max_lines, need.validation_lines) for need in chain if isinstance(need, Text)],
    )


def abridged(unit: Any, steps: int, text: Callable[[Text], Text]) -> Any:
    """The unit and all that it needs, with less data and fewer steps."""
    needs = {name: value for name, value in unit.arguments.items() if isinstance(value, Unit)}
    unit = replace(unit, **{name: abridged(need, steps, text) for name, need in needs.items()})
    match unit:
        case Text():
            return replace(text(unit), max_lines=min(unit.max_lines, LINES))
        case Pretrain(settings=how):
            return replace(unit, settings=replace(how, steps=steps, evaluate_every=steps))
        case Finetune(settings=how):
            how = _limited(how, steps * how.batch_size)
            return replace(unit, settings=replace(how, epochs=1))
        case Ceiling():
            return replace(unit, limits=_limited(unit.limits, EXAMPLES))
        case ScorePairs(settings=how):
            most = min(how.max_pairs or EXAMPLES, EXAMPLES)
            return replace(unit, settings=how.model_copy(update={"max_pairs": most}))
        case Probe() | WordProbe():
            return replace(unit, sentences=min(unit.sentences, EXAMPLES))
        case ParseTags():
            return replace(unit, epochs=1)
    return unit


def cost(real: Any, short: Any, store: RehearsingStore, lines: Callable[[Text], int]) -> Cost:
    """Of a real unit, from what was measured on a short one of its shape."""
    found = store.measured(short)
    seconds, size = found["seconds"], found["bytes"]
    match real:
        case Pretrain(settings=how):
            held_out = store.result(short.tokens.text)["validation_lines"]
            longer = lines(real.tokens.text) / lines(short.tokens.text)
            larger = min(real.tokens.text.validation_lines / held_out, longer)
            evaluations = math.ceil(how.steps / how.evaluate_every) * larger
            steps = how.steps * found["tokens_a_step"] / found["tokens"]
            rest = seconds - found["training"] - found["evaluating"]
            return Cost(rest + steps * found["training"] + evaluations * found["evaluating"], size)
        case Finetune(settings=how):
            many, few = _examples(real, how), _examples(short, short.settings)
            steps = math.ceil(many["train"] / how.batch_size) / found["steps"]
            example = found["evaluating"] / few["dev"]
            epoch = steps * found["training"] + many["dev"] * example
            rest = max(seconds - found["training"] - (few["dev"] + few["test"]) * example, 0)
            tested = many["test"] * example
            return Cost(rest + how.epochs * epoch + tested, size * many["test"] / few["test"])

    def amount(unit: Any) -> float:
        match unit:
            case Text():
                return lines(unit)
            case Tokenize():
                return lines(unit.text)
            case CountPairs():
                return lines(unit.tokens.text)
            case Typology():
                return min(lines(unit.text), unit.lines)
            case Ceiling():
                return sum(_examples(unit, unit.limits).values())
            case ScorePairs(file=Input() as file):
                return min(
                    len(read_task("minimal_pairs", file)), unit.settings.max_pairs or math.inf
                )
            case ScorePairs():  # generated pairs are not counted until they are made
                return unit.settings.max_pairs or EXAMPLES
            case Probe() | WordProbe():
                splits = {name: len(s) for name, s in read_splits("ud", unit.files).items()}
                parts = (splits["train"] + splits["dev"], splits["test"])
                return sum(min(part, unit.sentences) for part in parts)
        return getattr(unit, "epochs", 1)

    times = amount(real) / amount(short)
    return Cost(seconds * times, size * (times if isinstance(real, Text | Tokenize) else 1))


def expected_lines(real: Text, short: Text, store: RehearsingStore) -> int:
    """Without reading it all. Where a text's size is not known, it is taken to reach its limit."""
    found, written = store.result(short), store.measured(short)["bytes"]
    taken = found["lines"] + found["validation_lines"]
    paths = [Path(file.reference) for file in real.files]
    if all(path.suffix == ".txt" and path.is_file() for path in paths):
        return min(real.max_lines, round(taken * sum(p.stat().st_size for p in paths) / written))
    # Repeats of a validation line are counted nowhere, so a text may seem a little shorter.
    return taken if taken < 0.9 * short.max_lines else real.max_lines


def _limited(settings: Any, train: int) -> Any:
    most = {"max_train": train, "max_dev": EXAMPLES, "max_test": EXAMPLES}
    return replace(settings, **{k: min(getattr(settings, k) or n, n) for k, n in most.items()})


def _examples(unit: Finetune | Ceiling, limits: Any) -> dict[str, int]:
    return {name: len(split) for name, split in read_splits(unit.task, unit.files, limits).items()}
