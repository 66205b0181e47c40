"""One page about a run, which opens offline."""

import base64
import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from polyprobe.book.binding import Book
from polyprobe.book.contents import CHAPTERS, OWNER
from polyprobe.files import read_json, write_text


def write_report(run: Book) -> Path:
    gathered: dict[str, dict[str, Any]] = {"figures": {}, "skipped": {}, "notes": {}, "failed": {}}
    for path in sorted((run.folder / "records").glob("[!.]*.json")):
        record = read_json(path)
        part, stamps = CHAPTERS.get(path.name.partition(".")[0]), record.get("stamps", {}).items()
        if not part or all(run.shows(part, code, stamp) for code, stamp in stamps):
            for section, entries in gathered.items():
                entries |= record.get(section, {})
    figures = [
        {"name": name, "caption": caption, "png": base64.b64encode(path.read_bytes()).decode()}
        for name, caption in gathered["figures"].items()
        if (path := run.folder / "figures" / f"{name}.png").is_file()
    ]
    claims = run.results.read("claims")[0]
    provenance = read_json(run.folder / "provenance.json")
    templates = Environment(loader=PackageLoader("polyprobe.book", "."), autoescape=True)
    page = templates.get_template("report.html").render(
        profile=run.name,
        claims=claims.astype(object).where(claims.notna(), None).to_dict("records"),
        figures=figures,
        skipped=gathered["skipped"],
        notes=gathered["notes"],
        failed=gathered["failed"],
        earlier=[path.name for path in run.earlier_tables()],
        judge=OWNER["claims"].number,
        notebooks=[path.stem for path in sorted((run.folder / "notebooks").glob("*.html"))],
        provenance=provenance,
        settings=json.dumps(provenance["settings"], indent=1, ensure_ascii=False),
    )
    write_text(run.folder / "report.html", page)
    return run.folder / "report.html"
