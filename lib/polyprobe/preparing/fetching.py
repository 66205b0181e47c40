"""`polyprobe fetch` downloads all that a run needs, so that it can run without the internet."""

import shutil
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from huggingface_hub import constants
from tqdm import tqdm

from polyprobe import pretrained
from polyprobe.book.contents import CHAPTERS, list_jobs
from polyprobe.corpora.text import stream_lines
from polyprobe.errors import Unavailable
from polyprobe.io import sources
from polyprobe.jobs.job import Job, inputs
from polyprobe.run import Run
from polyprobe.running.pipeline import check_inputs, exit_status, summarise

# Notebooks work their examples out on these, whatever the profile.
EXAMPLE_MODELS = (
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-multilingual-cased",
    "openai-community/gpt2",
)
SAMPLED_LINES = 5000
BYTES_A_LINE = 9  # beside its text and a byte a character for its tokens


def fetch_for_run(run: Run) -> int:
    """Download all that the run needs. Streamed text goes into the run's folder."""
    run.claim_folder()
    check_inputs(run, notebooks := list(CHAPTERS.values()), jobs := list_jobs(run, notebooks))
    if texts := [job for job in jobs if streamed(job) and not run.store.is_done(job)]:
        size = 0.0
        for text in texts:
            lines = list(islice(stream_lines(streamed(text)[0]), SAMPLED_LINES))
            taken = sum(len(line.encode()) + len(line) + BYTES_A_LINE for line in lines)
            size += taken / len(lines) * text["max_lines"]
        tell_room("Text and its tokens take up to", size, run.folder)
    fetch_models(run, jobs, EXAMPLE_MODELS if run.codes("disambiguation natural_text") else ())
    try:
        for entry in run.published():
            sources.locate(entry.tables.reference("attention"))
    except Unavailable as error:
        run.skip("the authors' attention", str(error))
    run.profile.execution.device = "cpu"  # text needs no GPU, and a login node has none
    outcomes = run.compute(job for job in jobs if job.kind == "text")
    if not (status := exit_status(summarise(outcomes)["failed"], outcomes)):
        print("Fetched. Where there is no internet, run with HF_HUB_OFFLINE=1.")
    return status


def streamed(job: Job) -> list[str]:
    files = job["files"] if job.kind == "text" else ()
    return [file.reference for file in files if file.reference.startswith(sources.HUB)]


def fetch_models(run: Run, jobs: Iterable[Job], more: Iterable[str] = ()) -> None:
    """Their weights go to disk, and never into memory: a login node has little."""
    models = [given for given in inputs([job.arguments for job in jobs]) if given.is_model]
    # A worked example follows the hub's branch, even where the profile pins that model's commit.
    wanted = {(name, "") for name in more} | {(m.reference, m.fingerprint) for m in models}
    missing: dict[tuple[str, str], dict[str, int]] = {}
    for name, fingerprint in sorted(wanted):
        try:
            commit = fingerprint or pretrained.revision(name)
            exact = pretrained.at_revision(name, commit)
            pretrained.load_tokenizer(exact)
            if not pretrained.is_folder(exact):
                repository, _ = pretrained.split_revision(exact)
                missing[name, commit] = sources.missing_weights(repository, commit)
        except Unavailable as error:
            run.skip(name, str(error))
    if size := sum(sum(files.values()) for files in missing.values()):
        tell_room("Models take", size, Path(constants.HF_HUB_CACHE))
    for (name, commit), files in missing.items():
        repository, _ = pretrained.split_revision(name)
        try:
            sources.download(repository, commit, files)
        except Unavailable as error:
            run.skip(name, str(error))


def tell_room(what: str, size: float, folder: Path) -> None:
    free = shutil.disk_usage(next(f for f in [folder, *folder.parents] if f.exists())).free
    warning = " That may not be enough: free some, or choose another folder." if free < size else ""
    print(f"{what} {in_bytes(size)} in {folder}, with {in_bytes(free)} free.{warning}", flush=True)


def in_bytes(size: float) -> str:
    return tqdm.format_sizeof(size, "B")
