"""Everything the study measures about one model on one set of pairs."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file

from polyprobe import pretrained
from polyprobe.disambiguation import forward
from polyprobe.disambiguation.forward import Pass, each_layer, forward_pass
from polyprobe.disambiguation.interventions import (
    ON_CUES,
    ON_TOKENS,
    ON_VECTORS,
    Intervention,
    target_vectors,
)
from polyprobe.disambiguation.spans import Located
from polyprobe.disambiguation.stimuli import Stimulus, list_stimuli, read_pairs, require_estimable
from polyprobe.disambiguation.tokens import (
    READOUTS,
    Tokens,
    in_window,
    split_elsewhere,
    splitter,
    tokenize,
    tokenize_for_readout,
)
from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.io.columns import set_apart
from polyprobe.io.files import read_json, write_json
from polyprobe.io.items import Source, read_items
from polyprobe.io.sheets import tidy_lines
from polyprobe.pretrained import Network, Tokenizer
from polyprobe.stats.resampling import (
    gap_in_best_r2,
    jackknifed_r2,
    r2_interval,
    score_layers,
    was_read,
    with_auc,
    with_interval,
)

PAIRS_AT_ONCE = 2048  # so that memory follows the uses, and not the pairs
_CAUSAL: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # finding out takes a forward pass
FEW_WORDS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Measurement:
    """The tables `distances`, `items`, `r2`, `isotropy`, `attention`, `tokens` and `spread`.

    `vectors` is what the distances come from. `notes` says, in plain sentences, what may make them
    misleading.
    """

    tokens: pd.DataFrame
    parameters: int
    _pairs: pd.DataFrame
    _sides: np.ndarray  # for each pair, its two rows of `tokens`
    _pass: Pass
    _changes: tuple[Intervention, ...] = ()
    notes: tuple[str, ...] = ()
    causal: bool = False
    readout: str = "in_place"

    def __repr__(self) -> str:
        return f"<Measurement of {len(self._pairs)} pairs in {len(self._pass.targets)} layers>"

    @cached_property
    def distances(self) -> pd.DataFrame:
        """pair (row of the pairs, from 0), layer (0 is the embeddings), distance.

        It is NaN where a target or a cue holds an unknown token.
        """
        layers = []
        for tokens in each_layer(self._pass.targets):
            x = target_vectors(tokens, self._pass.target_tokens, *self._changes)
            x = torch.nn.functional.normalize(x, dim=1)
            # Half the squared gap between unit vectors is 1 - cosine, and exactly 0 for equals.
            parts = torch.tensor(self._sides).split(PAIRS_AT_ONCE)
            layers.append(torch.cat([(x[p[:, 0]] - x[p[:, 1]]).square().sum(1) / 2 for p in parts]))
        table = torch.stack(layers, 1)
        unread = (self.tokens["unknown_target"] | self.tokens["unknown_cue"]).to_numpy()
        table[torch.tensor(unread[self._sides].any(axis=1))] = torch.nan
        return _long(table, "distance", pair=range(len(table)), layer=range(len(layers)))

    @cached_property
    def items(self) -> pd.DataFrame:
        """The pairs as given, once for each layer, with `layer` and `distance`.

        `pair` numbers them, unless they have such a column of their own.
        """
        rows = set_apart(self._pairs, ["layer", "distance"]).iloc[self.distances["pair"]]
        rows.attrs = {}
        added = self.distances.drop(columns=["pair"] if "pair" in rows else [])
        return rows.reset_index(drop=True).join(added)

    @cached_property
    def vectors(self) -> np.ndarray:
        """[use (row of `tokens`), layer, dimension]. A narrower layer is filled up with NaN."""
        layers, _, width = self._pass.targets.shape
        vectors = np.full((len(self.tokens), layers, width), np.nan, np.float32)
        for layer, tokens in enumerate(each_layer(self._pass.targets)):
            x = target_vectors(tokens, self._pass.target_tokens, *self._changes)
            vectors[:, layer, : x.shape[1]] = x.numpy()
        vectors[self.tokens["unknown_target"]] = np.nan
        return vectors

    @cached_property
    def r2(self) -> pd.DataFrame:
        """layer, r2, low, high: distance's squared correlation with relatedness, and its interval.

        Ratings of yes or no also get an auc.
        """
        require_estimable(self._pairs, self.distances)
        layers = score_layers(self.distances, self._pairs).drop(columns="spearman")
        return with_auc(layers, self.distances, self._pairs)

    @cached_property
    def r2_by_cue(self) -> pd.DataFrame:
        """cue (all, or before or after the target), pairs, the best layer, its r2, low, high."""
        require_estimable(self._pairs, self.distances)
        return r2_by_cue(self.distances, self._pairs)

    @cached_property
    def isotropy(self) -> pd.DataFrame:
        """sentence, layer, centered_isotropy, mean_cosine_distance, intra_sentence_similarity."""
        values = self._pass.isotropy
        index = pd.MultiIndex.from_product(
            [self.tokens["sentence"], range(values.shape[1])], names=["sentence", "layer"]
        )
        rows = values.flatten(0, 1).double().numpy()
        return pd.DataFrame(rows, index, forward.WITHIN_SENTENCE).reset_index()

    @cached_property
    def attention(self) -> pd.DataFrame:
        """sentence, layer (from 1), head (from 1), attention: for the sentences with a cue."""
        unread = self.tokens["unknown_target"] | self.tokens["unknown_cue"]
        cued = np.flatnonzero(self.tokens["cue_tokens"].notna() & ~unread)
        _, layers, heads = self._pass.attention.shape
        axes = {"layer": range(1, layers + 1), "head": range(1, heads + 1)}
        sentences = self.tokens["sentence"].iloc[cued]
        return _long(self._pass.attention[cued], "attention", sentence=sentences, **axes)

    @cached_property
    def spread(self) -> pd.DataFrame:
        """layer, isoscore, between_sentence_similarity: isotropy over a sample of `tokens`."""
        return pd.DataFrame(
            {
                "layer": layer,
                "isoscore": forward.isoscore(points),
                "between_sentence_similarity": forward.between_sentence_similarity(
                    points, self._pass.sample_sentence
                ),
                "tokens": len(points),
            }
            for layer, points in enumerate(each_layer(self._pass.sample))
        )

    def transformed(self, intervention: str | Intervention) -> "Measurement":
        """The same pass with its target vectors transformed, after any earlier change.

        The model is not run again.
        """
        change = Intervention(intervention) if isinstance(intervention, str) else intervention
        require_one_of("transform of vectors", change.name, ON_VECTORS)
        earlier = [other.name for other in self._changes if other.name in ON_VECTORS]
        if earlier and change.factor == "tokenization":
            raise InputError(
                f"{change.name} chooses among the target's tokens, so it would undo {earlier[-1]}. "
                "Apply it first."
            )
        return replace(self, _changes=(*self._changes, change))


class Difference(NamedTuple):
    estimate: float
    low: float
    high: float


def measure(
    model: pretrained.Name,
    pairs: pd.DataFrame | str | os.PathLike[str],
    intervention: str | Intervention | None = None,
    *,
    device: str | None = None,
    readout: str = "auto",
    precision: str = "fp32",
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Measurement:
    """Run a model over pairs of sentences. A file and a frame alike go through `read_pairs`.

    With `readout="repeat"` it reads each sentence twice, so that a causal model has seen all of it
    when it meets the target again. "auto" is "repeat" for a causal model, and else "in_place".
    `precision="bf16"` holds the weights in half the memory.
    """
    change = Intervention(intervention) if isinstance(intervention, str) else intervention
    pairs = read_pairs(pairs, encoding, columns=columns)
    measured = load_and_measure(model, pairs, change, device, readout, precision)
    for note in measured.notes:
        warnings.warn(f"{pretrained.checked(model)}: {note}", InputWarning, stacklevel=2)
    return measured


def vectors(
    model: pretrained.Name,
    sentences: Source,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    device: str | None = None,
    readout: str = "auto",
    precision: str = "fp32",
) -> np.ndarray:
    """Each sentence's [[marked]] word, as the mean of its tokens: sentence, layer, dimension."""
    items = read_items(sentences, encoding, columns)
    if not items.sentences:
        raise InputError("There are no sentences. Give at least one.")
    for sentence, where in zip(items.sentences, items.places, strict=True):
        if not sentence.regions:
            raise InputError(f"{where} has no marked word. Write one as in: The [[bank]].")
    texts = [tidy_lines(text) for text in items.typed]
    alone = pd.DataFrame({"word": "_", "sentence1": texts, "sentence2": texts, "relatedness": 0})
    alone.attrs["origins"] = dict(zip(texts, items.places, strict=True))
    measured = load_and_measure(model, alone, None, device, readout, precision)
    if unknown := measured.tokens["unknown_target"].sum():
        note = f"In {unknown} sentences the marked word holds an unknown token. Its vector is NaN."
        warnings.warn(note, InputWarning, stacklevel=2)
    return measured.vectors[measured._sides[:, 0]]


