"""What a profile may say, and how one is read. docs/profiles.md explains each key."""

import csv
import difflib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)
from ruamel.yaml import YAML

from polyprobe.corpora.grammar import Grammar
from polyprobe.disambiguation.stimuli import DATASETS
from polyprobe.errors import InputError, require_one_of
from polyprobe.io import sources
from polyprobe.io.files import DATA
from polyprobe.io.sheets import check_file, read_text
from polyprobe.jobs.execution import Execution, Section
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Architecture, Finetuning, Pretraining, Start
from polyprobe.positions.tasks import FINETUNED

BUILT_IN = ("base", "demo", "findings", "laptop", "paper", "paper-extended")
RETIRED = ("laptop-1",)  # which stored profiles may still extend
# What null means for the experiments whose "off" is not None.
OFF: dict[str, Any] = {
    **dict.fromkeys(["add_models", "decoders", "encodings", "encoders", "sweep"], []),
    **dict.fromkeys(["published", "interventions", "grambank"], False),
    **dict.fromkeys(["replications", "mixtures"], {}),
}
MAX_BYTES = 2**20
MAX_ENTRIES = 100_000


class _Inherited(str):
    """Text from a file that a profile extends. If it is a path, it is relative to that file."""

    folder: Path


def _beside_profile(reference: Any, info: ValidationInfo) -> Any:
    if not isinstance(reference, str):
        return reference  # to be refused
    if reference.startswith((sources.PINNED, sources.HUB)) or reference in DATASETS:
        return reference
    folder = getattr(reference, "folder", info.context) or Path()
    return str((folder / os.path.expanduser(reference)).resolve())


def _model_folder(name: Any, info: ValidationInfo) -> Any:
    folder = _beside_profile(name, info)
    return folder if os.path.isdir(str(folder)) else name


def _encoding(name: str) -> str:
    require_one_of("encoding", name, [*ENCODINGS, "zeroed"])
    return name


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Reference = Annotated[str, BeforeValidator(_beside_profile)]
References = Annotated[list[Reference], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
ModelName = Annotated[str, BeforeValidator(_model_folder)]
Code = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]  # it becomes part of file names
Arm = Annotated[str, AfterValidator(_encoding)]  # an encoding, or an absolute model zeroed
Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]
Precision = Literal["fp32", "bf16"]


class Stimuli(Section):
    file: Reference
    charset: str | None = Field(default=None, alias="encoding")
    rated_by: str | None = None
    window: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


