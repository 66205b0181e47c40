"""What does sharing cost? Small models are made multilingual one step at a time.

A pseudo-homonym is two words of like frequency that are spelt as one. A model that reads the
context should still put two uses closer together if they were the same word.
"""

import json
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain, combinations, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import regex
import torch
from tokenizers import Tokenizer

from polyprobe.devices import choose_device
from polyprobe.disambiguation.measurement import load_and_measure
from polyprobe.errors import Unavailable
from polyprobe.experiments.languages import language
from polyprobe.experiments.steps import Names, Row, Step, listing, several
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import read_json, write_text
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import RESULT, Demand, Job, stored
from polyprobe.jobs.store import CHECKPOINT
from polyprobe.positions import subwords
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Architecture, Pretraining, Start
from polyprobe.profile import Sharing
from polyprobe.stats.resampling import auc

WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
LOWER_CASE = regex.compile(r"[^\p{Lu}\p{N}]{4,}")
RANKS = slice(20, 100)  # by frequency, of the words that are merged
USES = 12  # of each sense
REACH = 8  # words on each side of a use
HELD_OUT = 7  # one line in so many
VALIDATION = 300  # of those lines, for the loss
WIDE_START = (-1, 1, -2, 2, -3, 3, -4, 4)
CONDITIONS = ["own", "less_text", "shared_vocabulary", "matched_vocabulary", "whole_target"]
CONDITIONS += ["shared_layers", "all", "untrained"]
TWO_SEEDS = ("own", "shared_vocabulary", "matched_vocabulary")
MATCHED_LINES = 4000  # on which two vocabularies must give equally many tokens
SHARING = "language condition width seed measure value"


@stored("homonyms", optional=True, demand=Demand(gpu=False))
def merge_words(folder: Path, text: Path, max_lines: int) -> list[Row]:
    """Write the text with its pseudo-homonyms, and give their uses in the held-out lines."""
    lines = list(islice(subwords.lines_of(text / "train.txt"), max_lines))
    counts = Counter(word for line in lines for word in WORD.findall(line))
    ranked = [word for word, _ in counts.most_common() if LOWER_CASE.fullmatch(word)][RANKS]
    spelling = {w: pair[0] for pair in zip(ranked[::2], ranked[1::2], strict=False) for w in pair}
    train = list[str]()
    held_out = list[str]()
    uses = defaultdict[str, dict[str, None]](dict)
    for line in lines:
        merged = WORD.sub(lambda word: spelling.get(word[0], word[0]), line)
        is_held_out = zlib.crc32(line.encode()) % HELD_OUT == 0  # so copies go the same way
        (held_out if is_held_out else train).append(merged)
        if is_held_out and not regex.search(r"[\[\]{}]", line):
            senses = WORD.findall(line)
            words = list(WORD.finditer(merged))
            # A line gives one use of a word, since two would share their context.
            for word, i in {spelling[s]: i for i, s in enumerate(senses) if s in spelling}.items():
                before = merged[words[max(i - REACH, 0)].start() : words[i].start()]
                after = merged[words[i].end() : words[min(i + REACH, len(words) - 1)].end()]
                uses[senses[i]][f"{before}[[{word}]]{after}"] = None
    rows = [
        {"word": spelling[sense], "sense": sense, "sentence": sentence}
        for sense in spelling
        if all(len(uses[other]) > 1 for other in spelling if spelling[other] == spelling[sense])
        for sentence in islice(uses[sense], USES)
    ]
    if len({row["word"] for row in rows}) < 10:
        raise Unavailable("The text has too few frequent words for ten pseudo-homonyms. Add text.")
    for name, some in {"train": train, "validation": held_out[:VALIDATION]}.items():
        write_text(folder / f"{name}.txt", "\n".join(some) + "\n")
    return rows


@stored("vocabulary", demand=Demand(gpu=False))
def train_vocabulary(folder: Path, texts: list[Path], size: int, shares: list[float]) -> None:
    """One tokenizer, from as many lines as the texts can give in these shares."""
    files = [text / "train.txt" for text in texts]
    counts = [sum(1 for _ in subwords.lines_of(file)) for file in files]
    lines = np.ceil(np.divide(counts, shares).min() * np.array(shares)).astype(int)
    parts = (islice(subwords.lines_of(f), n) for f, n in zip(files, lines, strict=True))
    with (mixed := folder / "mixed.txt").open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in chain(*zip_longest(*parts)) if line)
    subwords.train_tokenizer(mixed, size).save(str(folder / "tokenizer.json"))
    mixed.unlink()