def compare(first: Measurement, second: Measurement) -> Difference:
    """The first's best R² minus the second's, with a 95% interval. Both lose each word in turn."""
    if not (isinstance(first, Measurement) and isinstance(second, Measurement)):
        raise InputError("compare takes two results of pp.measure.")
    names = ["word", "sentence1", "sentence2", "relatedness"]
    one, other = (m._pairs[names].to_numpy().tolist() for m in (first, second))
    for measured in (first, second):
        require_estimable(measured._pairs, measured.distances)
    if one != other:
        raise InputError("These measurements are of different pairs. Give both the same frame.")
    if first._pairs["word"].nunique() < 2:
        raise InputError("The interval is over words, and these pairs have only one. Add more.")
    gap = gap_in_best_r2(first.distances, second.distances, first._pairs)
    return Difference(*map(float, with_interval(gap).values()))


def load_and_measure(
    model: pretrained.Name,
    pairs: pd.DataFrame,
    change: Intervention | None = None,
    device: str | None = None,
    readout: str = "auto",
    precision: str = "fp32",
) -> Measurement:
    """For pairs that have been read, or that we have made ourselves."""
    require_one_of("readout", readout, READOUTS)
    list_stimuli(pairs)  # refuse bad pairs before anything is downloaded
    model = pretrained.checked(model)
    with pretrained.within_memory(model):
        network = load_encoder(model, device, precision)
        return measure_loaded(network, pretrained.load_tokenizer(model), pairs, change, readout)


