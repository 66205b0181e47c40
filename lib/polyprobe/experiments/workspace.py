"""What the experiments stand on: a profile, the chosen languages, and a folder of finished jobs."""

import copy
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import pandas as pd
from tqdm import tqdm

from polyprobe import names, pretrained
from polyprobe.errors import InputError, Unavailable, require_one_of
from polyprobe.experiments import ownership
from polyprobe.experiments.steps import Listing, Row, Step, language_codes
from polyprobe.io import sources
from polyprobe.io.files import NOTEBOOKS, ROOT, read_json
from polyprobe.jobs import stored_results
from polyprobe.jobs.job import Input, Job, with_needs
from polyprobe.jobs.store import Outcome, Store
from polyprobe.positions.edits import RELEASED
from polyprobe.positions.tasks import FINETUNED
from polyprobe.profile import (
    BUILT_IN,
    RETIRED,
    Model,
    NaturalLanguage,
    NaturalText,
    Positions,
    Stimuli,
    Tradeoff,
    load_profile,
)

# What each kind of job does, in words for someone who is waiting.
DOING = {
    **dict.fromkeys(["measure", "natural"], "Measuring models"),
    "natural_gap": "Comparing models on natural text",
    "intervene": "Intervening on models",
    **dict.fromkeys(
        ["text", "tokenize", "generate_pairs", "homonyms", "vocabulary", "match"], "Preparing text"
    ),
    **dict.fromkeys(["typology", "describe"], "Describing languages"),
    **dict.fromkeys(["pretrain", "share", "mixture"], "Pretraining small models"),
    **dict.fromkeys(["finetune", "encoder_task", "order_by_task"], "Fine-tuning on tasks"),
    **dict.fromkeys(["minimal_pairs", "encoder_pairs"], "Scoring minimal pairs"),
    **dict.fromkeys(["untrained", "baselines", "counts", "ceiling"], "Computing controls"),
    **dict.fromkeys(["probe", "encoder_probe", "word_probe", "roles"], "Probing models"),
    **dict.fromkeys(["parse_tags", "word_parser"], "Training parsers"),
}
OPENINGS = {"skipped": "Skipped", "notes": "Take care:", "stored": "Stored results for"}
NOT_COMPUTED = "The project computed them earlier, and this run did not."


