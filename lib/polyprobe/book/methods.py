"""methods.md and references.bib: what a run did, in sentences for a paper, and what to cite."""

import re
import sys
from collections import defaultdict
from pathlib import Path

from polyprobe.book import earlier
from polyprobe.book.citations import Citations
from polyprobe.book.materials import as_code, describe_data, describe_models
from polyprobe.book.procedures import describe_measures, describe_training, has_pretrained
from polyprobe.book.usage import Usage
from polyprobe.book.wording import as_text, listed
from polyprobe.experiments.steps import Row
from polyprobe.io.files import digest, write_text
from polyprobe.jobs import stored_results

# A file's first line. Its checksum of the rest tells our text from a user's edits.
SIGNATURES = {
    ".md": "<!-- Written by polyprobe, and again after each run. Edit a copy. Checksum: {} -->",
    ".bib": "% Written by polyprobe, and again after each run. Edit a copy. Checksum: {}",
}
OF_DISAMBIGUATION = ("r2", "best_r2", "isotropy", "natural_text", "interventions", "sharing")
OF_POSITIONS = ("typology", "tradeoff", "sweep", "word_parser", "order_by_task")
WITH_SKLEARN = ("scores", "probing", "word_probing", "order_by_task")


def write_methods(folder: Path) -> None:
    """From what is in a run's folder. They name only what the run has really used."""
    run = Usage(folder)
    cite = Citations()
    sections = {
        "Models": describe_models(run, cite),
        "Data": describe_data(run, cite),
        "Training": describe_training(run, cite),
        "Measures": describe_measures(run, cite),
        "Tests": _tests(run, cite),
    }
    paragraphs = ["# Methods", _preface(run)]
    if any(sections.values()):
        sections["What was computed"] = _computed(run)
        sections["Software"] = _software(run, cite)
        sections["References"] = _references(cite)
    else:
        paragraphs.append("This run has measured nothing yet.")
    for title, section in sections.items():
        if section:
            paragraphs += [f"## {title}", *section]
    _save(folder, "methods.md", "\n" + "\n\n".join(paragraphs) + "\n")
    _save(folder, "references.bib", cite.as_bibtex())


def _preface(run: Usage) -> str:
    preface = (
        f"This is what the run of the profile {as_code(run.profile)} has done so far. Anything in "
        "bold is for you to complete. `provenance.json` has every setting, seed and checksum."
    )
    if run.has_own_notebooks:
        preface += " **You must describe the analyses in your own notebooks.**"
    return preface


def _computed(run: Usage) -> list[str]:
    if not run.has_stored_results:
        return run.account
    made_with = stored_results.index()["made_with"]
    libraries = ("polyprobe", "torch", "transformers")
    versions = listed(f"{name} {made_with[name]}" for name in libraries)
    return [
        *run.account,
        f"polyprobe's developers computed the stored results on a CPU, with {versions}, and with "
        "the data, models and settings described above.",
    ]


def _tests(run: Usage, cite: Citations) -> list[str]:
    claims = run.tested_claims()
    if not claims:
        return []
    by_test = defaultdict(list)
    for row in claims:
        by_test[row.get("test", "")].append(as_text(row["claim"]))
    items = []
    for test, texts in by_test.items():
        items.append(f"- {_test_in_words(test)}:")
        items += [f"  - {text}" for text in dict.fromkeys(texts)]
    return [
        "We tested these claims, each by an estimate and its 95% interval:",
        "\n".join(items),
        " ".join(_rules(run, claims, cite)),
    ]


def _test_in_words(test: str) -> str:
    if not test:  # earlier releases did not record it
        return "**You must name the tests of these, which notebook 09 shows**"
    return f"By the regression {as_code(test)}" if "~" in test else f"By {as_text(test)}"