def load_encoder(model: pretrained.Name, device: str | None = None, precision: str = "fp32") -> Any:
    # The default attention kernel returns no weights.
    return pretrained.load_model(
        model, device=device, precision=precision, attn_implementation="eager"
    )


def measure_loaded(
    network: Network,
    tokenizer: Tokenizer,
    pairs: pd.DataFrame,
    change: Intervention | None = None,
    readout: str = "auto",
) -> Measurement:
    (whole, sides) = list_stimuli(pairs)
    limit = pretrained.token_limit(network, tokenizer)
    if (causal := _CAUSAL.get(network)) is None:
        causal = _CAUSAL[network] = pretrained.is_causal(network)
    if readout == "auto":
        readout = "repeat" if causal else "in_place"
    start = pretrained.start_token(network, tokenizer) if readout == "repeat" else None

    def fits(sentence: Located) -> bool:
        return len(tokenize_for_readout(tokenizer, [sentence], readout, start)[0].ids) <= limit

    stimuli = [
        s._replace(located=in_window(tokenizer, s.located, s.window, fits)) if s.window else s
        for s in whole
    ]
    tokens = tokenize_for_readout(
        tokenizer, [stimulus.located for stimulus in stimuli], readout, start
    )
    if change and change.name in (*ON_CUES, "split_cue") and not any(t.cue for t in tokens):
        raise InputError(
            f"{change.name} needs cues, in other tokens than the target's. Name them in the "
            "columns cue1 and cue2."
        )
    if change and change.name in ON_TOKENS:
        tokens = _split(tokenizer, stimuli, tokens, change)
    for stimulus, cut_up in zip(stimuli, tokens, strict=True):
        if len(cut_up.ids) > limit:
            raise InputError(
                f"{stimulus.where}: a sentence has {len(cut_up.ids)} tokens, and the limit of "
                f"{network.name_or_path} is {limit}. Shorten it, or give the pairs a column "
                "window_tokens."
            )
        if not cut_up.target:
            raise InputError(f"{stimulus.where}: the target yields no token. Mark a visible word.")
    pretrained.require_known_ids(network, max(max(cut_up.ids) for cut_up in tokens))
    heads = getattr(network.config.get_text_config(), "num_attention_heads", 0)
    nudge = change.nudge(pretrained.depth(network), heads) if change else None
    table = pd.DataFrame(
        {
            "sentence": stimulus.sentence,
            "target_tokens": len(cut_up.target),
            "cue_tokens": len(cut_up.cue) or np.nan,
            "sentence_tokens": len(cut_up.text),
            "input_tokens": len(cut_up.ids),
            "word": stimulus.word,
            "unknown_target": any(cut_up.ids[i] == tokenizer.unk_token_id for i in cut_up.target),
            "unknown_cue": any(cut_up.ids[i] == tokenizer.unk_token_id for i in cut_up.cue),
        }
        for stimulus, cut_up in zip(stimuli, tokens, strict=True)
    )
    result = forward_pass(network, tokens, nudge, repeated=readout == "repeat")
    cut = [s.located.text != given.located.text for s, given in zip(stimuli, whole, strict=True)]
    blind = causal and readout == "in_place"
    notes = list_notes(stimuli, tokens, sides, table, cut, result, blind)
    size = network.num_parameters()
    changes = (change,) if change else ()
    return Measurement(table, size, pairs.copy(), sides, result, changes, notes, causal, readout)


