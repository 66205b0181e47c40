"""Profiles: what to run, on which data, at what size. docs/profiles.md explains each key."""

import csv
import difflib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from polyprobe import sources
from polyprobe.corpora.grammar import Grammar
from polyprobe.disambiguation.datasets import DATASETS
from polyprobe.errors import InputError
from polyprobe.files import DATA
from polyprobe.positions.settings import Architecture, Finetuning, Pretraining
from polyprobe.sheets import read_text

BUILT_IN = ("demo", "laptop", "laptop-1", "paper")


def _beside_profile(reference: str, info: ValidationInfo) -> str:
    if reference.startswith((sources.PINNED, sources.HUB)) or reference in DATASETS:
        return reference
    return str(((info.context or Path()) / Path(reference).expanduser()).resolve())


def _model_folder(name: str, info: ValidationInfo) -> str:
    folder = _beside_profile(name, info)
    return folder if Path(folder).is_dir() else name


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Reference = Annotated[str, AfterValidator(_beside_profile)]
ModelName = Annotated[str, AfterValidator(_model_folder)]
Code = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]  # it becomes part of file names
Arm = Literal["none", "absolute", "relative", "rotary", "zeroed"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Stimuli(Section):
    file: Reference
    encoding: str | None = None
    rated_by: str | None = None


@cache
def declared_models() -> dict[str, dict[str, str]]:
    """The paper's 24 models, by hub name."""
    with (DATA / "models.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: {k: v for k, v in row.items() if v} for row in csv.DictReader(file)}


class Model(Section):
    name: ModelName
    label: str
    family: str = "other"
    language: Code | None = None  # without one, the model is measured on every language
    multilingual: bool | None = None
    sibling: ModelName | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        given = {"name": value} if isinstance(value, str) else value
        if not isinstance(given, dict) or not isinstance(given.get("name"), str):
            return given
        guessed = {"label": Path(given["name"]).name}
        guessed |= {"multilingual": "false"} if given.get("language") else {}
        return guessed | declared_models().get(given["name"], {}) | given


class Disambiguation(Section):
    stimuli: dict[
        Code,
        Annotated[Stimuli, BeforeValidator(lambda v: {"file": v} if isinstance(v, str) else v)],
    ] = Field(min_length=1)
    models: list[Model]
    published: bool
    interventions: bool
    resamples: int = Field(ge=100)

    @model_validator(mode="after")
    def _told_apart(self) -> Self:
        if len({model.label for model in self.models}) < len(self.models):
            raise ValueError("two models have the same label; give each its own `label:`")
        return self


class Splits(Section):
    train: Reference
    dev: Reference | None = None  # without one, a tenth of train is set aside
    test: Reference


class Language(Section):
    generated: Grammar | None = None
    text: Annotated[
        list[Reference], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
    ] = []
    ud: Splits | None = None
    ner: Splits | None = None
    topic: Splits | None = None
    minimal_pairs: Reference | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if bool(self.text) == bool(self.generated):
            raise ValueError("give either `text:` to pretrain on, or `generated:`")
        return self


class Corpus(Section):
    vocabulary: int = Field(ge=50)
    max_lines: PositiveInt
    validation_lines: PositiveInt
    typology_lines: PositiveInt


class Tasks(Section):
    ud: Finetuning
    ner: Finetuning
    topic: Finetuning


class MinimalPairs(Section):
    scorer: Literal["polyprobe", "minicons"]
    max_pairs: PositiveInt | None = None


class Positions(Section):
    languages: dict[Code, Language] = Field(min_length=1)
    encodings: Annotated[list[Arm], AfterValidator(_distinct)] = Field(min_length=1)
    seeds: Annotated[list[NonNegativeInt], AfterValidator(_distinct)] = Field(min_length=1)
    grambank: bool
    sweep: Annotated[list[Annotated[float, Field(ge=0, le=1)]], AfterValidator(_distinct)]
    corpus: Corpus
    model: Architecture
    pretraining: Pretraining
    finetuning: Tasks
    minimal_pairs: MinimalPairs
    probe_sentences: PositiveInt


class Slurm(Section):
    partition: str | None = None
    account: str | None = None
    gpus: NonNegativeInt = 0
    cpus: PositiveInt = 1
    memory_gb: PositiveInt | None = None
    minutes: int = Field(default=120, ge=5)
    parallel_jobs: PositiveInt = 32
    units_per_job: PositiveInt = 40


class Execution(Section):
    device: str = "auto"
    workers: PositiveInt | None = None
    checkpoint_seconds: float = Field(default=60, ge=0)
    slurm: Slurm = Slurm()


class Profile(Section):
    format: Literal[1] = 1
    disambiguation: Disambiguation | None = None
    positions: Positions | None = None
    execution: Execution = Execution()

    def languages(self, study: str | None = None) -> list[str]:
        by_study = {
            "disambiguation": list(self.disambiguation.stimuli) if self.disambiguation else [],
            "positions": list(self.positions.languages) if self.positions else [],
        }
        return by_study[study] if study else _distinct(sum(by_study.values(), []))


def load_profile(name: str | Path) -> Profile:
    path = profile_path(name)
    try:
        return Profile.model_validate(_settings(path), context=path.parent)
    except ValidationError as error:
        problems = "\n".join(_explain(path, problem) for problem in error.errors())
        raise InputError(problems) from None


def profile_path(name: str | Path) -> Path:
    path = DATA / "profiles" / f"{name}.yml" if name in BUILT_IN else Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"Unknown profile {str(name)!r}. Valid names: {', '.join(BUILT_IN)}, or the path of a "
            ".yml file."
        )
    return path.resolve()


def _parse(path: Path) -> Any:
    # YAML 1.2, in which `no` is Norwegian and not false.
    try:
        return YAML().load(read_text(path))
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Correct it at this place: {error}") from None


def _settings(path: Path) -> dict[str, Any]:
    own = _parse(path) or {}
    if not isinstance(own, dict):
        raise InputError(f"{path}: a profile is made of `key: value` lines, like `extends: demo`.")
    if path == profile_path("demo"):
        return _override({}, own)
    if (base := own.pop("extends", "demo")) not in BUILT_IN:
        raise InputError(f"{path}: cannot extend {base!r}. Valid names: {', '.join(BUILT_IN)}.")
    return _override(_settings(profile_path(base)), own)


def _override(base: Any, own: Any, key: str = "") -> Any:
    """Mappings merge, anything else replaces, and null removes.

    Stimuli and a task's splits replace too, lest a user's data be mixed with the base's unawares.
    """
    if not isinstance(own, dict):
        return own
    if not isinstance(base, dict) or key == "stimuli" or "train" in base:
        base = {}
    merged = base | {name: _override(base.get(name), value, name) for name, value in own.items()}
    removable = merged if key in ("stimuli", "languages") else base
    return {k: v for k, v in merged.items() if v is not None or k not in removable}


def _explain(path: Path, problem: Any) -> str:
    node, where = _parse(path), str(path)
    for key in problem["loc"]:
        if isinstance(node, dict) and key in node:
            where = f"{path}, row {node.lc.key(key)[0] + 1}"  # type: ignore[attr-defined]
        elif not (isinstance(node, list) and isinstance(key, int)):
            break
        node = node[key]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        schema = Profile.model_json_schema()
        known = {
            key
            for part in [schema, *schema["$defs"].values()]
            for key in part.get("properties", ())
        }
        close = difflib.get_close_matches(
            str(problem["loc"][-1]), (known | {"extends"}) - {problem["loc"][-1]}
        )
        message = "unknown key. " + (
            f"Did you mean {' or '.join(close)}?" if close else "See docs/profiles.md."
        )
    return f"{where}: {'.'.join(map(str, problem['loc']))}: {message}"
