"""Generated minimal pairs. The small treebanks here are model-labelled."""

from collections import Counter

import numpy as np
import pytest
from conftest import real_file, write

from polyprobe.corpora.conllu import Tree, format_conllu, read_conllu
from polyprobe.corpora.contrasts import generate_pairs
from polyprobe.corpora.grammar import Grammar
from polyprobe.errors import InputError
from polyprobe.experiments.scores import score_rows

SING, PLUR = "Number=Sing", "Number=Plur"


def tree(*words):
    """Each word is its form, lemma, tag, features, head and relation."""
    forms, lemmas, tags, features, heads, relations = map(list, zip(*words, strict=True))
    return Tree(forms, tags, heads, relations, lemmas, features)


def clause(noun, number, verb, marked=None, relation="nsubj", lemma="run"):
    return tree(
        (noun, noun, "NOUN", number, 2, relation),
        (verb, lemma, "VERB", marked or number, 0, "root"),
    )


LEXICON = [clause("dog", SING, "runs"), clause("dogs", PLUR, "run")] * 20
CATS = [clause("cat", SING, "runs"), clause("cats", PLUR, "run")]


def test_a_verb_is_swapped_both_ways():
    assert set(generate_pairs(CATS, LEXICON, 0)) == {
        ("cat runs", "cat run", "agreement: Number"),
        ("cats run", "cats runs", "agreement: Number"),
    }


COORDINATED = tree(
    ("cat", "cat", "NOUN", SING, 3, "nsubj"),
    ("dog", "dog", "NOUN", SING, 1, "conj"),
    ("runs", "run", "VERB", SING, 0, "root"),
)


@pytest.mark.parametrize(
    ("trees", "more"),
    [
        (CATS[:1], []),
        ([clause("cat", SING, "runs", relation="obj"), CATS[1]], []),
        ([COORDINATED, CATS[1]], []),
        (CATS, [clause("dogs", PLUR, "runs", SING)] * 9),
        (CATS, [clause("dog", SING, "run", f"Mood=Sub|{SING}")]),
        ([clause("cat", SING, "ate", lemma="eat"), clause("cats", PLUR, "et", lemma="eat")], []),
    ],
    ids=["unbalanced", "no subject", "coordinated", "optional", "syncretic", "a rare spelling"],
)
def test_no_pair_is_made_where_the_swap_proves_nothing(trees, more):
    assert generate_pairs(trees, LEXICON + more, 0) == []


def test_a_layered_feature_follows_the_argument_in_its_case():
    def basque(subject, thing, verb, ergative):
        return tree(
            (subject, "x", "NOUN", f"Case=Erg|Number={ergative}", 3, "nsubj"),
            (thing, "y", "NOUN", f"Case=Abs|{SING}", 3, "obj"),
            (verb, "ukan", "VERB", f"Number[abs]=Sing|Number[erg]={ergative}", 0, "root"),
        )

    trees = [basque("katuak", "ura", "du", "Sing"), basque("katuek", "ura", "dute", "Plur")]
    assert {pair[1:] for pair in generate_pairs(trees, trees * 10, 0)} == {
        ("katuak ura dute", "agreement: Number[erg]"),
        ("katuek ura du", "agreement: Number[erg]"),
    }


def test_only_a_fixed_order_is_turned_round():
    def phrase(first, tag, relation):
        return tree((first, first, tag, "_", 2, relation), ("cat", "cat", "NOUN", SING, 0, "root"))

    after = tree(("cat", "cat", "NOUN", SING, 0, "root"), ("old", "old", "ADJ", "_", 1, "amod"))
    trees = [phrase("a", "DET", "det"), phrase("A", "DET", "det"), phrase("old", "ADJ", "amod")]
    assert generate_pairs(trees, trees * 30 + [after] * 3, 0) == [("a cat", "cat a", "order: det")]
    assert [len(generate_pairs(trees[:1] * arcs)) for arcs in (19, 20)] == [0, 1]


ROWS = """1-2 Del _ _ _ _ _ _ _ _
1 De de ADP _ _ 3 case _ _
2 el el DET _ Definite=Def 3 det _ _
3 mar mar NOUN _ Number=Sing 4 obl _ _
4 vino venir VERB _ _ 0 root _ _
5 una uno DET _ _ 6 det _ _
6 ola ola NOUN _ _ 4 nsubj _ SpaceAfter=No
7 . . PUNCT _ _ 4 punct _ _
""".replace(" ", "\t")


def test_sentences_are_spelt_as_in_running_text(tmp_path):
    trees = read_conllu(write(tmp_path / "a.conllu", ROWS))
    assert generate_pairs(trees, trees * 20, 0) == [
        ("Del mar vino una ola.", "Del mar vino ola una.", "order: det")
    ]
    (again,) = read_conllu(write(tmp_path / "b.conllu", format_conllu(trees)))
    assert again[:6] == trees[0][:6] and again.features[2] == SING and again.lemmas[3] == "venir"


def test_a_treebank_without_lemmas_gives_no_pairs():
    trees = [sentence.tree for sentence in Grammar(0, 1).sentences(50)]
    assert generate_pairs(trees, trees, 0) == []


def test_a_treebank_without_its_text_is_refused(tmp_path):
    def treebank(*forms):
        trees = [Tree([form], ["X"], [0], ["root"]) for form in forms]
        return write(tmp_path / "a.conllu", format_conllu(trees))

    assert len(read_conllu(treebank("_", "a", "b"))) == 3
    with pytest.raises(InputError, match=r"a\.conllu: .*forms"):
        read_conllu(treebank("_", "_", "."))


@pytest.mark.parametrize("language", ["eu", "en", "he", "hu", "it", "ta", "tr"])
def test_frequency_and_length_are_at_chance_in_real_treebanks(language):
    test, dev = (read_conllu(real_file(f"ud/{language}/{split}")) for split in ("test", "dev"))
    pairs = generate_pairs(test, dev, 0)
    assert len({pair[:2] for pair in pairs}) == len(pairs) >= (100 if language == "ta" else 200)
    assert pairs == generate_pairs(test, dev, 0) and all(good != bad for good, bad, _ in pairs)
    frequency = Counter(word.lower() for tree in test + dev for word in tree.words)
    shortcuts = Counter()
    for good, bad, phenomenon in pairs:
        shortcuts[phenomenon, "length"] += np.sign(len(good) - len(bad))
        if phenomenon.startswith("agreement"):
            ((right, wrong),) = (
                [word.strip(".,:;!?\"'()…“”«»") for word in words]
                for words in zip(good.split(), bad.split(), strict=True)
                if words[0] != words[1]
            )
            shortcuts[phenomenon, "frequency"] += np.sign(frequency[right] - frequency[wrong])
        else:
            assert sorted(good) == sorted(bad)
    assert not any(shortcuts.values())


def test_swaps_and_agreement_are_never_pooled():
    rows = {"agreement: Number": (30, 0.6), "agreement: Person": (10, 1.0), "order: det": (60, 0.5)}
    phenomena = {name: {"pairs": n, "accuracy": share} for name, (n, share) in rows.items()}
    result = {"scores": {"accuracy": 0.58}, "pairs": 100, "phenomena": phenomena}
    (score,) = score_rows(result)
    assert (score["value"], score["pairs"]) == (pytest.approx(0.7), 40)
