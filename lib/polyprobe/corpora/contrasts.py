"""Minimal pairs generated from a treebank: a verb that fails to agree, or two words out of order.

No rule is written for any language. An edit is made only where the treebank shows the good form to
be all but obligatory.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from polyprobe.corpora.agreement import Agreement
from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.pairs import MinimalPair

SHORT, LONGEST = 20, 30  # words: longer sentences are used last, or never
PER_FEATURE = 100  # agreement pairs, at most
ORDER_PAIRS = 200
# Turned round, these give no other phrase. A compound, a name or a conjunction often would,
# and a subject or an object can move in languages whose treebanks hardly ever show it.
ORDERED = ("amod", "aux", "case", "cop", "det", "mark", "nummod")
FIXED, EVIDENCE = 0.98, 20  # an order's share, among at least so many arcs


class Swap(NamedTuple):
    pair: MinimalPair
    right: str
    wrong: str


def generate_pairs(
    trees: Sequence[Tree], lexicon_trees: Sequence[Tree] = (), seed: int = 0
) -> list[MinimalPair]:
    """Pairs from the sentences of `trees`. Forms, frequencies and rules come from both arguments.

    Within each phenomenon, the more frequent words win exactly half of the pairs, and so does the
    shorter sentence, if ties count half. Sentences without lemmas or features give no pairs.
    """
    known, rng = [*trees, *lexicon_trees], random.Random(seed)
    usable = [t for t in trees if t.lemmas and t.features and len(t.words) <= LONGEST]
    rng.shuffle(usable)
    usable.sort(key=lambda tree: max(len(tree.words), SHORT))
    return _agreement_pairs(usable, known) + _order_pairs(usable, known)


def _agreement_pairs(trees: list[Tree], known: list[Tree]) -> list[MinimalPair]:
    agreement = Agreement(known)
    swaps: dict[str, list[Swap]] = defaultdict(list)
    made = set()  # "has" → "have" is wrong in number and in person, but is one pair
    for tree in trees:
        for i, feature, wrong in agreement.violations(tree):
            pair = _edited(tree, {i: wrong}, f"agreement: {feature}")
            if _stands_alone(tree, i) and pair[:2] not in made:
                made.add(pair[:2])
                swaps[feature].append(Swap(pair, tree.words[i], wrong))
    frequency = Counter(word.lower() for tree in known for word in tree.words)
    return [p for name in sorted(swaps) for p in _balanced(swaps[name], frequency)[:PER_FEATURE]]


def _balanced(swaps: list[Swap], frequency: Counter[str]) -> list[MinimalPair]:
    """Couples of pairs whose shortcuts cancel out. A swap that finds no partner is dropped.

    Best is the very opposite (is → are, are → is), which cancels under any count of words or
    subwords. Next is one that moves frequency and length each the other way.
    """

    def forms(right: str, wrong: str) -> object:
        return right, wrong

    def signs(right: str, wrong: str) -> object:
        changes = frequency[wrong] - frequency[right], len(wrong) - len(right)
        return tuple((change > 0) - (change < 0) for change in changes)

    couples: list[MinimalPair] = []
    for key in (forms, signs):
        waiting: dict[object, list[Swap]] = defaultdict(list)
        for swap in swaps:
            if partners := waiting[key(swap.wrong, swap.right)]:
                couples += [partners.pop(0).pair, swap.pair]
            else:
                waiting[key(swap.right, swap.wrong)].append(swap)
        taken = set(couples)
        swaps = [swap for swap in swaps if swap.pair not in taken]
    return couples


def _order_pairs(trees: list[Tree], known: list[Tree]) -> list[MinimalPair]:
    """A word changes places with its head. The words stay the same, so frequency and length tie."""
    sides = Counter((kind, i < head) for tree in known for i, head, kind in _arcs(tree))
    by_relation: dict[str, dict[MinimalPair, None]] = defaultdict(dict)
    for tree in trees:
        for i, head, kind in _arcs(tree):
            usual, other = sides[kind, i < head], sides[kind, i > head]
            if usual >= max(EVIDENCE, FIXED * (usual + other)) and _can_trade(tree, i, head):
                relation = kind[0].partition(":")[0]
                traded = {i: tree.words[head], head: tree.words[i]}
                by_relation[relation][_edited(tree, traded, f"order: {relation}")] = None
    in_turn = chain.from_iterable(zip_longest(*(by_relation[r] for r in sorted(by_relation))))
    return sorted(list(filter(None, in_turn))[:ORDER_PAIRS], key=lambda pair: pair.phenomenon)


def _arcs(tree: Tree) -> Iterator[tuple[int, int, tuple[str, str, str]]]:
    """Dependent and head, from 0, and the arc's kind."""
    for i, (head, relation) in enumerate(zip(tree.heads, tree.relations, strict=True)):
        if head and relation.partition(":")[0] in ORDERED:
            yield i, head - 1, (relation, tree.tags[i], tree.tags[head - 1])


def _can_trade(tree: Tree, i: int, head: int) -> bool:
    first = min(i, head)
    opens = not any(map(str.isalnum, "".join(tree.words[:first])))
    return (
        abs(i - head) == 1
        and i + 1 not in tree.heads
        and tree.tags[i] != tree.tags[head]
        and tree.words[i] != tree.words[head]
        and not (opens and tree.words[first][:1].isupper())  # the capital would give it away
        and _stands_alone(tree, i)
        and _stands_alone(tree, head)
    )


def _stands_alone(tree: Tree, i: int) -> bool:
    """Whether the word is written as it is, and is not joined to another: not "is" in "isn't"."""
    written = _written(tree)
    before, after = "".join(written[:i]), "".join(written[i:]).removeprefix(tree.words[i])
    joined = any(c.isalnum() or c in "'’-" for c in before[-1:] + after[:1])
    return written[i].rstrip() == tree.words[i] and tree.words[i][:1].isalnum() and not joined


def _written(tree: Tree) -> Sequence[str]:
    return tree.written or [f"{word} " for word in tree.words]


def _edited(tree: Tree, changes: dict[int, str], phenomenon: str) -> MinimalPair:
    good = _written(tree)
    bad = list(good)
    for i, word in changes.items():
        bad[i] = word + good[i].removeprefix(tree.words[i])
    return MinimalPair("".join(good).strip(), "".join(bad).strip(), phenomenon)
