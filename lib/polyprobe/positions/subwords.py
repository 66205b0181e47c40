"""A BPE tokenizer for each language, and text tokenized once into a memory-mapped store."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
START, PAD, END, UNKNOWN, MASK = range(len(SPECIAL))


def lines_of(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8") as file:
        yield from (line.rstrip("\n") for line in file)


def train_tokenizer(text: Path, vocabulary: int) -> Tokenizer:
    """BPE over characters: over bytes, a small vocabulary would be spent on spelling out Tamil."""
    tokenizer = Tokenizer(models.BPE(unk_token=SPECIAL[UNKNOWN]))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.Replace("\xad", "")]
    )
    # Punctuation stands alone and every word starts with ▁, so running text and a treebank's
    # ready-made words are cut in the same way.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", START), ("</s>", END)]
    )
    # The trainer would break ties between rare characters at random, so we name the alphabet.
    counts: Counter[str] = Counter()
    for line in islice(lines_of(text), 250_000):
        counts.update(line.replace(" ", ""))
    alphabet = {"▁", *(letter for letter, _ in counts.most_common(vocabulary // 2))} - {"\xad"}
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=list(SPECIAL),
        initial_alphabet=sorted(alphabet),
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    tokenizer.train([str(text)], trainer)
    tokenizer.encode_special_tokens = True
    return tokenizer


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # "<mask>" in a corpus is text like any other
    return tokenizer


def for_transformers(tokenizer: Tokenizer, max_length: int) -> Any:
    from transformers import PreTrainedTokenizerFast

    roles = ("cls_token", "pad_token", "sep_token", "unk_token", "mask_token")
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_max_length=max_length,
        **dict(zip(roles, SPECIAL, strict=True)),
    )


def write_store(lines: Iterable[str], tokenizer: Tokenizer, path: Path, max_length: int) -> None:
    """Write token ids, and where each sequence ends. A long line becomes several sequences."""
    room = max_length - 2
    end = 0
    with path.with_suffix(".ids").open("wb") as ids, path.with_suffix(".ends").open("wb") as ends:
        ends.write(np.int64(0).tobytes())
        for some in batched(lines, 2000):
            pieces = [
                line[i : i + room]
                for line in encode(tokenizer, list(some))
                for i in range(0, len(line), room)
            ]
            if pieces:
                bounds = end + np.cumsum([len(piece) for piece in pieces], dtype=np.int64)
                ids.write(np.concatenate(pieces, dtype=np.int32).tobytes())
                ends.write(bounds.tobytes())
                end = bounds[-1]


def encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [text.ids for text in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


class Store:
    """Sequences of token ids, read from disk as they are needed."""

    def __init__(self, path: Path) -> None:
        self.ids = np.asarray(np.memmap(path.with_suffix(".ids"), np.int32, "r"))
        self.ends = np.asarray(np.memmap(path.with_suffix(".ends"), np.int64, "r"))

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.ends[index] : self.ends[index + 1]]

    def lengths(self, indices: np.ndarray) -> np.ndarray:
        return self.ends[indices + 1] - self.ends[indices]
