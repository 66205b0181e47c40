"""The stamps that release 0.1.0 put on its tables, so that its run folders open whole."""

from typing import TYPE_CHECKING, Any

from polyprobe import pretrained
from polyprobe.book.contents import CHAPTERS, OWNER, Part
from polyprobe.engine.units import describe
from polyprobe.files import digest
from polyprobe.studies.penalty import as_input

if TYPE_CHECKING:
    from polyprobe.book.binding import Book


def first_release_stamp(run: "Book", part: Part, code: str) -> str:
    if part.gathers:
        stored = {name: entry for name, entry in run.results.listing().items() if name != "claims"}
        stamps = [
            first_release_stamp(run, other, c)
            if c in ["", *run.profile.languages(other.study)]
            else None
            for other in CHAPTERS.values()
            if other.study
            for c in [
                "",
                *sorted({c for n in stored if OWNER[n] is other for c in stored[n]["stamps"]}),
            ]
        ]
        return digest([{name: entry["sha256"] for name, entry in stored.items()}, stamps])
    if not code or not part.study:
        return digest(run.profile.positions and [run.settings.sweep, run.settings.seeds])
    if "disambiguation" in part.study and (study := run.profile.disambiguation):
        if code not in study.stimuli or study.stimuli[code].window:
            return ""
        models = [model for model in study.models if model.language in (None, code)]
        revisions = [pretrained.local_revision(model.name) for model in models]
        options = study.model_dump(include={"published", "interventions", "resamples"})
        return digest(describe([as_input(study.stimuli[code]), models, revisions, options]))
    if code not in run.settings.languages:
        return ""
    own = run.language(code)
    if part.name == "typology":
        return digest(describe([[own.tokens], [own.task_files.get("ud"), own.settings.corpus]]))
    request = next(iter(part.tables.values())).made_from
    steps = run.plan(request, [code])
    units: Any = [unit for _, unit in steps]
    if part.name != "tasks":
        units = {labels["encoding"]: unit for labels, unit in steps}
    return digest(describe([units, []]))
