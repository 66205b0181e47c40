"""What a real pretrained model's fixed word vectors can do: our tasks, and telling roles apart."""

import os
import random
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, batched, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression, RidgeCV
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from polyprobe import pretrained
from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.devices import choose_device, mixed_precision
from polyprobe.errors import InputError, InputWarning, Unavailable
from polyprobe.positions.batches import Pieces
from polyprobe.positions.finetuning import train_head
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.subwords import SPECIAL
from polyprobe.positions.tasks import TASKS
from polyprobe.positions.zeroing import ignores_order, position_tables
from polyprobe.typology.word_order import Clause, lemmas, sample_clauses

BATCH = 32
HEAD_ONLY = Finetuning(epochs=5, batch_size=16, learning_rate=2e-3, warmup_steps=50)
FOLDS = 5
SHUFFLES = 2
FEWEST = 30
type File = str | os.PathLike[str]
type Splits = Mapping[str, Sequence[Any]]


class Frozen:
    """Reads words two thirds of the way up, where encoders tend to know syntax best."""

    def __init__(
        self, model: pretrained.Name, device: torch.device, at_the_top: bool = False
    ) -> None:
        self.tokenizer = pretrained.load_tokenizer(model)
        network = pretrained.load_model(model)
        self.network = network.to(device)
        depth = network.config.num_hidden_layers
        self.limit = min(pretrained.token_limit(network, self.tokenizer), 512)
        self.layer = depth if at_the_top else max(min(depth, 2), 2 * depth // 3)
        if network.config.model_type in ("bert", "roberta", "xlm-roberta"):
            del network.encoder.layer[self.layer :]  # those above would only cost time

    @torch.no_grad()
    def __call__(self, sentences: Sequence[Sequence[str]], every_layer: bool = False) -> Tensor:
        """All the words in turn, each the mean of its subwords: word, layer, dimension."""
        starts = [0, *accumulate(map(len, sentences))]
        # A space before each word, or a byte-level tokenizer would mark only the first as bare.
        spaced = [[f" {word}" for word in words] for words in sentences]
        # A sentence that is too long comes back as several rows.
        options = {"truncation": True, "return_overflowing_tokens": True, "max_length": self.limit}
        rows = self.tokenizer(
            spaced, is_split_into_words=True, split_special_tokens=True, **options
        )
        owner = rows["overflow_to_sample_mapping"]
        device = self.network.device
        layers = slice(1 if every_layer else self.layer, self.layer + 1)
        width = self.network.config.hidden_size
        sums = torch.zeros(starts[-1], layers.stop - layers.start, width)
        counts = torch.zeros(starts[-1], 1, 1)
        for batch in batched(
            sorted(range(len(owner)), key=lambda r: len(rows["input_ids"][r])), BATCH
        ):
            ids = [torch.tensor(rows["input_ids"][row], device=device) for row in batch]
            mask = pad_sequence([torch.ones_like(row) for row in ids], True)
            padded = pad_sequence(ids, True, self.tokenizer.pad_token_id or 0)
            with pretrained.running(self.network), mixed_precision(device, "auto", width):
                output = self.network(
                    input_ids=padded, attention_mask=mask, output_hidden_states=True
                )
            cells = [
                (i, place, starts[owner[row]] + word)
                for i, row in enumerate(batch)
                for place, word in enumerate(rows.word_ids(row))
                if word is not None
            ]
            i, place, word = torch.tensor(cells, dtype=torch.long).view(-1, 3).T
            i = i.to(device)
            place = place.to(device)
            states = torch.stack([layer[i, place] for layer in output.hidden_states[layers]], 1)
            sums.index_add_(0, word, states.float().cpu())  # one copy, since each waits for a GPU
            counts.index_add_(0, word, torch.ones(len(word), 1, 1))
        pretrained.require_finite(self.network, sums)
        return sums / counts.clamp(min=1)

    def share_unknown(self, words: list[str]) -> float:
        ids = self.tokenizer(words, add_special_tokens=False)["input_ids"]
        return sum(self.tokenizer.unk_token_id in word for word in ids) / len(ids)

    @contextmanager
    def without_positions(self) -> Iterator[bool]:
        """Zero every table of positions meanwhile. Say whether order then makes no difference."""
        tables = [table.data for table in position_tables(self.network)]
        before = [table.clone() for table in tables]
        try:
            for table in tables:
                table.zero_()
            yield ignores_order(self.network, self.limit)
        finally:
            for table, values in zip(tables, before, strict=True):
                table.copy_(values)

    def score(self, task_name: str, splits: Splits, seed: int) -> Any:
        """Test scores of the task's own head, trained on these vectors."""
        return self.score_head(task_name, splits, self.task_vectors(task_name, splits), seed)

    def task_vectors(self, task_name: str, splits: Splits, shuffle: bool = False) -> Tensor:
        """Standardized, for every word of the splits in turn. A topic's sentence is one "word".

        With `shuffle` the model reads each sentence in a random order. The vectors come back in
        the first order, so that the answers stay as they are: no head of ours can see order.
        """
        sentences = [
            TASKS[task_name].words(example) for split in splits.values() for example in split
        ]
        vectors = self._shuffled(sentences) if shuffle else self(sentences)[:, 0]
        return (vectors - vectors.mean(0)) / vectors.std(0).clamp(min=1e-6)

    def _shuffled(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        rng = random.Random(0)
        read = []
        origins: list[int] = []  # for each word that is read, its place among all the words
        for words in sentences:
            order = rng.sample(range(len(words)), len(words))
            origins += [len(origins) + place for place in order]
            if len(words) == 1:
                parts = words[0].split()
                read.append([" ".join(rng.sample(parts, len(parts)))])
            else:
                read.append([words[place] for place in order])
        return self(read)[np.argsort(origins), 0]

    def score_head(self, task_name: str, splits: Splits, vectors: Tensor, seed: int) -> Any:
        numbers = iter(range(len(SPECIAL), len(SPECIAL) + len(vectors)))

        def numbered(example: Any) -> Pieces:
            count = len(TASKS[task_name].words(example))
            return Pieces(np.fromiter(numbers, int, count), np.ones(count, int))

        pieces = {name: list(map(numbered, split)) for name, split in splits.items()}
        lookup = _Lookup(vectors.to(self.network.device))
        settings = replace(HEAD_ONLY, precision="fp32", schedule="linear")
        return train_head(lookup, pieces, task_name, splits, settings, seed)[0]["scores"]


class _Lookup(nn.Module):
    """Stands in for an encoder, to which every word of the corpus is a token of its own."""

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.vectors = vectors
        self.device = vectors.device
        self.config = SimpleNamespace(hidden_size=vectors.shape[1], max_position_embeddings=2**20)

    def forward(self, ids: Tensor, mask: Tensor, only: Tensor) -> Any:
        return SimpleNamespace(last_hidden_state=self.vectors[ids.flatten()[only] - len(SPECIAL)])


def roles(
    model: pretrained.Name,
    treebanks: File | Iterable[File],
    *,
    clauses: int = 200,
    encoding: str | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Accuracy by order (intact, shuffled, none) and words (forms, lemmas). Chance is 0.5.

    The CoNLL-U files are taken together, and up to `clauses` are sampled. `.attrs` has `controls`
    (the accuracy from the two lemmas alone, and with shuffled labels) and `notes`.
    """
    files = [treebanks] if isinstance(treebanks, str | os.PathLike) else list(treebanks)
    trees = [tree for file in files for tree in read_conllu(Path(file).expanduser(), encoding)]
    if clauses < FEWEST:
        raise InputError(f"Cannot probe {clauses} clauses. Ask for {FEWEST} or more.")
    sample = enough_clauses(trees, clauses, FEWEST, ", ".join(map(str, files)) or "No file")
    with pretrained.within_memory(model := pretrained.checked(model)):
        result = probe_roles(Frozen(model, choose_device(device)), sample)
    for note in result["notes"]:
        warnings.warn(note, InputWarning, stacklevel=2)
    table = pd.DataFrame(result.pop("rows"))
    table.attrs = result
    return table


def enough_clauses(trees: Sequence[Tree], most: int, fewest: int, where: str) -> list[Clause]:
    if len(sample := sample_clauses(trees, most)) < fewest:
        raise Unavailable(
            f"{where}: {len(sample)} clauses are too few, and {fewest} are needed. Add sentences "
            "of up to 30 words in which a verb has one nsubj and one obj, both nouns or names."
        )
    return sample


def probe_roles(frozen: Frozen, clauses: Sequence[Clause]) -> dict[str, Any]:
    if pretrained.is_causal(frozen.network):
        raise Unavailable(f"{frozen.network.name_or_path} reads left to right. Name an encoder.")
    # Lower case, or a capital would give the first word away.
    texts = {"forms": [[word.lower() for word in c.tree.words] for c in clauses]}
    notes = []
    nouns = [(c.tree, place) for c in clauses for place in c[1:]]
    if 2 * sum(bool(t.lemmas) and t.lemmas[i] != "_" for t, i in nouns) > len(nouns):
        texts["lemmas"] = [lemmas(clause.tree) for clause in clauses]
    else:
        notes.append("The treebank has no lemmas, so the conditions with lemmas are left out.")
    if (unknown := frozen.share_unknown([tree.words[i].lower() for tree, i in nouns])) > 0.05:
        notes.append(f"{unknown:.0%} of the nouns hold a token that the model does not know.")

    gaps = {("intact", words): [_gaps(frozen, clauses, text)] for words, text in texts.items()}
    for words, text in texts.items():
        gaps["shuffled", words] = [_gaps(frozen, clauses, text, seed) for seed in range(SHUFFLES)]
    with frozen.without_positions() as blind:
        if blind:
            gaps |= {("none", w): [_gaps(frozen, clauses, text)] for w, text in texts.items()}
        else:
            notes.append("This model's positions cannot be switched off, so `none` is left out.")

    rows = []
    n = len(clauses)
    for (order, words), repeats in gaps.items():
        accuracy = float(np.mean([_cross_validated(x) for x in repeats]))
        low, high = binomtest(round(accuracy * n), n).proportion_ci(method="wilson")
        row = {"order": order, "words": words, "accuracy": accuracy}
        rows.append(row | {"low": float(low), "high": float(high), "clauses": n})
    signs = np.random.default_rng(0).choice([-1, 1], (n, 1))
    controls = {
        "lemmas alone": _cross_validated(_identities(clauses)),
        "shuffled labels": _cross_validated(signs * gaps["intact", "forms"][0]),
    }
    return {"rows": rows, "controls": controls, "notes": notes}


def _gaps(
    frozen: Frozen, clauses: Sequence[Clause], texts: list[list[str]], seed: int | None = None
) -> np.ndarray:
    """The subject's vector minus the object's: layer, clause, dimension. A seed shuffles."""
    rng = random.Random(seed)
    orders = [list(range(len(words))) for words in texts]
    if seed is not None:
        for order in orders:
            rng.shuffle(order)
    sentences = [[words[i] for i in order] for words, order in zip(texts, orders, strict=True)]
    starts = accumulate(map(len, texts), initial=0)
    places = [
        [start + order.index(place) for place in clause[1:]]
        for start, order, clause in zip(starts, orders, clauses, strict=False)
    ]
    subjects, objects = frozen(sentences, every_layer=True).numpy()[np.transpose(places)]
    return (subjects - objects).swapaxes(0, 1)


def _identities(clauses: Sequence[Clause]) -> np.ndarray:
    """The same difference, for vectors that say only which lemma a noun has."""
    pairs = [[lemmas(clause.tree)[place] for place in clause[1:]] for clause in clauses]
    numbers = pd.factorize(np.ravel(pairs))[0].reshape(-1, 2)
    gaps = np.zeros((1, len(clauses), numbers.max() + 1))
    for (clause, pair), (side, sign) in product(enumerate(numbers), [(0, 1), (1, -1)]):
        gaps[0, clause, pair[side]] = sign
    return gaps


def _cross_validated(gaps: np.ndarray) -> float:
    """A clause is in the same fold in every condition. The layer is chosen on the other folds."""
    fold = np.arange(gaps.shape[1]) % FOLDS
    right = 0.0
    for held_out in range(FOLDS):
        train = gaps[:, fold != held_out].astype(float)
        scale = np.sqrt(np.mean(train**2, axis=(1, 2), keepdims=True)).clip(min=1e-12)
        train = train / scale
        wanted = np.ones(train.shape[1])
        # Leaving one clause out has a closed form for ridge regression, so it does the choosing.
        ridge = RidgeCV([train.shape[2]], fit_intercept=False)
        layer = int(np.argmax([ridge.fit(x, wanted).best_score_ for x in train]))
        both_ways = np.vstack([train[layer], -train[layer]]), np.concatenate([wanted, -wanted])
        probe = LogisticRegression(fit_intercept=False, max_iter=1000).fit(*both_ways)
        leanings = probe.decision_function(gaps[layer, fold == held_out] / scale[layer])
        right += float(np.sum(np.sign(leanings.round(9)) + 1)) / 2  # a tie counts half
    return right / len(fold)