@cache
def declared_models() -> dict[str, dict[str, str]]:
    """The paper's 24 models, by hub name."""
    with (DATA / "models.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: {k: v for k, v in row.items() if v} for row in csv.DictReader(file)}


class Model(Section):
    KEYED_AT_DEFAULT: ClassVar = ("family", "language", "multilingual", "sibling")
    name: ModelName
    label: str
    family: str = "other"
    language: Code | None = None  # without one, the model is measured on every language
    multilingual: bool | None = None
    sibling: ModelName | None = None
    readout: Literal["auto", "in_place", "repeat"] = "auto"
    precision: Precision = "fp32"

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        given = {"name": value} if isinstance(value, str) else value
        if not isinstance(given, dict) or not isinstance(given.get("name"), str):
            return given
        guessed = {"label": Path(given["name"]).name}
        guessed |= {"multilingual": "false"} if given.get("language") else {}
        return guessed | declared_models().get(given["name"], {}) | given


class NaturalLanguage(Section):
    model: Model
    stimuli: Stimuli | None = None  # without them, CoMeDi's

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value


class NaturalText(Section):
    languages: dict[Code, NaturalLanguage] = {}
    multilingual: Model = Model.model_validate("google-bert/bert-base-multilingual-cased")
    window: PositiveInt = 40
    max_uses: PositiveInt | None = None
    precision: Precision = "fp32"

    @model_validator(mode="after")
    def _has_ratings(self) -> Self:
        for code, language in self.languages.items():
            if not language.stimuli and f"comedi-{code}" not in DATASETS:
                raise ValueError(f"CoMeDi has no language {code}; give it `model:` and `stimuli:`")
        return self


class Disambiguation(Section):
    stimuli: dict[Code, Stimuli] = Field(min_length=1)
    models: list[Model]
    published: bool
    interventions: bool
    add_models: list[Model] = Field(default=[], exclude=True)  # which join `models`
    decoders: list[Model] = []
    natural_text: NaturalText | None = None

    @model_validator(mode="after")
    def _told_apart(self) -> Self:
        self.models += [model for model in self.add_models if model not in self.models]
        for models in (self.models, self.decoders):
            if len({model.label for model in models}) < len(models):
                raise ValueError("two models have the same label; give each its own `label:`")
        names = [model.name for model in self.models]
        for model in [*self.models, *self.decoders]:
            # A profile inherits the paper's models, and may well leave out their language or kin.
            declared = declared_models().get(model.name, {})
            inherited = "en" if model.name == "openai-community/gpt2" else declared.get("language")
            if model.language not in (None, inherited, *self.stimuli):
                raise ValueError(
                    f"{model.label} has the language {model.language}, and there are stimuli only "
                    f"for {', '.join(self.stimuli)}; correct it, or take the model out"
                )
            if model.sibling not in (None, declared.get("sibling"), *names):
                raise ValueError(
                    f"{model.label} has the sibling {model.sibling}, which is no `name` among the "
                    f"models ({', '.join(names)}); correct it, or add that model"
                )
        return self


class Splits(Section):
    train: Reference
    dev: Reference | None = None  # without one, a tenth of train is set aside
    test: Reference


def _for_each_task(name: str, kind: Any, default: Any) -> Any:
    fields: dict[str, Any] = {key: (kind, default(task)) for key, task in FINETUNED.items()}
    return create_model(name, __base__=Section, **fields)


TaskFiles: Any = _for_each_task("TaskFiles", Splits | None, lambda task: None)
Tasks: Any = _for_each_task("Tasks", Finetuning, lambda task: task.settings)
EncoderTasks: Any = _for_each_task("EncoderTasks", Finetuning, lambda task: task.encoder_settings)


class Language(TaskFiles):
    generated: Grammar | None = None
    text: References = []
    minimal_pairs: Literal["generated"] | Reference | None = Field(None, union_mode="left_to_right")
    other_pairs: dict[str, Reference] = {}
    encoders: list[ModelName] = []
    charset: str | None = Field(default=None, alias="encoding")

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if self.text and self.generated:
            raise ValueError("give either `text:` or `generated:`")
        return self

    def files(self) -> list[str]:
        splits = [file for task in FINETUNED for _, file in getattr(self, task) or ()]
        named = [*self.text, *splits, self.minimal_pairs, *self.other_pairs.values()]
        return [file for file in named if file not in (None, "generated")]


class Corpus(Section):
    vocabulary: int = Field(ge=50)
    max_lines: PositiveInt
    validation_lines: PositiveInt
    typology_lines: PositiveInt
    hold_out_tests: bool = False  # the profiles turn it on; a key leaves out what is at its default
    share_lines: bool = True
    keep_old_text: bool = False  # and with it the models that release 0.4.0 trained on it


class MinimalPairs(Section):
    KEYED_AT_DEFAULT: ClassVar = ("max_pairs",)
    scorer: Literal["polyprobe", "minicons"]
    max_pairs: PositiveInt | None = None


class Controls(Section):
    encodings: list[Arm] | None = None
    untrained_seeds: PositiveInt = 1
    pretrained: ModelName | None = None


class Replications(Section):
    languages: list[Code] | None = None
    seeds: list[NonNegativeInt] = []
    starts: list[Start] = []


class Treebank(Section):
    files: References = []
    generated: Grammar | None = None
    family: str | None = None  # without one, that of data/languages.csv if it is there
    repeats: Code | None = None  # the language of which this is a second treebank
    charset: str | None = Field(default=None, alias="encoding")

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        return {"files": value} if isinstance(value, str | list) else value

    @model_validator(mode="after")
    def _has_trees(self) -> Self:
        if bool(self.files) == bool(self.generated):
            raise ValueError("give either CoNLL-U `files:`, or `generated:`")
        return self


class Tradeoff(Section):
    treebanks: dict[Code, Treebank] = {}
    model: ModelName = "google-bert/bert-base-multilingual-cased"
    second_model: ModelName | None = None
    again: list[Code] = []  # the treebanks that the second model gets
    clauses: int = Field(default=90, ge=30)
    train: PositiveInt = 450
    test: PositiveInt = 300
    epochs: PositiveInt = 4


class WordParser(Section):
    model: ModelName | None = None  # whose embeddings it reads; without one, that of `tradeoff`
    train: PositiveInt = 450
    test: PositiveInt = 250
    width: int = Field(default=96, ge=16, multiple_of=8)
    epochs: PositiveInt = 8
    seeds: list[NonNegativeInt] = [1]


class OrderByTask(Section):
    model: ModelName = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Sharing(Section):
    languages: list[Code] | None = None  # without any, all that have a text
    again: list[Code] = []  # those that get a second seed
    checks: list[Literal["narrow", "wide_start"]] = ["narrow", "wide_start"]
    max_lines: PositiveInt = 100_000
    vocabulary: int = Field(default=2000, ge=50)
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    width: int = Field(default=64, ge=64, multiple_of=16)  # a wide start needs 8 heads of 8
    narrow: PositiveInt = 16
    steps: PositiveInt = 1000
    batch_size: PositiveInt = 28

    @model_validator(mode="after")
    def _fits_its_heads(self) -> Self:
        widths = (self.width, self.narrow)
        if self.narrow >= self.width or any(width % (2 * self.heads) for width in widths):
            raise ValueError("narrow must be under width, and both a multiple of twice the heads")
        return self


class Positions(Section):
    languages: dict[Code, Language] = Field(min_length=1)
    encodings: Annotated[list[Arm], AfterValidator(_distinct)]
    seeds: Annotated[list[NonNegativeInt], AfterValidator(_distinct)] = Field(min_length=1)
    grambank: bool
    sweep: Annotated[list[Annotated[float, Field(ge=0, le=1)]], AfterValidator(_distinct)]
    sweep_recipe: Literal["base", "demo"] = "base"  # the profile whose models the sweep trains
    corpus: Corpus
    model: Architecture
    pretraining: Pretraining
    finetuning: Tasks
    encoders: list[ModelName] = []
    encoder_finetuning: EncoderTasks = EncoderTasks()
    encoder_seeds: PositiveInt | None = None  # how many of `seeds` they get; without it, all
    minimal_pairs: MinimalPairs
    probe_sentences: PositiveInt
    word_probe_sentences: PositiveInt | None = 500
    controls: Controls = Controls()
    replications: Replications = Replications()
    tradeoff: Tradeoff | None = Tradeoff()
    word_parser: WordParser | None = WordParser()
    order_by_task: OrderByTask | None = OrderByTask()
    sharing: Sharing | None = None
    mixtures: dict[Code, Annotated[dict[Code, PositiveFloat], Field(min_length=2)]] = {}

    @model_validator(mode="after")
    def _can_be_pretrained(self) -> Self:
        for code, entry in self.languages.items():
            if self.encodings and not (entry.text or entry.generated or entry.ud):
                raise ValueError(
                    f"give {code} a `text:` or `ud:` to pretrain on, or `generated:`; to pretrain "
                    "nothing, set `encodings: []`"
                )
        for code in [code for shares in self.mixtures.values() for code in shares]:
            require_one_of("language of a mixture", code, self.languages)
        return self

    @property
    def treebanks(self) -> dict[str, Treebank]:
        """The generated languages are always among them, as the positive control."""
        generated = {
            c: Treebank(generated=e.generated) for c, e in self.languages.items() if e.generated
        }
        return generated | self.tradeoff.treebanks if self.tradeoff else {}

    def encoders_of(self, code: str) -> list[str]:
        """An existing encoder knows no generated language, so those get only their own."""
        entry = self.languages[code]
        return _distinct([*([] if entry.generated else self.encoders), *entry.encoders])

    def family(self, code: str) -> str:
        """A treebank's family of languages, or "" if nobody has named it."""
        entry = self.treebanks[code]
        return entry.family or sources.families().get(entry.repeats or code, "")


class Profile(Section):
    format: Literal[1] = 1
    disambiguation: Disambiguation | None = None
    positions: Positions | None = None
    add_notebooks: References = []
    reuse_results: bool = False
    commits: dict[str, Commit] = {}  # by the model's name on the hub
    execution: Execution = Execution()

    def languages(self, study: str | None = None) -> list[str]:
        """Those of a study, of several joined by spaces, or of all."""
        study = study or "disambiguation natural_text positions tradeoff"
        by_study = {
            "disambiguation": list(self.disambiguation.stimuli) if self.disambiguation else [],
            "positions": list(self.positions.languages) if self.positions else [],
        }
        by_study["tradeoff"] = list(self.positions.treebanks) if self.positions else []
        if self.positions and self.positions.encodings and (design := self.positions.sharing):
            real = [code for code, entry in self.positions.languages.items() if entry.text]
            by_study["sharing"] = [code for code in real if code in (design.languages or real)]
        by_study["sharing"] = codes if len(codes := by_study.get("sharing", [])) > 1 else []
        first = self.disambiguation  # without models, a profile asks for nothing to be measured
        natural = first.natural_text if first and first.models else None
        by_study["natural_text"] = list(natural.languages) if natural else []
        return _distinct([code for name in study.split() for code in by_study[name]])


def validated[T: Section](section: type[T], value: Any, beside: Path) -> T:
    """A cell's argument, read as it would be in a profile."""
    try:
        return section.model_validate(value, context=beside)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{value!r}: {' '.join(map(str, problem['loc']))} {problem['msg']}."
        ) from None


