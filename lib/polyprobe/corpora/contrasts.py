"""Minimal pairs generated from a treebank: a verb that fails to agree, or two words out of order.

No rule is written for any language. An edit is made only where the treebank shows the good form to
be all but obligatory.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, permutations, product, zip_longest
from os.path import commonprefix
from typing import NamedTuple

from polyprobe.corpora.conllu import Tree
from polyprobe.corpora.pairs import MinimalPair

SHORT = 20  # words: longer sentences are used last
LONGEST = 30  # words: longer sentences are never used
PER_FEATURE = 100  # agreement pairs, at most
ORDER_PAIRS = 200
# Turned round, these give no other phrase. A compound, a name or a conjunction often would,
# and a subject or an object can move in languages whose treebanks hardly ever show it.
ORDERED = ("amod", "aux", "case", "cop", "det", "mark", "nummod")
FIXED = 0.98  # the share of an order that counts as fixed
FEWEST_ARCS = 20  # on which that share must rest
# A layer says which argument is meant: Basque has Number[abs], Number[erg] and Number[dat].
AGREES = re.compile(r"(Number|Person|Gender)(?:\[(abs|erg|dat|subj|obj)\])?")
ARGUMENTS = ("nsubj", "obj", "iobj")
MAX_EXCEPTIONS = 0.1  # how often the wrong value may occur
FEWEST_USES = 10  # on which that share must rest
WELL_ATTESTED = 5  # uses of each form, if no other verb changes in the same way

type Features = dict[str, frozenset[str]]  # a form may have several values: Gender=Fem,Masc
type Paradigm = dict[str, Counter[str]]  # for each cell, named by its features, the forms in it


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
    known = [*trees, *lexicon_trees]
    rng = random.Random(seed)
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
            usual = sides[kind, i < head]
            other = sides[kind, i > head]
            if usual >= max(FEWEST_ARCS, FIXED * (usual + other)) and _can_trade(tree, i, head):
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
    before = "".join(written[:i])
    after = "".join(written[i:]).removeprefix(tree.words[i])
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


class Link(NamedTuple):
    """A verb's feature, and the value that its controller calls for."""

    verb: int
    feature: str
    value: str
    setting: tuple[object, ...]  # links in one setting are taken to follow one rule


class Agreement:
    def __init__(self, trees: Sequence[Tree]) -> None:
        self.paradigms: dict[tuple[str, str], Paradigm] = defaultdict(lambda: defaultdict(Counter))
        self.readings: dict[str, set[str]] = defaultdict(set)  # a form's features, in any use
        self.values: dict[object, Counter[frozenset[str]]] = defaultdict(Counter)
        for tree in (tree for tree in trees if tree.features):
            for i in _verbs(tree):
                word = tree.words[i]
                cell = tree.features[i]
                self.readings[word.lower()].add(cell)
                if word == word.lower() and word[:1].isalpha():
                    self.paradigms[tree.lemmas[i], tree.tags[i]][cell][word] += 1
            for link in _links(tree):
                self.values[link.setting][_parse(tree.features[link.verb])[link.feature]] += 1
        self.verbs_that_change_so = Counter(
            (one, other, _change(*forms))
            for paradigm in self.paradigms.values()
            for one, other in permutations(paradigm, 2)
            if _contrast(one, other)
            for forms in product(paradigm[one], paradigm[other])
        )

    def violations(self, tree: Tree) -> Iterator[tuple[int, str, str]]:
        """A verb's place, a feature, and a form whose value of it the controller forbids."""
        for link in _links(tree):
            word = tree.words[link.verb]
            cell = tree.features[link.verb]
            paradigm = self.paradigms[tree.lemmas[link.verb], tree.tags[link.verb]]
            if link.value not in _parse(cell)[link.feature] or word not in paradigm.get(cell, ()):
                continue
            for other in paradigm:
                if (
                    _contrast(cell, other) == link.feature
                    and self._forbids(link, _parse(other)[link.feature])
                    and (form := self._counterpart(word, paradigm, cell, other))
                    and not self._could_be(form, cell, link.feature)
                    and not self._could_be(word, other, link.feature)
                ):
                    yield link.verb, link.feature, form

    def _forbids(self, link: Link, wrong: frozenset[str]) -> bool:
        """Turkish, for one, lets a plural noun have a singular verb."""
        seen = self.values[link.setting]
        exceptions = sum(n for got, n in seen.items() if got & wrong and link.value not in got)
        return seen.total() >= FEWEST_USES and exceptions <= MAX_EXCEPTIONS * seen.total()

    def _counterpart(self, word: str, paradigm: Paradigm, cell: str, other: str) -> str | None:
        """A cell may hold slips, and forms that differ in something that is not annotated, as
        Basque tenses do. So the two must be each other's nearest, and be regular or common."""
        form = _nearest(word, paradigm[other])
        regular = self.verbs_that_change_so[cell, other, _change(word, form)] > 1
        common = min(paradigm[cell][word], paradigm[other][form]) >= WELL_ATTESTED
        return form if _nearest(form, paradigm[cell]) == word and (regular or common) else None

    def _could_be(self, form: str, cell: str, feature: str) -> bool:
        """Syncretism: in some use, in whatever tense or mood, this form agrees as the cell does."""
        wanted = {name: values for name, values in _parse(cell).items() if AGREES.fullmatch(name)}
        return any(
            feature in reading
            and all(reading[name] & wanted[name] for name in reading.keys() & wanted)
            for reading in map(_parse, self.readings[form])
        )


