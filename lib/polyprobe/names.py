"""What the bundled table says of a language: its name, and its family."""

import csv
from functools import cache

from polyprobe.files import DATA


@cache
def languages() -> dict[str, dict[str, str]]:
    with (DATA / "languages.csv").open(encoding="utf-8", newline="") as file:
        return {row["code"]: row for row in csv.DictReader(file)}


def language_name(code: str) -> str:
    return languages().get(code, {}).get("name", code)
