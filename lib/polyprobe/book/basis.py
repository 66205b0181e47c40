"""What a table or a figure rests on, as its notebook recorded it while it ran."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

from polyprobe.experiments.steps import LISTINGS, Row, inputs_behind
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import digest
from polyprobe.jobs.job import Input, describe
from polyprobe.jobs.unchanged import is_unchanged


@dataclass
class Basis:
    # Each list of jobs that was consulted, with its checksum for some languages ("" is for all).
    asked: dict[str, dict[str, str]] = field(default_factory=dict)
    inputs: dict[str, Row] = field(default_factory=dict)  # files and models that a cell has named
    tables: dict[str, dict[str, str]] = field(default_factory=dict)  # each language's version
    gathers: bool = False  # whether it is outdated too when one of those tables gains a language
    void: bool = False  # it has been retired, or comes from an earlier release and is unchecked

    def of_language(self, code: str) -> "Basis":
        """What one language's rows rest on, so that a change to another leaves them alone."""
        asked = {
            listing: {code: stamps[code]} if code in stamps else stamps
            for listing, stamps in self.asked.items()
        }
        return replace(self, asked=asked)

    def add(self, other: "Basis") -> None:
        self.asked = other.asked | self.asked
        self.inputs = other.inputs | self.inputs
        self.tables = other.tables | self.tables

    def add_inputs(self, inputs: Iterable[Input]) -> None:
        self.inputs |= {given.reference: asdict(given) for given in inputs}


class Stamps:
    """Checksums of the jobs and labels that a profile lists now."""

    def __init__(self, run: Workspace) -> None:
        self.run = run
        self.inputs: dict[tuple[str, str], set[Input]] = {}
        self._known: dict[tuple[str, str], str] = {}

    def __call__(self, listing: str, languages: str) -> str:
        key = (listing, languages)
        # A file may be edited at any time.
        if key not in self._known or not all(map(is_unchanged, self.inputs[key])):
            steps = LISTINGS[listing](self.run.only(languages.split(",") if languages else []))
            self._known[key] = digest(describe([(*s, s.job and s.job.version) for s in steps]))
            self.inputs[key] = inputs_behind(steps)
        return self._known[key]