@cache
def _parse(features: str) -> Features:
    pairs = (feature.partition("=") for feature in features.split("|"))
    return {name: frozenset(values.split(",")) for name, _, values in pairs if values}


@cache
def _contrast(cell: str, other: str) -> str | None:
    """The agreement feature in which two cells differ, if they differ in nothing else."""
    one = _parse(cell)
    two = _parse(other)
    differing = [name for name in one if not one[name] & two.get(name, frozenset())]
    alone = one.keys() == two.keys() and len(differing) == 1
    return differing[0] if alone and AGREES.fullmatch(differing[0]) else None


def _change(word: str, form: str) -> tuple[str, str]:
    """What is left of each without their common start and end."""
    for _ in ("start", "end"):
        shared = len(commonprefix([word, form]))
        word = word[shared:][::-1]
        form = form[shared:][::-1]
    return word, form


def _nearest(word: str, forms: Counter[str]) -> str:
    usual = (form for form, n in forms.items() if 20 * n >= max(forms.values()))
    return min(usual, key=lambda form: (len("".join(_change(word, form))), -forms[form], form))


def _verbs(tree: Tree) -> list[int]:
    """Without imperatives: beside one, a subject can be read as the person addressed."""
    verbs = (i for i, tag in enumerate(tree.tags) if tag in ("VERB", "AUX"))
    plain = (i for i in verbs if not re.search("Typo=Yes|Mood=Imp", tree.features[i]))
    return [i for i in plain if tree.lemmas[i] != "_"]


def _links(tree: Tree) -> Iterator[Link]:
    below = defaultdict(list)
    for i, head in enumerate(tree.heads):
        below[head - 1].append(i)
    relations = [relation.partition(":")[0] for relation in tree.relations]
    for verb in _verbs(tree):
        predicate = tree.heads[verb] - 1 if relations[verb] in ("aux", "cop") else verb
        arguments = [i for i in below[predicate] if relations[i] in ARGUMENTS]
        verb_features = _parse(tree.features[verb])
        agreeing = list(filter(None, map(AGREES.fullmatch, verb_features)))
        for feature, name, layer in (match.group(0, 1, 2) for match in agreeing):
            if layer in ("abs", "erg", "dat"):
                controllers = [i for i in arguments if f"Case={layer.title()}" in tree.features[i]]
            else:
                relation = "obj" if layer == "obj" else "nsubj"
                controllers = [i for i in arguments if relations[i] == relation]
            # "Ann and Bo" and "ten miles" need not agree as their head does.
            if len(controllers) != 1 or {"conj", "nummod"} & {
                relations[i] for i in below[controllers[0]]
            }:
                continue
            value = _value(tree, controllers[0], name)
            # A copula may follow its predicate: Italian "il problema sono i soldi".
            rival = _value(tree, predicate, name) if relations[verb] == "cop" else None
            if value and (rival in (None, value) or name == "Person"):
                case = _parse(tree.features[controllers[0]]).get("Case")
                rest = [verb_features[m[0]] for m in agreeing if m[2] == layer and m[1] != name]
                yield Link(
                    verb,
                    feature,
                    value,
                    (feature, value, case, verb_features.get("VerbForm"), *rest),
                )


def _value(tree: Tree, i: int, name: str) -> str | None:
    """A controller's one value of a feature. "Who" has that of its antecedent, so none."""
    features = _parse(tree.features[i])
    is_noun = tree.tags[i] in ("NOUN", "PROPN")
    if not (is_noun or tree.tags[i] == "PRON") or {"Rel", "Int"} & set(
        features.get("PronType", ())
    ):
        return None
    values = features.get(name, {"3"} if is_noun and name == "Person" else ())
    return next(iter(values)) if len(values) == 1 else None
