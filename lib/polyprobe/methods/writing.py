"""Write methods.md from its template, and references.bib from what that cites."""

import re
import sys
from pathlib import Path

from jinja2 import Environment

from polyprobe.book import earlier
from polyprobe.book.results import Results
from polyprobe.book.wording import as_text, counted, listed
from polyprobe.experiments.steps import Row
from polyprobe.io.files import digest, write_text
from polyprobe.jobs import stored_results
from polyprobe.methods import materials
from polyprobe.methods.citations import Citations, key_for_model
from polyprobe.methods.usage import Usage
from polyprobe.names import name
from polyprobe.stats import claims, controls

TEMPLATE = Path(__file__).with_name("methods.md")
# A file's first line. Its checksum of the rest tells our text from a user's edits.
SIGNATURES = {
    ".md": "<!-- Written by polyprobe, and again after each run. Edit a copy. Checksum: {} -->",
    ".bib": "% Written by polyprobe, and again after each run. Edit a copy. Checksum: {}",
}


def write_methods(results: Results, current: list[Row], provenance: Row) -> None:
    """They name only what the run's current results have really used."""
    run = Usage(results, current, provenance)
    cite = Citations()
    templates = Environment(line_statement_prefix="%")
    templates.filters |= {"text": as_text, "code": materials.as_code, "model": materials.model_name}
    templates.filters |= {
        "name": name,
        "listed": listed,
        "counted": counted,
        "cited": key_for_model,
    }
    templates.globals |= {"run": run, "has": run.has, "values": run.values, "cite": cite}
    templates.globals |= {"materials": materials, "rules": claims, "gate": controls}
    # Jinja would swallow the blank line after a statement, and with it the paragraph's end.
    source = TEMPLATE.read_text(encoding="utf-8").replace("\n\n", "\n{##}\n")
    text = templates.from_string(source).render(made_with=stored_results.index()["made_with"])
    # The template has a line for each sentence, which Markdown would keep as it is typed.
    text = re.sub(r"(?<=\S)\n(?! *- |\n)", " ", re.sub(r"\n{3,}", "\n\n", text.strip()))
    text = re.sub(r"(?m)^## .*\n\n(?=## )", "", text)  # a section with nothing to say
    _save(results.root, "methods.md", f"\n{text}\n")
    _save(results.root, "references.bib", cite.as_bibtex())


def _save(folder: Path, name: str, body: str) -> None:
    """Our own earlier text is replaced. Anything else is kept in results/earlier/."""
    file = folder / name
    text = _signed(file, body)
    before = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    if not before or before == _signed(file, before.partition("\n")[2]):
        write_text(file, text)
    elif copy := earlier.save(folder, file, text):
        print(f"Your {name} is kept as {copy.relative_to(folder).as_posix()}.", file=sys.stderr)


def _signed(file: Path, body: str) -> str:
    return f"{SIGNATURES[file.suffix].format(digest(body))}\n{body}"
