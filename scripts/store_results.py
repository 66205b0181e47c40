"""Keep a run's slow results in data/stored/: `python scripts/store_results.py runs/laptop`.

It takes what is finished so far, and drops the results of jobs that `laptop` no longer has.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from polyprobe.book.contents import asked_jobs, choose
from polyprobe.io.files import read_json, write_text
from polyprobe.jobs import stored_results
from polyprobe.jobs.job import RESULT, Job
from polyprobe.run import Run

# These kinds refuse a treebank that is too small, or a model without a head, in these words.
REFUSING = ("roles", "parse_tags", "word_parser", "encoder_pairs")
LASTING = ("are too few", "Add sentences", "Name a masked language model")


def numbers_only(job: Job, result: Any, run: Run) -> Any:
    """Predictions follow other people's sentences word by word. A figure needs those on our own."""
    if "predictions" in result and not job["files"]["test"].reference.startswith(str(run.folder)):
        del result["predictions"]
    return result


def store(job: Job, run: Run) -> None:
    name = stored_results.FILES[job.kind]
    file = stored_results.file(job.kind, job.key)
    file.parent.mkdir(parents=True, exist_ok=True)
    if name == RESULT:
        result = numbers_only(job, run.store.result(job), run)
        write_text(file, json.dumps(result, ensure_ascii=False, separators=(",", ":")) + "\n")
    else:
        shutil.copyfile(run.store.folder(job) / name, file)


def why_refused(job: Job, run: Run) -> str:
    """From the last line of the job's log. Any other failure is this machine's, and is not kept."""
    log = run.store.log_file(job)
    if job.kind not in REFUSING or not log.is_file():
        return ""
    reason = log.read_text("utf-8").strip().splitlines()[-1].partition("Unavailable: ")[2]
    return reason if any(words in reason for words in LASTING) else ""


def main(folder: Path) -> None:
    run = Run("laptop", out=str(folder.resolve()))
    jobs = [job for job in asked_jobs(run, choose(None)) if job.kind in stored_results.FILES]
    entries = {}
    for job in sorted(jobs, key=str):
        entry: dict[str, Any] = {"job": str(job), "version": job.version}
        if run.store.is_done(job):
            store(job, run)
            entries[job.key] = entry | {"seconds": run.store.manifest(job)["seconds"]}
        elif reason := why_refused(job, run):
            entries[job.key] = entry | {"skipped": reason}
        elif earlier := stored_results.entry(job):
            entries[job.key] = earlier
    for file in stored_results.FOLDER.glob("*/*"):
        if file.stem not in entries:
            file.unlink()

    versions = read_json(folder / "provenance.json")["versions"]
    head = json.dumps({"format": stored_results.FORMAT, "made_with": versions})[:-1]
    lines = ",\n".join(f'"{key}": {json.dumps(entry)}' for key, entry in entries.items())
    write_text(stored_results.FOLDER / "index.json", f'{head},\n"jobs": {{\n{lines}\n}}}}\n')
    print(f"{len(entries)} of {len(jobs)} slow jobs have a stored result.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