class Workspace:
    def __init__(self, profile: str = "demo", language: Any = None, out: str | None = None) -> None:
        # JupyterLab starts a notebook in its own folder, but runs/ belongs beside that folder.
        self.here = ROOT if Path.cwd() == NOTEBOOKS else Path.cwd()
        path = Path(profile).expanduser()
        beside = path.absolute() if path.is_file() else self.here / path
        self.source = profile if profile in BUILT_IN + RETIRED else str(beside)
        self.profile = load_profile(self.source)
        self.name = Path(profile).stem
        self.folder = self.here / (Path(out).expanduser() if out else Path("runs", self.name))
        self.chosen = language_codes(language)
        for code in self.chosen:
            require_one_of("language", code, self.profile.languages())
        self.companions: list[str] = []  # our languages, shown beside a chosen one of the reader's
        self.store = Store(self.folder, self.profile.execution, reuses=self.profile.reuse_results)
        self.executor = "local"
        self.failed: dict[str, Outcome] = {}  # by key: jobs that are not worth a second try
        self.told: dict[str, dict[str, str]] = {kind: {} for kind in OPENINGS}
        self._remembered: dict[object, Any] = {}
        self._quiet = False

    def only(self, codes: list[str]) -> Self:
        """The same run for other languages, to list their jobs. It is offline and silent."""
        narrowed = copy.copy(self)
        narrowed.chosen = codes
        narrowed.companions = []
        narrowed._quiet = True
        return narrowed

    def codes(self, study: str | None = None) -> list[str]:
        wanted = [*self.chosen, *self.companions]
        return [code for code in self.profile.languages(study) if not wanted or code in wanted]

    # The profile's values, for the chosen languages. A study that it leaves out has none.

    @property
    def models(self) -> list[Model]:
        return list(getattr(self.profile.disambiguation, "models", ()))

    @property
    def decoders(self) -> list[Model]:
        return list(getattr(self.profile.disambiguation, "decoders", ()))

    @property
    def stimuli(self) -> dict[str, Stimuli]:
        study = self.profile.disambiguation
        return {code: study.stimuli[code] for code in self.codes("disambiguation")} if study else {}

    @property
    def natural_text(self) -> NaturalText:
        return getattr(self.profile.disambiguation, "natural_text", None) or NaturalText()

    @property
    def natural_languages(self) -> dict[str, NaturalLanguage]:
        return {code: self.natural_text.languages[code] for code in self.codes("natural_text")}

    @property
    def settings(self) -> Positions:
        if not self.profile.positions:
            raise InputError(f"Profile {self.name} leaves out the study of positions.")
        return self.profile.positions

    @property
    def languages(self) -> list[str]:
        return self.codes("positions")

    @property
    def pretrained_languages(self) -> list[str]:
        """Without encodings nothing is pretrained, and no text is read."""
        return self.languages if self.encodings else []

    @property
    def encodings(self) -> list[str]:
        return list(getattr(self.profile.positions, "encodings", ()))

    @property
    def tasks(self) -> list[str]:
        return list(FINETUNED)

    @property
    def seeds(self) -> list[int]:
        return list(getattr(self.profile.positions, "seeds", ()))

    @property
    def dials(self) -> list[float]:
        """The sweep belongs to no language, so a run of chosen ones leaves it alone."""
        return self.settings.sweep if self.encodings and not self.chosen else []

    @property
    def twinned(self) -> list[str]:
        """The encodings whose models get an untrained twin for the tasks. A new one always does."""
        named = set(self.settings.controls.encodings or ()) & set(self.encodings)
        left_out = {*RELEASED, "zeroed"} - named if named else set()
        return [encoding for encoding in self.encodings if encoding not in left_out]

    @property
    def replicated(self) -> list[str]:
        """The languages whose pretraining the profile repeats, with other seeds or starts."""
        if not self.pretrained_languages:
            return []
        again = self.settings.replications
        chosen = [code for code in self.languages if code in (again.languages or self.languages)]
        return chosen if again.seeds or again.starts else []

    @property
    def treebanks(self) -> list[str]:
        return self.codes("tradeoff")

    @property
    def instruments(self) -> Tradeoff:
        return getattr(self.profile.positions, "tradeoff", None) or Tradeoff()

    def weights(self, name: str | None) -> Input | None:
        """A model at its revision, or None if it cannot be had.

        A model from the hub stays at the commit that this run's folder has recorded, or else at
        the one that the profile pins.
        """
        if not name:
            return None
        recorded = ""
        with suppress(OSError, ValueError, KeyError, TypeError):
            recorded = str(read_json(self.folder / "provenance.json")["models"][name])
        is_folder = pretrained.is_folder(name)
        pinned = self.profile.commits.get(name)
        if pinned and recorded in ("", pinned) and not is_folder:
            return Input(name, pinned, is_model=True)  # only a job that is computed asks the hub
        stays = not is_folder and bool(pretrained.COMMIT.fullmatch(recorded))
        wanted = pretrained.at_revision(name, recorded) if stays else name

        if not self._quiet:
            if cause := self.once(("hub", wanted), lambda: _why_lacking(wanted)):
                self.skip(Path(name).name, cause)
            if stays:
                newest = self.once(("newest", name), lambda: pretrained.hub_revision(name))
                if newest and newest != recorded:
                    self.note(
                        name,
                        f"The hub has moved on to commit {newest[:7]}, and this run stays with "
                        f"{recorded[:7]}, which it has recorded. For the new weights, use a new "
                        f"folder (--out), or name {pretrained.at_revision(name, newest)}.",
                    )

        revision = recorded if stays else pretrained.local_revision(name)
        if revision and not is_folder and not self._quiet:
            # Another process may move the cache's branch before this run has recorded it.
            revision = self.once(("commit", wanted), lambda: revision)
        # A folder that comes from another machine knows what it measured.
        revision = revision or recorded or ("" if sources.MAY_ASK_HUB.get() else sources.UNASKED)
        return Input(name, revision, is_model=True) if revision else None

    def compute(self, jobs: Iterable[Job], whole: bool = False) -> dict[Job, Outcome]:
        """Compute what is neither done nor stored. No failure stops the rest.

        A stored result is only numbers, so it cannot serve where a job's `whole` folder is wanted.
        """
        jobs = list(jobs)
        own = with_needs(jobs) if whole else self.store.own_jobs(jobs)
        outcomes = {job: self.failed.get(job.key, Outcome("reused")) for job in own}
        outcomes |= {job: _stored_outcome(job) for job in jobs if job not in outcomes}
        # Again and again, because a need that comes out otherwise outdates what was made from it.
        while to_do := [
            job
            for job, outcome in outcomes.items()
            if outcome.status == "reused" and not self.store.is_done(job)
        ]:
            executor = import_module(f"polyprobe.jobs.{self.executor}")  # Slurm's needs a Unix
            executing = closing(executor.execute(self.store, to_do))
            left = dict.fromkeys(to_do)
            with _progress(to_do) as progress, executing as finished:
                for job, outcome in finished:
                    outcomes[job] = outcome
                    left.pop(job, None)
                    progress.set_description(_doing(next(iter(left), job)), refresh=False)
                    progress.update()
        return outcomes

    def finish(self, steps: Iterable[Step], whole: bool = False) -> list[tuple[Row, Job]]:
        """Compute the steps' jobs, and give those that then have a result."""
        listed = [(labels, job) for labels, job in steps if job]
        outcomes = self.compute([job for _, job in listed], whole)
        languages = {job: labels.get("language") for labels, job in listed}
        causes: dict[str, list[Job]] = {}
        for job, outcome in outcomes.items():
            if outcome.status == "stored":
                self._tell("stored", _doing(job).lower(), NOT_COMPUTED)
            elif not outcome.finished:
                causes.setdefault(outcome.reason, []).append(job)
        for cause, (job, *more) in causes.items():  # a model without a head lacks it in each job
            alike = f", and {len(more)} more like it" if more else ""
            self._tell(
                "skipped", f"{job}{alike}", cause, _in_words(job, languages.get(job)) + alike
            )
        return [(labels, job) for labels, job in listed if outcomes[job].finished]

    def frame(
        self, steps: Iterable[Step], rows: Callable[[Any], Iterable[Row]], columns: str
    ) -> pd.DataFrame:
        """A tidy table: each step's labels beside each of the `rows` of its job's result."""
        results = [(labels, self.store.result(job)) for labels, job in self.finish(steps)]
        table = [labels | row for labels, result in results for row in rows(result)]
        return pd.DataFrame(table, columns=columns.split())

    def consult(self, listing: Listing) -> None:
        """A `Chapter` notes here that its results rest on what the profile lists."""

    def claim_folder(self, *pages: Path) -> None:
        """Refuse a folder in which the run could replace a file of the user's."""
        settings = [self.source, self.profile.model_dump(mode="json")]
        ownership.claim(self.folder, settings, list(pages))

    def skip(self, what: str, why: str) -> None:
        self._tell("skipped", what, why)

    def note(self, what: str, why: str) -> None:
        """Say something that may make a result misleading."""
        self._tell("notes", what, why)

    def show_aside(self, opening: str, what: str, why: str) -> None:
        print(f"{opening} {what}. {why}", file=sys.stderr)

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def _tell(self, kind: str, what: str, why: str, in_words: str = "") -> None:
        if why not in (earlier := self.told[kind].get(what, "")) and not self._quiet:
            self.told[kind][what] = f"{earlier} {why}".strip()
            self.show_aside(OPENINGS[kind], in_words or what, why)


