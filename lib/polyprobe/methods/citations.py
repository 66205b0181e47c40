"""What to cite for a model or a data set, from the bundled references.bib."""

import re
from functools import cache
from typing import NamedTuple

from polyprobe.io.files import DATA

# By the whole of a hub name, since a look-alike such as bert-base-german-cased has other authors.
MODELS = {
    r"(google-bert/)?bert-(base|large)-((multilingual-)?(un)?cased|chinese)": "devlin2019bert",
    r"(distilbert/)?distilbert-base-(multilingual-)?(un)?cased": "sanh2019distilbert",
    r"(albert/)?albert-(base|x{0,2}large)-v[12]": "lan2019albert",
    r"(FacebookAI/)?roberta-(base|large)": "liu2019roberta",
    r"(FacebookAI/)?xlm-roberta-(base|large)": "conneau2020xlmr",
    r"dccuchile/bert-base-spanish-wwm-(un)?cased": "canete2020beto",
    r"dccuchile/(albert-\w+-spanish|distilbert-base-spanish-uncased)": "canete2022albeto",
    r"PlanTL-GOB-ES/roberta-(base|large)-bne": "gutierrez2022maria",
    r"(openai-community/)?gpt2(-medium|-large|-xl)?": "radford2019gpt2",
    r"sentence-transformers/paraphrase-multilingual-[\w-]+": "reimers2020multilingual",
}


class Credit(NamedTuple):
    title: str
    what: str  # and who labelled it
    keys: str


# By the first part of a name in sources.csv.
DATA_SETS = {
    "raw-c": Credit(
        "RAW-C",
        "pairs of English sentences with an ambiguous word, rated for relatedness by its authors' "
        "participants",
        "trott2021rawc",
    ),
    "saw-c": Credit(
        "SAW-C",
        "pairs of Spanish sentences with an ambiguous word, rated for relatedness by its authors' "
        "participants",
        "riviere2025sawc",
    ),
    "comedi": Credit(
        "CoMeDi",
        "pairs of a word's uses in natural text, rated by the annotators of the word usage graphs "
        "that it is built from",
        "schlechtweg2025comedi",
    ),
    "ud": Credit(
        "Universal Dependencies 2.15",
        "dependency trees, labelled by each treebank's annotators",
        "demarneffe2021ud zeman2024ud",
    ),
    "sib200": Credit("SIB-200", "sentences with its annotators' topic labels", "adelani2024sib"),
    "wikiann": Credit(
        "WikiANN",
        "named entities, labelled automatically from Wikipedia's links",
        "pan2017wikiann rahimi2019transfer",
    ),
    "multiblimp": Credit(
        "MultiBLiMP", "minimal pairs, made automatically from treebanks", "jumelet2025multiblimp"
    ),
    "blimp": Credit("BLiMP", "English minimal pairs, made from templates", "warstadt2020blimp"),
    "turblimp": Credit("TurBLiMP", "its authors' Turkish minimal pairs", "basar2025turblimp"),
    "clams": Credit("CLAMS", "minimal pairs, made from grammars", "mueller2020clams"),
    "bl2mp": Credit("BL2MP", "Basque minimal pairs, from students' errors", "urbizu2024bl2mp"),
    "cc100": Credit("CC-100", "a sample of web text", "conneau2020xlmr wenzek2020ccnet"),
    "hplt": Credit("HPLT v2", "a sample of web text", "burchell2025hplt"),
    "ntrex": Credit("NTREX", "English news text and its translations", "federmann2022ntrex"),
    "fineweb": Credit("FineWeb", "English web text", "penedo2024fineweb"),
    "fineweb-2": Credit("FineWeb-2", "web text", "penedo2025fineweb2"),
    "grambank": Credit("Grambank", "word-order features, from its coders", "skirgard2023grambank"),
}
# Other names of the same data, in sources.csv and on the hub.
SAME_DATA = {
    "panx": "wikiann",
    "unimelb-nlp/wikiann": "wikiann",
    "jumelet/multiblimp": "multiblimp",
    "HuggingFaceFW/fineweb": "fineweb",
    "HuggingFaceFW/fineweb-2": "fineweb-2",
}


def key_for_model(hub_name: str) -> str | None:
    return next((key for names, key in MODELS.items() if re.fullmatch(names, hub_name)), None)


@cache
def bib_entries() -> dict[str, str]:
    """Each entry's text, by its key."""
    text = (DATA / "references.bib").read_text(encoding="utf-8")
    return {entry[1]: entry[0] for entry in re.finditer(r"(?ms)^@\w+\{(\w+),$.*?^\}$", text)}


def authors_and_year(key: str) -> tuple[str, str]:
    """As running text has them: "Trott & Bergen" or "Devlin et al.", and "2019"."""
    fields = dict(re.findall(r"(?m)^ +(\w+) = \{(.*)\},$", bib_entries()[key]))
    families = [author.partition(",")[0].strip("{}") for author in fields["author"].split(" and ")]
    authors = f"{families[0]} et al." if len(families) > 2 else " & ".join(families)
    return authors, fields["year"]


class Citations:
    """Gives citations for a text, and remembers them for its bibliography."""

    def __init__(self) -> None:
        self.keys: set[str] = set()

    def __call__(self, *keys: str) -> str:
        """As in "(Conneau et al., 2020; Wenzek et al., 2020)"."""
        self.keys.update(keys)
        works = [", ".join(authors_and_year(key)) for key in keys]
        return f"({'; '.join(works)})"

    def in_text(self, key: str) -> str:
        """As in "Trott & Rivière (2026)"."""
        self.keys.add(key)
        authors, year = authors_and_year(key)
        return f"{authors} ({year})"

    def as_bibtex(self) -> str:
        return "".join(f"\n{bib_entries()[key]}\n" for key in sorted(self.keys))
