"""Tokenizing and all the subword measures, on laptop's English repeated to 250,000 lines."""

import tempfile
from itertools import chain, cycle, islice
from pathlib import Path

from timing import peak_gb, seconds

from polyprobe.corpora.text import stream_lines
from polyprobe.positions.subwords import train_tokenizer
from polyprobe.typology.subword_measures import corpus_measures, read_subwords


def main() -> None:
    text = list(chain(stream_lines("source:hplt/en"), stream_lines("source:ntrex/en")))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text("\n".join(text), encoding="utf-8")
        tokenizer = train_tokenizer(Path(folder, "text"), vocabulary=2000)
    lines = list(islice(cycle(text), 250_000))
    taken = seconds(lambda: corpus_measures(read_subwords(tokenizer, lines)))
    print(
        f"{len(lines):,} lines, {sum(map(len, lines)):,} characters: {taken:.1f} s, "
        f"{peak_gb():.2f} GB"
    )


if __name__ == "__main__":
    main()