def load_profile(name: str | Path) -> Profile:
    path = profile_path(name)
    try:
        profile = Profile.model_validate(_migrated(written_settings(path)), context=path.parent)
    except ValidationError as error:
        problems = "\n".join(_explain(path, problem) for problem in error.errors())
        raise InputError(problems) from None
    _refuse_stray_languages(path, (_parse(path) or {}).get("positions") or {}, profile)
    return profile


def written_settings(path: Path) -> dict[str, Any]:
    """The file's settings, on top of those of the profile that it extends."""
    return _settings(path, _parse(path) or {})


def _migrated(settings: Any, section: str = "") -> Any:
    """A profile of an earlier release in today's keys."""
    if not isinstance(settings, dict):
        return settings
    migrated = {}
    for key, value in settings.items():
        if (section, key) != ("disambiguation", "resamples"):
            migrated["jobs_per_task" if key == "units_per_job" else key] = _migrated(value, key)
    return migrated


def _refuse_stray_languages(path: Path, written: dict[str, Any], profile: Profile) -> None:
    """Only in the file's own lists: one that it inherits may name a language that it took out."""
    for section in ("sharing", "replications", "tradeoff"):
        known = profile.languages("tradeoff" if section == "tradeoff" else "positions")
        for key in ("languages", "again"):
            for code in (written.get(section) or {}).get(key) or ():
                if code not in known:
                    problem = f"there is no language {code}. Valid names: {', '.join(known)}."
                    where = ("positions", section, key)
                    raise InputError(_explain(path, {"loc": where, "msg": problem, "type": ""}))