@stored("match", demand=Demand(gpu=False))
def match_vocabulary(folder: Path, text: Path, shared: Path) -> Row:
    """The language's own vocabulary, so small that it cuts words as finely as the shared one."""
    lines = list(subwords.lines_of(text / "train.txt"))
    lines = lines[:: max(len(lines) // MATCHED_LINES, 1)]

    def tokens(tokenizer: Tokenizer) -> int:
        return sum(map(len, subwords.encode(tokenizer, lines)))

    def own(size: int) -> Tokenizer:
        return subwords.train_tokenizer(text / "train.txt", size)

    theirs = subwords.read_tokenizer(shared)
    wanted = tokens(theirs)
    sizes = range(50, theirs.get_vocab_size())
    size = sizes.start + bisect_left(sizes, True, key=lambda size: tokens(own(size)) <= wanted)
    matched = own(size)
    matched.save(str(folder / "tokenizer.json"))
    return {"size": size, "tokens": tokens(matched), "shared_tokens": wanted}


@stored("share", demand=Demand())
def share(
    folder: Path,
    texts: list[Path],
    vocabularies: list[Path],  # one for each text; texts with the same one share their embeddings
    size: Architecture,
    settings: Pretraining,
    every: int = 1,  # train on one line in so many, or with 0 on none
    whole_targets: bool = False,
    wide_start: bool = False,
    *,
    execution: Execution,
) -> list[Row]:
    """Pretrain one set of layers on all the texts, and give each one's measures."""
    from polyprobe.positions.pretraining import new_model

    uses = [pd.DataFrame(read_json(text / RESULT)) for text in texts]
    tokenizers = {path: subwords.read_tokenizer(path) for path in vocabularies}
    if whole_targets:
        words = sorted({word for table in uses for word in table["word"]})
        tokenizers = {path: _keeping_whole(one, words) for path, one in tokenizers.items()}
    models = {}
    start: Start = "random" if wide_start else "local"
    for path, tokenizer in tokenizers.items():
        model = new_model(size, "relative", tokenizer.get_vocab_size(), settings.seed, start)
        models[path] = model
        first = models[vocabularies[0]]
        model.encoder.layers = first.encoder.layers
        model.encoder.norm = first.encoder.norm
        model.head = first.head
    if wide_start:
        with torch.no_grad():
            ENCODINGS["relative"].start_locally(first.encoder, WIDE_START, size.width // size.heads)
    readers = [(models[path], tokenizers[path]) for path in vocabularies]
    # Each language gets a whole batch in each update, so it is read as often as when it is alone.
    settings = replace(settings, batch_size=settings.batch_size * len(texts))
    losses = pretrain_on_texts(folder, readers, texts, [1] * len(texts), settings, execution, every)
    return [
        loss | _score(*reader, table)
        for loss, reader, table in zip(losses, readers, uses, strict=True)
    ]


def pretrain_on_texts(
    folder: Path,
    readers: list[tuple[Any, Tokenizer]],
    texts: list[Path],
    shares: list[float],
    settings: Pretraining,
    execution: Execution,
    every: int = 1,
) -> list[Row]:
    """Each text's held-out loss: for a token, and for a character, since tokens differ."""
    from polyprobe.positions.pretraining import Part, held_out_loss, pretrain_together
    from polyprobe.positions.training import Checkpoint

    with TemporaryDirectory(dir=folder) as scratch:
        parts = []
        for i, ((model, tokenizer), text) in enumerate(zip(readers, texts, strict=True)):
            stores = []
            limit = model.config.max_position_embeddings
            for split, step in {"train": every or 100, "validation": 1}.items():
                lines = islice(subwords.lines_of(text / f"{split}.txt"), 0, None, step)
                subwords.write_store(lines, tokenizer, path := Path(scratch, f"{split}{i}"), limit)
                stores.append(subwords.Store(path))
            model.to(choose_device(execution.device))
            parts.append(Part(model, stores[0], stores[1], shares[i] / sum(shares)))
        if every:
            checkpoint = Checkpoint(folder / CHECKPOINT, execution.checkpoint_seconds)
            pretrain_together(parts, settings, checkpoint, execution.piece_tokens)
        rows = []
        for part, text in zip(parts, texts, strict=True):
            loss = held_out_loss(part, settings, execution.piece_tokens)
            characters = sum(map(len, subwords.lines_of(text / "validation.txt")))
            tokens = len(part.validation.ids)
            rows.append({"loss": loss, "loss_per_character": loss * tokens / characters})
        del parts, part, stores  # Windows cannot delete a file that is still mapped
    return rows


def _keeping_whole(tokenizer: Tokenizer, words: list[str]) -> Tokenizer:
    saved = json.loads(tokenizer.to_str())
    for word in words:
        saved["model"]["vocab"].setdefault(f"▁{word}", len(saved["model"]["vocab"]))
    saved["model"]["ignore_merges"] = True  # a word that is in the vocabulary is not cut
    return Tokenizer.from_str(json.dumps(saved))


def as_pairs(uses: pd.DataFrame) -> pd.DataFrame:
    """Every two uses of a pseudo-homonym. They are related if they were the same word."""
    rows = [
        (word, one.sentence, other.sentence, int(one.sense == other.sense))
        for word, some in uses.groupby("word", sort=False)
        for one, other in combinations(some.itertuples(), 2)
    ]
    return pd.DataFrame(rows, columns=["word", "sentence1", "sentence2", "relatedness"])


def mean_auc(pairs: pd.DataFrame, distances: np.ndarray) -> float:
    """How often a related pair is closer than an unrelated one of its word, averaged over words."""
    table = pairs.assign(pair=range(len(pairs)), layer=0, distance=distances)
    return float(pd.concat(auc(rows, rows) for _, rows in table.groupby("word"))["auc"].mean())


def _score(model: Any, tokenizer: Tokenizer, uses: pd.DataFrame) -> Row:
    """In the middle layer, unless a measure's name says otherwise."""
    pairs = as_pairs(uses)
    limit = model.config.max_position_embeddings
    loaded = model, subwords.for_transformers(tokenizer, limit)
    measured = load_and_measure(loaded, pairs.assign(window_tokens=limit))
    last = model.config.num_hidden_layers
    layers = measured.distances.groupby("layer")["distance"]
    middle = max(last // 2, 1)
    isotropy = measured.isotropy.query("layer == @middle")["centered_isotropy"].to_numpy()
    n = measured.tokens["input_tokens"].to_numpy()
    contexts = uses["sentence"].str.lower().str.replace(r"\[\[.*?\]\]", "", regex=True)
    bags = dict(zip(uses["sentence"], map(set, map(WORD.findall, contexts)), strict=True))
    sides = zip(pairs["sentence1"].map(bags), pairs["sentence2"].map(bags), strict=True)
    overlap = np.array([len(a & b) / max(len(a) * len(b), 1) ** 0.5 for a, b in sides])
    return {
        "auc": mean_auc(pairs, layers.get_group(middle).to_numpy()),
        "auc_last_layer": mean_auc(pairs, layers.get_group(last).to_numpy()),
        "auc_bag_of_words": mean_auc(pairs, -overlap),
        "target_tokens": float(measured.tokens["target_tokens"].mean()),
        "sentence_tokens": float(measured.tokens["sentence_tokens"].mean()),
        "centered_isotropy": float(isotropy.mean()),
        "isotropy_below_bound": float((n / (n - 1) - isotropy).mean()),
    }


@listing
def sharing_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    """A step for each language and condition. `place` is the language's among its job's texts."""
    if not (wanted := several(languages, run.codes("sharing"))):
        return []
    design: Sharing = run.settings.sharing  # type: ignore[assignment]
    codes = run.profile.languages("sharing")
    texts = {c: merge_words(c, language(run, c).text, design.max_lines) for c in codes}

    def vocabulary(*some: str) -> Job:
        alike = [1] * len(some)
        return train_vocabulary("+".join(some), [texts[c] for c in some], design.vocabulary, alike)

    def vocabulary_of(code: str, condition: str) -> Job:
        if condition in ("untrained", "own", "less_text", "shared_layers"):
            return vocabulary(code)
        if condition == "matched_vocabulary":
            return match_vocabulary(code, texts[code], vocabulary(*codes))
        return vocabulary(*codes)

    def step(code: str, condition: str, width: int, seed: int, wide_start: bool = False) -> Step:
        together = codes if condition in ("shared_layers", "all") else [code]
        vocabularies = [vocabulary_of(c, condition) for c in together]
        heads = len(WIDE_START) if wide_start else design.heads
        size = replace(run.settings.model, layers=design.layers, heads=heads, width=width)
        recipe = replace(run.settings.pretraining, steps=design.steps, seed=seed)
        recipe = replace(recipe, batch_size=design.batch_size, evaluate_every=design.steps)
        title = f"{'+'.join(together)} {condition} width {width} seed {seed}"
        suffix = "_wide_start" if wide_start else ""
        title += suffix.replace("_", " ", 1)
        job = share(
            title,
            [texts[c] for c in together],
            vocabularies,
            size,
            recipe,
            every={"untrained": 0, "less_text": len(codes)}.get(condition, 1),
            whole_targets=condition == "whole_target",
            wide_start=wide_start,
        )
        labels = {"language": code, "condition": condition, "width": width, "seed": seed}
        labels |= {"place": together.index(code), "suffix": suffix}
        return Step(labels, job)

    # The longest jobs come first, so that no core waits for them at the end.
    names = sorted(CONDITIONS, key=lambda name: name not in ("shared_layers", "all"))
    steps = [step(code, name, design.width, 0) for name in names for code in wanted]
    if "narrow" in design.checks:
        for name in ("shared_layers", "own", "untrained"):
            steps += [step(code, name, design.narrow, 0) for code in wanted]
    if "wide_start" in design.checks:
        for name in ("shared_vocabulary", "own"):
            steps += [step(code, name, design.width, 0, wide_start=True) for code in wanted]
    for code in [code for code in wanted if code in design.again]:
        steps += [step(code, name, design.width, 1) for name in TWO_SEEDS]
    return steps


def compare_sharing(run: Workspace, languages: Names = None) -> pd.DataFrame:
    """Every measure of every condition, in each language."""
    rows = [
        labels | {"measure": name + labels["suffix"], "value": value}
        for labels, job in run.finish(sharing_jobs(run, languages))
        for name, value in run.store.result(job)[labels["place"]].items()
    ]
    return pd.DataFrame(rows, columns=SHARING.split())
