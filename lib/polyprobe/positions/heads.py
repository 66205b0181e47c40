"""What fine-tuning puts on top of the encoder. Each head has a `loss` and a `predict`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polyprobe.corpora.conllu import Parse, Tree, universal
from polyprobe.corpora.tasks import Labelled, Tagged
from polyprobe.positions.batches import Encoder, Pieces, word_vectors

DROPOUT = 0.1


def _summed_loss(logits: Tensor, labels: list[str], answers: list[str]) -> Tensor:
    number = {label: i for i, label in enumerate(labels)}
    wanted = torch.tensor([number[answer] for answer in answers], device=logits.device)
    return F.cross_entropy(logits, wanted, reduction="sum")


def _best_labels(logits: Tensor, labels: list[str], batch: Sequence[Pieces]) -> list[list[str]]:
    best = logits.argmax(-1).cpu().split([len(sentence.counts) for sentence in batch])
    return [[labels[i] for i in sentence.tolist()] for sentence in best]


class Parser(nn.Module):
    """Dozat & Manning's biaffine scores for arcs and relations, over mean subword vectors."""

    def __init__(self, encoder: Encoder, train: Sequence[Tree]) -> None:
        super().__init__()
        self.encoder = encoder
        self.labels = sorted({universal(relation) for t in train for relation in t.relations})
        width = encoder.config.hidden_size
        arc = min(width, 512)
        relation = min(max(width // 4, 32), 128)
        self.sizes = [arc, arc, relation, relation]  # each as a dependent, then as a head
        self.root = nn.Parameter(torch.randn(width))
        self.project = nn.Sequential(
            nn.Dropout(DROPOUT), nn.Linear(width, sum(self.sizes)), nn.LeakyReLU(0.1)
        )
        self.arc = nn.Linear(arc, arc)
        self.relation = nn.Parameter(torch.zeros(relation + 1, len(self.labels), relation + 1))
        nn.init.zeros_(self.arc.weight)

    def forward(self, batch: Sequence[Pieces]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Arc scores [sentence, dependent, head], the vectors for relations, and the real words."""
        vectors = word_vectors(self.encoder, batch)
        lengths = [len(sentence.counts) for sentence in batch]
        place = torch.arange(1 + max(lengths), device=vectors.device)
        present = place <= torch.tensor(lengths, device=vectors.device)[:, None]
        # In one step: pad_sequence would copy each sentence apart, forward and backward.
        words = vectors.new_zeros(len(batch), max(lengths), vectors.shape[-1])
        words[present[:, 1:]] = vectors
        words = torch.cat([self.root.expand(len(batch), 1, -1), words], dim=1)
        dependent, head, *for_relations = self.project(words).split(self.sizes, dim=-1)
        arcs = (self.arc(dependent) @ head.mT).masked_fill(~present[:, None], -torch.inf)
        return arcs, for_relations[0], for_relations[1], present & (place > 0)

    def relations(self, dependent: Tensor, head: Tensor, real: Tensor, heads: Tensor) -> Tensor:
        """Each word's scores for the relation to its given head."""
        dependent = dependent[real]
        head = head[real.nonzero()[:, 0], heads]
        dependent, head = (F.pad(vector, (0, 1), value=1.0) for vector in (dependent, head))
        by_label = (dependent @ self.relation.flatten(1)).unflatten(1, self.relation.shape[1:])
        return (by_label * head[:, None]).sum(-1)

    def loss(self, batch: Sequence[Pieces], gold: Sequence[Tree]) -> Tensor:
        arcs, dependent, head, real = self(batch)
        heads = torch.tensor([h for tree in gold for h in tree.heads], device=arcs.device)
        answers = [universal(relation) for tree in gold for relation in tree.relations]
        labelling = _summed_loss(self.relations(dependent, head, real, heads), self.labels, answers)
        return F.cross_entropy(arcs[real], heads, reduction="sum") + labelling

    def predict(self, batch: Sequence[Pieces]) -> list[Parse]:
        arcs, dependent, head, real = self(batch)
        scores = arcs.float().log_softmax(-1).cpu().numpy()
        ends = [len(sentence.counts) + 1 for sentence in batch]
        trees = [best_tree(s[:end, :end]) for s, end in zip(scores, ends, strict=True)]
        heads = torch.tensor([h for tree in trees for h in tree], device=arcs.device)
        relations = _best_labels(self.relations(dependent, head, real, heads), self.labels, batch)
        return list(zip(trees, relations, strict=True))


class Tagger(nn.Module):
    """An entity tag for each word, read off its first subword."""

    def __init__(self, encoder: Encoder, train: Sequence[Tagged]) -> None:
        super().__init__()
        self.encoder = encoder
        self.labels = sorted({tag for s in train for tag in s.tags})
        self.output = _linear(encoder, self.labels)

    def forward(self, batch: Sequence[Pieces]) -> Tensor:
        return self.output(word_vectors(self.encoder, batch, first=True))

    def loss(self, batch: Sequence[Pieces], gold: Sequence[Tagged]) -> Tensor:
        return _summed_loss(self(batch), self.labels, [tag for s in gold for tag in s.tags])

    def predict(self, batch: Sequence[Pieces]) -> list[list[str]]:
        return _best_labels(self(batch), self.labels, batch)


class Classifier(nn.Module):
    """A topic for each sentence, read off the mean of its subwords: the sentence is one "word"."""

    def __init__(self, encoder: Encoder, train: Sequence[Labelled]) -> None:
        super().__init__()
        self.encoder = encoder
        self.labels = sorted({example.label for example in train})
        self.output = _linear(encoder, self.labels)

    def forward(self, batch: Sequence[Pieces]) -> Tensor:
        return self.output(word_vectors(self.encoder, batch))

    def loss(self, batch: Sequence[Pieces], gold: Sequence[Labelled]) -> Tensor:
        return _summed_loss(self(batch), self.labels, [example.label for example in gold])

    def predict(self, batch: Sequence[Pieces]) -> list[str]:
        return [label for (label,) in _best_labels(self(batch), self.labels, batch)]


def _linear(encoder: Encoder, labels: list[str]) -> nn.Module:
    return nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(encoder.config.hidden_size, len(labels)))


def best_tree(scores: np.ndarray) -> list[int]:
    """Each word's head, from `scores[dependent, head]`, where index 0 is the root."""
    scores = scores.astype(np.float64)
    finite = scores[np.isfinite(scores)]
    np.fill_diagonal(scores, -np.inf)
    # A good parser's best heads mostly form such a tree already. A tie would list a word twice.
    best = np.nonzero(scores[1:] == scores[1:].max(axis=1, keepdims=True))[1].tolist()
    if len(best) == len(scores) - 1 and best.count(0) == 1 and _find_cycle([0, *best]) is None:
        return best
    # Every tree pays this toll once, and a second arc from the root could never earn it back.
    scores[:, 0] -= 1 + len(scores) * (finite.max() - finite.min())

    # Chu-Liu-Edmonds: while the best heads form a cycle, treat the cycle as one word.
    contractions = []
    while True:
        heads = scores.argmax(axis=1)
        heads[0] = 0
        cycle = _find_cycle(heads.tolist())
        if cycle is None:
            break
        outside = np.ones(len(scores), bool)
        outside[cycle] = False
        rest = np.flatnonzero(outside)
        entering = scores[cycle][:, rest] - scores[cycle, heads[cycle]][:, None]
        leaving = scores[rest][:, cycle]
        smaller = np.full((len(rest) + 1, len(rest) + 1), -np.inf)
        smaller[:-1, :-1] = scores[rest][:, rest]
        smaller[-1, :-1] = entering.max(axis=0)
        smaller[:-1, -1] = leaving.max(axis=1)
        entry = cycle[entering.argmax(axis=0)]
        exit_ = cycle[leaving.argmax(axis=1)]
        contractions.append((heads, rest, entry, exit_))
        scores = smaller

    for larger, rest, entry, exit_ in reversed(contractions):
        from_cycle = heads[:-1] == len(rest)
        larger[rest] = np.where(from_cycle, exit_, rest[np.where(from_cycle, 0, heads[:-1])])
        larger[entry[heads[-1]]] = rest[heads[-1]]  # the one arc that breaks the cycle
        heads = larger
    return heads[1:].tolist()


def _find_cycle(heads: list[int]) -> np.ndarray | None:
    reached_from = [0] * len(heads)
    for start in range(1, len(heads)):
        word = start
        path = []
        while word and not reached_from[word]:
            reached_from[word] = start
            path.append(word)
            word = heads[word]
        if word and reached_from[word] == start:
            return np.array(path[path.index(word) :])
    return None
