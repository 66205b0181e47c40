"""Generated minimal pairs: how many, what counting scores, and how they compare with MultiBLiMP."""

import tempfile
from itertools import chain
from pathlib import Path

from polyprobe.corpora.conllu import Tree, read_conllu
from polyprobe.corpora.contrasts import Agreement, generate_pairs
from polyprobe.corpora.pairs import MinimalPair, read_minimal_pairs
from polyprobe.corpora.text import stream_lines
from polyprobe.io import sources
from polyprobe.positions import subwords
from polyprobe.positions.tasks.minimal_pairs import count_baselines

LANGUAGES = ("eu", "en", "he", "hu", "it", "ta", "tr")
WITH_TRAIN = ("en", "hu", "ta")  # as in the laptop profile


def treebank(language: str, split: str) -> list[Tree]:
    return read_conllu(sources.locate(f"source:ud/{language}/{split}")[0])


def counted(language: str, kinds: dict[str, list[MinimalPair]]) -> str:
    lines = chain(*(stream_lines(f"source:{name}/{language}") for name in ("hplt", "ntrex")))
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text.txt")
        text.write_text("\n".join(lines), encoding="utf-8")
        tokenizer = subwords.train_tokenizer(text, 2000)
        subwords.write_store(subwords.lines_of(text), tokenizer, text, 128)
        results = {k: count_baselines(subwords.Store(text), tokenizer, p) for k, p in kinds.items()}
    return "; ".join(
        f"{len(kinds[kind])} {kind}"
        + "".join(f", {name} {result['scores']['accuracy']:.2f}" for name, result in both.items())
        for kind, both in results.items()
    )


def letters(sentence: str) -> str:
    """MultiBLiMP writes "is n't" where the running text has "isn't"."""
    return "".join(filter(str.isalnum, sentence.lower()))


def all_swaps(trees: list[Tree]) -> list[MinimalPair]:
    """Before they are balanced and limited."""
    agreement = Agreement(trees)
    return [
        MinimalPair(" ".join(t.words), " ".join([*t.words[:i], form, *t.words[i + 1 :]]), feature)
        for t in trees
        if t.features
        for i, feature, form in agreement.violations(t)
    ]


def compared(language: str, ours: list[MinimalPair]) -> str:
    published = read_minimal_pairs(sources.locate(f"source:multiblimp/{language}")[0])
    theirs = {(letters(good), letters(bad)) for good, bad, _ in published}
    sentences = {good for good, _ in theirs}
    shared = [(letters(good), letters(bad)) for good, bad, _ in ours if letters(good) in sentences]
    both = {good for good, _ in shared}
    same = {good for good, _ in theirs.intersection(shared)}
    count = len({letters(pair.good) for pair in ours})
    return f"{count} sentences, {len(both)} in MultiBLiMP, {len(same)} with the same wrong form"


def of_kind(kind: str, pairs: list[MinimalPair]) -> list[MinimalPair]:
    return [pair for pair in pairs if pair.phenomenon.startswith(kind)]


def main() -> None:
    for language in LANGUAGES:
        test = treebank(language, "test")
        rest = treebank(language, "dev")
        rest += treebank(language, "train") if language in WITH_TRAIN else []
        pairs = generate_pairs(test, rest, 0)
        kinds = {kind: of_kind(kind, pairs) for kind in ("agreement", "order")}
        print(f"{language}: {counted(language, kinds)}")
        everywhere = generate_pairs(test + rest, [], 0)
        agreement = of_kind("agreement", everywhere)
        print(f"  all splits: {len(agreement)} agreement, {len(everywhere) - len(agreement)} order")
        if language in ("en", "tr"):
            print(f"  test: {compared(language, kinds['agreement'])}")
            print(f"  all swaps, all splits: {compared(language, all_swaps(test + rest))}")


if __name__ == "__main__":
    main()