def save_measurement(measured: Measurement, folder: Path) -> None:
    save_file(measured._pass._asdict(), folder / "pass.safetensors")
    measured.tokens.to_parquet(folder / "tokens.parquet")
    facts = ("parameters", "notes", "causal", "readout")
    write_json(folder / "model.json", {name: getattr(measured, name) for name in facts})


def load_measurement(folder: Path, pairs: pd.DataFrame) -> Measurement:
    tokens = pd.read_parquet(folder / "tokens.parquet")
    facts = read_json(folder / "model.json")
    facts["notes"] = tuple(facts["notes"])
    stored = Pass(**load_file(folder / "pass.safetensors"))
    return Measurement(tokens, _pairs=pairs, _sides=list_stimuli(pairs)[1], _pass=stored, **facts)


def _split(
    tokenizer: Tokenizer, stimuli: list[Stimulus], tokens: list[Tokens], change: Intervention
) -> list[Tokens]:
    if not change.like:
        raise InputError(
            "A split needs a model to imitate: "
            "Intervention('split_target', like='google-bert/bert-base-multilingual-cased')."
        )
    part = change.name.split("_")[1]
    split = splitter(tokenizer)
    sibling = tokenize(pretrained.load_tokenizer(str(change.like)), [s.located for s in stimuli])
    result = []
    for ours, theirs in zip(tokens, sibling, strict=True):
        have = len(getattr(ours, part))
        wanted = len(getattr(theirs, part))
        cut = split(ours, part, have + int(change.dose) * (wanted - have))
        if change.name.endswith("_other"):
            cut = split_elsewhere(tokenizer, split, ours, len(cut.ids) - len(ours.ids))
        result.append(cut)
    return result


def _long(values: torch.Tensor, name: str, **axes: Any) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({name: values.flatten().double().numpy()}, index).reset_index()


def cue_sides(pairs: pd.DataFrame) -> np.ndarray:
    """For each pair: "after" if a cue follows its target, "before" if both precede, or else ""."""
    stimuli, sides = list_stimuli(pairs)
    located = [stimulus.located for stimulus in stimuli]
    lead = np.array([s.target[0] - s.cue[0] if s.cue else 0 for s in located])[sides]
    return np.select([(lead < 0).any(1), (lead > 0).all(1)], ["after", "before"], "")