def by_activity(kinds: Iterable[str]) -> str:
    """Jobs of these kinds in words, as in "probing models (3), training parsers (2)"."""
    counts = Counter(DOING.get(kind, "Computing").lower() for kind in kinds)
    return ", ".join(f"{what} ({count})" for what, count in counts.items())


def _stored_outcome(job: Job) -> Outcome:
    """That a treebank is too small for a job is stored too."""
    reason = stored_results.entry(job).get("skipped", "")
    return Outcome("skipped" if reason else "stored", reason)


def _why_lacking(model: str) -> str:
    try:
        pretrained.revision(model)
    except Unavailable as error:
        return str(error)
    return ""


def _doing(job: Job) -> str:
    return DOING.get(job.kind, "Computing")


def _in_words(job: Job, language: str | None) -> str:
    return f"{_doing(job).lower()} for {names.name(language)}" if language else str(job)


def _progress(jobs: list[Job]) -> tqdm:
    in_notebook = "ipykernel" in sys.modules
    if not in_notebook:
        print(f"To do: {by_activity(job.kind for job in jobs)}.", file=sys.stderr, flush=True)
    return tqdm(
        desc=_doing(jobs[0]),
        total=len(jobs),
        unit="job",
        file=sys.stdout if in_notebook else sys.stderr,  # which a notebook shows in red
        # In a log file, a line now and then serves better than a moving bar.
        mininterval=0.2 if in_notebook or sys.stderr.isatty() else 60,
        miniters=1,  # jobs take from a second to hours, so the bar must not learn to skip any
        smoothing=0,
    )
