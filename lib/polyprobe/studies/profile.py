"""Read a profile, and the one that it extends."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from polyprobe.errors import InputError
from polyprobe.files import DATA
from polyprobe.positions.tasks import FINETUNED
from polyprobe.sheets import check_file, read_text
from polyprobe.studies.settings import Profile

BUILT_IN = ("demo", "laptop", "laptop-1", "paper")
MAX_BYTES, MAX_ENTRIES = 2**20, 100_000


def load_profile(name: str | Path) -> Profile:
    path = profile_path(name)
    try:
        return Profile.model_validate(_settings(path), context=path.parent)
    except ValidationError as error:
        problems = "\n".join(_explain(path, problem) for problem in error.errors())
        raise InputError(problems) from None


def profile_path(name: str | Path) -> Path:
    path = DATA / "profiles" / f"{name}.yml" if name in BUILT_IN else Path(name)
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


def _settings(path: Path) -> dict[str, Any]:
    own = _parse(path) or {}
    if not isinstance(own, dict):
        raise InputError(f"{path}: a profile is made of `key: value` lines, like `extends: demo`.")
    if path == profile_path("demo"):
        tasks = {name: vars(task.settings) for name, task in FINETUNED.items()}
        return _override({"positions": {"finetuning": tasks}}, own)
    if (base := own.pop("extends", "demo")) not in BUILT_IN:
        raise InputError(f"{path}: cannot extend {base!r}. Valid names: {', '.join(BUILT_IN)}.")
    return _override(_settings(profile_path(base)), own)


def _override(base: Any, own: Any, key: str = "") -> Any:
    """Mappings merge, anything else replaces, and null removes.

    Stimuli and a task's splits replace too, lest a user's data be mixed with the base's unawares.
    """
    if not isinstance(own, dict):
        return own
    if (
        not isinstance(base, dict)
        or key == "stimuli"
        or {"test", "train"} <= set(base) <= {"train", "dev", "test"}
    ):
        base = {}
    merged = base | {name: _override(base.get(name), value, name) for name, value in own.items()}
    removable = merged if key in ("stimuli", "languages", "treebanks") else base
    return {k: v for k, v in merged.items() if v is not None or k not in removable}


def _explain(path: Path, problem: Any) -> str:
    node, where = _parse(path), str(path)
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