def _rules(run: Usage, claims: list[Row], cite: Citations) -> list[str]:
    sentences = []
    if _has_mixed_models(claims):
        sentences.append(
            f"Mixed models were fitted by REML with lme4 {cite('bates2015lme4')}, with "
            f"Satterthwaite's degrees of freedom from lmerTest {cite('kuznetsova2017lmertest')}. "
            "These were capped at what the number of models or languages allows."
        )
        if "d_fig3_aic" in run.exhibits:
            sentences.append("Models with different fixed effects were compared by AIC under ML.")
    if all(row["illustration"] is True for row in claims):
        return [*sentences, "The data only illustrate the method, so no claim has a verdict."]
    sentences.append(
        "A claim of an effect counted as supported if its interval lay on the claimed side of "
        "zero, as contradicted if it lay on the other, and otherwise as inconclusive. The "
        "intervals were not corrected for the number of claims."
    )
    if any(row["id"] == "positions.no_tradeoff" for row in claims):
        sentences.append(
            "Of the slopes on several proxies, the one with the smallest p-value stood for all, "
            "with its interval widened for their number."
        )
    if any("not contradicted" in row["rule"] for row in claims):
        sentences.append(
            "A claim of no effect was contradicted if its interval excluded zero, and not "
            "contradicted if it lay within a stated margin."
        )
    if any("checks" in row["reason"] or "throughout" in row["reason"] for row in claims):
        sentences.append(
            "Clear findings were checked on subsets of the models or languages, and counted as "
            "inconclusive if a subset's interval reached zero and excluded the estimate."
        )
    if run.measured("gates") and any(row["study"] == "positions" for row in claims):
        sentences.append(
            "A claim about our own encodings had a verdict only if, in most languages, each model "
            "with positions that it compared beat both its untrained twin and the best baseline, "
            "by 1.645 standard errors and by 2 points at the least."
        )
    return sentences


def _has_mixed_models(claims: list[Row]) -> bool:
    """Earlier releases recorded no formula. Theirs had random effects for models and families."""
    return any(
        "|" in row["test"] if row.get("test") else re.search(r"\d (models|famil)", row["source"])
        for row in claims
    )


def _software(run: Usage, cite: Citations) -> list[str]:
    def version(package: str) -> str:
        return f"{package} {as_text(run.versions.get(package, ''))}".strip()

    papers = []
    if run.measured(*OF_DISAMBIGUATION):
        papers.append(cite.in_text("trott2026capacity"))
    if run.measured(*OF_POSITIONS) or has_pretrained(run):
        papers.append(cite.in_text("tatariya2025interplay"))
    builds_on = f", which builds on the methods of {listed(papers)}" if papers else ""

    keys: dict[str, str] = {}
    if run.models or has_pretrained(run) or run.measured("sharing", "sweep", "tradeoff"):
        keys |= {"torch": "paszke2019pytorch", "transformers": "wolf2020transformers"}
    if run.measured(*WITH_SKLEARN) or "frozen" in run.values("instrument", "tradeoff"):
        keys["scikit-learn"] = "pedregosa2011sklearn"
    scorer = run.setting("positions", "minimal_pairs", "scorer")
    if scorer == "minicons" and "minimal_pairs" in run.values("task", "scores"):
        keys["minicons"] = "misra2022minicons"
    claims = run.tested_claims()
    is_mixed = _has_mixed_models(claims)
    if is_mixed or any("~" in row.get("test", "") for row in claims):
        keys |= {"R": "rcore2026r", "pymer4": "jolly2018pymer4"}

    packages = [version(package) for package in ("python", "numpy", "pandas")]
    packages += [f"{version(package)} {cite(key)}" for package, key in keys.items()]
    if is_mixed:
        packages += [version("lme4"), version("lmerTest")]
    return [f"We used {version('polyprobe')}{builds_on}. It ran on {listed(packages)}."]


def _references(cite: Citations) -> list[str]:
    items = [f"- {cite.in_text(key)}: `{key}`" for key in sorted(cite.keys)]
    return ["These are their keys in `references.bib`:", "\n".join(items)] if items else []


def _save(folder: Path, name: str, body: str) -> None:
    """Our own earlier text is replaced. Anything else is kept in results/earlier/."""
    file = folder / name
    text = _signed(file, body)
    before = file.read_bytes().decode(errors="replace") if file.is_file() else ""
    if before == text:
        return
    if not before or before == _signed(file, before.partition("\n")[2]):
        write_text(file, text)
    elif copy := earlier.save(folder, file, text):
        print(f"Your {name} is kept as {copy.relative_to(folder)}.", file=sys.stderr)


def _signed(file: Path, body: str) -> str:
    return f"{SIGNATURES[file.suffix].format(digest(body))}\n{body}"