def r2_by_cue(distances: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """For all pairs, and for each side that has three or more: the best layer after layer 0."""
    side = cue_sides(pairs)
    rows = []
    groups = {
        "all": np.full(len(pairs), True),
        "before": side == "before",
        "after": side == "after",
    }
    for cue, on_this_side in groups.items():
        kept = on_this_side & was_read(distances)
        if kept.sum() >= 3:
            r2 = jackknifed_r2(distances, pairs, kept)[:, 1:]
            layer = np.nan if np.isnan(r2[0]).all() else np.nanargmax(r2[0]) + 1
            best = r2_interval(np.fmax.reduce(r2, axis=1))
            rows.append((cue, kept.sum(), layer, *best.values()))
    return pd.DataFrame(rows, columns=["cue", "pairs", "layer", "r2", "low", "high"])


def list_notes(
    stimuli: Sequence[Stimulus],
    tokens: Sequence[Tokens],
    sides: np.ndarray,
    table: pd.DataFrame,
    cut: Sequence[bool],
    result: Pass,
    looks_back_only: bool,
) -> tuple[str, ...]:
    def among(flags: Iterable[bool], finding: str) -> list[str]:
        flagged = [stimulus for stimulus, flag in zip(stimuli, flags, strict=True) if flag]
        share = f"In {len(flagged):,} of {len(stimuli):,} sentences"
        return [f"{share}, such as {_example(first)}, {finding}" for first in flagged[:1]]

    notes = []
    for part in ("target", "cue"):
        unknown = table[f"unknown_{part}"].to_numpy()
        notes += among(
            unknown,
            f"the {part} holds a token that the model does not know. Their pairs have no "
            f"distance, and are left out ({unknown[sides].any(axis=1).sum():,} of {len(sides):,}).",
        )
    notes += among(
        (bool(s.located.cue and not cut_up.cue) for s, cut_up in zip(stimuli, tokens, strict=True)),
        "the cue shares a token with the target, or has none. They count as having no cue, and "
        "their attention is left out.",
    )
    if any(cut):
        window = max(stimulus.window or 0 for stimulus in stimuli)
        notes.append(
            f"{sum(cut):,} of {len(cut):,} contexts were cut to a window around the target: the "
            f"whole words within {window} tokens on each side, or as many as the model takes."
        )
    if any(cut_up.cue for cut_up in tokens) and not result.attention.numel():
        notes.append(
            "Attention is left out: this model does not give weights from each token to each "
            "that sum to 1."
        )
    late = looks_back_only and sum(_decided_later(tokens[a], tokens[b]) for a, b in sides)
    if late or looks_back_only and any(stimulus.window for stimulus in stimuli):
        notes.append(
            f"This model is causal: it reads from left to right. In {late:,} of {len(sides):,} "
            "pairs a cue, or all that tells the sentences apart, comes after the target, where "
            "the model cannot see it. No distance reflects what follows a target. With the "
            "readout `repeat`, the model has read all of it."
        )
    words = len({stimulus.word for stimulus in stimuli})
    if words < FEW_WORDS and len(sides) >= 3:  # with fewer pairs there is no R² to be misled by
        notes.append(
            f"There are too few words ({words}) to say how R² would hold for others, and its "
            f"interval cannot be trusted. Use at least {FEW_WORDS}, and better 30."
        )
    return tuple(notes)


def _example(stimulus: Stimulus) -> str:
    """Natural text is long, and its licence may not let a report quote it."""
    return f"a use of {stimulus.word!r}" if stimulus.window else repr(stimulus.sentence[:100])


def _decided_later(one: Tokens, other: Tokens) -> bool:
    if any(side.cue and side.cue[0] > side.target[-1] for side in (one, other)):
        return True
    seen = {side.ids[: side.target[-1] + 1] for side in (one, other)}
    return len(seen) == 1 and one.ids != other.ids
