"""Generated languages, in which case and word order trade off by construction.

A clause has a subject, usually an object, sometimes a recipient and a place, and a verb that agrees
with its subject in number. Any noun can fill any role, so only order or case can tell who did what.
The fixed order is subject, recipient, object, adverb, verb, place.
"""

import random
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from polyprobe.corpora.conllu import Tree, format_conllu
from polyprobe.io.files import write_text

TOPICS = ("farming", "sailing", "trade", "war")
# How often a clause has the role, and the role's case suffix.
ROLES = {"nsubj": (1.0, "ak"), "iobj": (0.3, "ir"), "obj": (0.9, "et"), "obl": (0.4, "on")}
PLURAL = {"NOUN": "s", "VERB": "n"}
SPLITS = {"train": 600, "dev": 100, "test": 300}
TEXT_LINES = 6000
STEM = 4  # letters


class GeneratedWord(NamedTuple):
    form: str
    tag: str
    role: str  # of the phrase that the word is in
    relation: str
    entity: str = ""


class GeneratedSentence(NamedTuple):
    tree: Tree
    entities: list[str]
    topic: str
    ungrammatical: str  # the same words, but the verb has the wrong number


@dataclass(frozen=True)
class Grammar:
    KEYED_AT_DEFAULT = ("seed",)
    freedom: float  # the share of sentences whose phrases, and words within them, are shuffled
    case: float  # the share of noun phrases whose words carry a case suffix
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.freedom <= 1 and 0 <= self.case <= 1):
            raise ValueError("freedom and case must lie between 0 and 1")

    def sentences(self, count: int, purpose: str = "text") -> list[GeneratedSentence]:
        """Grammars with one seed say the same things, and differ only in order and case."""
        lexicon = self._lexicon()
        return [self._sentence(lexicon, f"{self.seed} {purpose} {i}") for i in range(count)]

    def treebank(self, count: int) -> list[Tree]:
        """Trees with lemmas, and with just those features that their forms show."""
        trees = [sentence.tree for sentence in self.sentences(count, "treebank")]
        return [
            t._replace(
                lemmas=[word[:STEM] for word in t.words], features=list(map(_features, t.words))
            )
            for t in trees
        ]

    def _lexicon(self) -> dict[str, list[str]]:
        syllables = ["".join(pair) for pair in product("bdfglmpvz", "aeiou")]
        stems = ["".join(pair) for pair in product(syllables, repeat=2)]
        random.Random(self.seed).shuffle(stems)
        sizes = {"DET": 3, "ADJ": 10, "VERB": 10, "ADV": 4, "given": 8, "family": 8}
        sizes |= dict.fromkeys(TOPICS, 8)
        return {kind: [stems.pop() for _ in range(size)] for kind, size in sizes.items()}

    def _sentence(self, lexicon: dict[str, list[str]], seed: str) -> GeneratedSentence:
        rng = random.Random(seed)
        topic = rng.choice(TOPICS)
        roles = [role for role, (share, _) in ROLES.items() if rng.random() < share]
        if "obj" not in roles and "iobj" in roles:  # alone, a recipient would look like an object
            roles.remove("iobj")
        built = [self._noun_phrase(lexicon, rng, role, topic) for role in roles]
        phrases = [words for words, _ in built]
        after_verb = [phrases.pop()] if "obl" in roles else []
        if rng.random() < 0.3:
            phrases.append([GeneratedWord(rng.choice(lexicon["ADV"]), "ADV", "advmod", "advmod")])
        stem = rng.choice(lexicon["VERB"])
        verb = stem
        wrong_verb = stem + PLURAL["VERB"]
        if built[0][1]:
            verb, wrong_verb = wrong_verb, verb
        phrases += [[GeneratedWord(verb, "VERB", "root", "root")], *after_verb]

        if rng.random() < self.freedom:
            rng.shuffle(phrases)
            for phrase in phrases:
                if not phrase[0].entity:  # a name keeps its order, as UD's `flat` demands
                    rng.shuffle(phrase)
        words = [word for phrase in phrases for word in phrase]

        place = {word.role: i for i, word in enumerate(words, 1) if word.relation == word.role}
        heads = [place["root" if word.relation == word.role else word.role] for word in words]
        heads[place["root"] - 1] = 0
        forms, tags, _, relations, entities = map(list, zip(*words, strict=True))
        wrong = " ".join(wrong_verb if word.tag == "VERB" else word.form for word in words)
        return GeneratedSentence(
            Tree(forms, tags, heads, relations), [tag or "O" for tag in entities], topic, wrong
        )

    def _noun_phrase(
        self, lexicon: dict[str, list[str]], rng: random.Random, role: str, topic: str
    ) -> tuple[list[GeneratedWord], bool]:
        """The phrase's words, and whether it is plural."""
        suffix = ROLES[role][1] if rng.random() < self.case else ""

        def word(
            kind: str, tag: str, relation: str, entity: str = "", number: str = ""
        ) -> GeneratedWord:
            return GeneratedWord(
                rng.choice(lexicon[kind]) + number + suffix, tag, role, relation, entity
            )

        if rng.random() < 0.2:
            entity = "LOC" if role == "obl" else "PER"  # places are named after people
            name = [word("given", "PROPN", role, f"B-{entity}")]
            if rng.random() < 0.5:
                name.append(word("family", "PROPN", "flat", f"I-{entity}"))
            return name, False
        plural = rng.random() < 0.4
        modifiers = [word("DET", "DET", "det")] if rng.random() < 0.5 else []
        modifiers += [word("ADJ", "ADJ", "amod")] if rng.random() < 0.5 else []
        field = topic if rng.random() < 0.8 else rng.choice(TOPICS)
        return [*modifiers, word(field, "NOUN", role, number=PLURAL["NOUN"] * plural)], plural


def _features(word: str) -> str:
    ending = word[STEM:]
    cases = [f"Case={role}" for role, (_, suffix) in ROLES.items() if ending.endswith(suffix)]
    number = ["Number=Plur"] if ending[:1] in PLURAL.values() else []
    return "|".join(cases + number) or "_"


def write_language(grammar: Grammar, folder: Path) -> None:
    """Write text and every task's files, in the formats that real data comes in."""

    def text(sentence: GeneratedSentence) -> str:
        return " ".join(sentence.tree.words)

    def tagged(sentence: GeneratedSentence) -> str:
        pairs = zip(sentence.tree.words, sentence.entities, strict=True)
        return "".join(f"{word}\t{tag}\n" for word, tag in pairs) + "\n"

    files = {"text.txt": "".join(text(s) + "\n" for s in grammar.sentences(TEXT_LINES))}
    for split, count in SPLITS.items():
        sentences = grammar.sentences(count, split)
        files[f"{split}.conllu"] = format_conllu([s.tree for s in sentences])
        files[f"{split}.bio"] = "".join(map(tagged, sentences))
        rows = (f"{s.topic}\t{text(s)}\n" for s in sentences)
        files[f"{split}.tsv"] = "category\ttext\n" + "".join(rows)
    rows = (f"{text(s)}\t{s.ungrammatical}\n" for s in grammar.sentences(SPLITS["test"], "pairs"))
    files["pairs.tsv"] = "sen\twrong_sen\n" + "".join(rows)
    for name, content in files.items():
        write_text(folder / name, content)