def profile_path(name: str | Path) -> Path:
    path = DATA / "profiles" / f"{name}.yml" if name in BUILT_IN + RETIRED else Path(name)
    if not path.is_file():
        raise InputError(
            f"Unknown profile {str(name)!r}. Valid names: {', '.join(BUILT_IN)}, or the path of a "
            ".yml file."
        )
    return path.resolve()


def _parse(path: Path) -> Any:
    check_file(path, MAX_BYTES)
    text = read_text(path)
    try:
        entries = sum(1 for _ in islice(_expanded(YAML().compose(text)), MAX_ENTRIES + 1))
        # YAML 1.2, in which `no` is Norwegian and not false.
        parsed = YAML().load(text) if entries <= MAX_ENTRIES else None
    except Exception as error:  # dates, tags and deep nesting each fail in their own way
        raise InputError(f"{path} is not valid YAML. Correct it at this place: {error}") from None
    if entries > MAX_ENTRIES:
        raise InputError(
            f"{path} has over {MAX_ENTRIES:,} entries once its aliases are spelt out. Remove those "
            "that hold themselves or one another."
        )
    return parsed


def _expanded(root: Any) -> Iterator[Any]:
    """Every node, as often as aliases repeat it."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(children := getattr(node, "value", node), list | tuple):
            waiting += children


def _settings(path: Path, written: Any, heirs: tuple[Path, ...] = ()) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise InputError(f"{path}: a profile is made of `key: value` lines, like `extends: base`.")
    if path == profile_path("base"):
        tasks = {"finetuning": Tasks(), "encoder_finetuning": EncoderTasks()}
        defaults = {key: section.model_dump() for key, section in tasks.items()}
        return _override({"positions": defaults}, written)
    base = str(written.pop("extends", "base"))
    is_ours = base in BUILT_IN + RETIRED
    parent = profile_path(base) if is_ours else (path.parent / os.path.expanduser(base)).resolve()
    if not parent.is_file():
        raise InputError(
            f"{path}: cannot extend {base!r}. Valid names: {', '.join(BUILT_IN)}, or the path of "
            "a .yml file."
        )
    if parent in (*heirs, path):
        raise InputError(f"{path} extends {parent}, which leads back to it. Change `extends:`.")
    inherited = _settings(parent, _parse(parent) or {}, (*heirs, path))
    return _override(inherited if is_ours else _from_folder(inherited, parent.parent), written)


def _from_folder(settings: Any, folder: Path) -> Any:
    if isinstance(settings, dict):
        return {name: _from_folder(value, folder) for name, value in settings.items()}
    if isinstance(settings, list):
        return [_from_folder(value, folder) for value in settings]
    if isinstance(settings, str) and not isinstance(settings, _Inherited):
        settings = _Inherited(settings)
        settings.folder = folder
    return settings


def _override(base: Any, written: Any, key: str = "") -> Any:
    """Mappings merge, anything else replaces, and null removes.

    Stimuli and a task's splits replace too, lest a user's data be mixed with the base's unawares.
    """
    if not isinstance(written, dict):
        return written
    if (
        not isinstance(base, dict)
        or key == "stimuli"
        or {"test", "train"} <= set(base) <= {"train", "dev", "test"}
    ):
        base = {}
    merged = base | {
        name: _override(base.get(name), value, name) for name, value in written.items()
    }
    if key in ("disambiguation", "positions"):  # here null switches off, or is refused
        return {name: OFF.get(name) if value is None else value for name, value in merged.items()}
    removable = merged if key in ("stimuli", "languages", "treebanks") else base
    return {k: v for k, v in merged.items() if v is not None or k not in removable}


def _explain(path: Path, problem: Any) -> str:
    node = _parse(path)
    where = str(path)
    for key in problem["loc"]:
        if isinstance(node, dict) and key in node:
            with suppress(KeyError, TypeError):  # a key that `<<` merged in has no row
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
