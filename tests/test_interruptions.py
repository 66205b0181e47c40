"""Runs that are killed, interrupted, short of disk, or side by side."""

import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from conftest import TINY, open_run, polyprobe, polyprobe_here, write

from polyprobe.book.tables import read_csv
from polyprobe.jobs.job import with_needs

# With dropout, so that the random state matters, and with frequent checkpoints.
SLOW = TINY.replace("heads: 2", "heads: 2, dropout: 0.1").replace("steps: 20", "steps: 200")
SLOW = (
    SLOW.replace("ud: {epochs: 1", "ud: {epochs: 30")
    + "execution: {checkpoint_seconds: 0.05, device: cpu}\n"
)
COMPUTE = """
import sys
from polyprobe.run import Run
run = Run(sys.argv[1], out=sys.argv[2])
run.compute([run.language("free-case").finetuning("relative", "ud", 1)])
"""


def compute_here(run, unit, since=0):
    return [replace(run.store, since=since).compute(job) for job in with_needs([unit])][-1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def all_gone(processes):
    alive = psutil.wait_procs(processes, timeout=5)[1]
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.slow
def test_a_training_killed_and_resumed_ends_as_an_uninterrupted_one(tmp_path):
    whole, killed = open_run(tmp_path, SLOW, "whole"), open_run(tmp_path, SLOW, "killed")
    tuning = killed.language("free-case").finetuning("relative", "ud", 1)
    (training,) = tuning.needs
    for unit in (training, tuning):
        process = psutil.Popen([sys.executable, "-c", COMPUTE, killed.source, killed.folder])
        wait_until((killed.store.folder(unit).with_suffix(".partial") / "checkpoint.pt").exists)
        children = process.children(recursive=True)
        process.kill()
        assert all_gone([process, *children]) and not killed.store.is_done(unit)
    killed.compute([tuning])
    whole.compute([whole.language("free-case").finetuning("relative", "ud", 1)])
    for unit in (training, tuning):
        assert "Resumed at step" in killed.store.log_file(unit).read_text()
        assert killed.store.manifest(unit)["files"] == whole.store.manifest(unit)["files"]
    assert "model.safetensors" in whole.store.manifest(training)["files"]


def test_a_finished_unit_is_reused_unless_damaged_or_forced(tmp_path):
    run = open_run(tmp_path)
    unit = run.language("free-case").model("none")
    assert [compute_here(run, unit).status for _ in range(2)] == ["computed", "reused"]
    weights = run.store.folder(unit) / "model.safetensors"
    whole = weights.read_bytes()
    for damaged in (weights, weights.with_name("unit.json")):
        damaged.write_bytes(damaged.read_bytes()[:-50])
        assert run.store.result(unit) is None
        assert compute_here(run, unit).status == "computed" and weights.read_bytes() == whole
    assert compute_here(run, unit, since=time.time()).status == "computed"


def test_a_need_that_comes_out_otherwise_outdates_what_was_made_from_it(tmp_path, monkeypatch):
    run = open_run(tmp_path)
    tuning = run.language("free-case").finetuning("none", "topic", 1)
    compute_here(run, tuning)
    replace(run.store, since=time.time()).compute(tuning.needs[0])
    assert run.store.is_done(tuning)  # the same weights again
    monkeypatch.setattr("polyprobe.positions.pretraining.MASK", 3)  # as another device might differ
    replace(run.store, since=time.time()).compute(tuning.needs[0])
    assert not run.store.is_done(tuning)


@pytest.mark.parametrize(
    "text",
    [TINY, TINY + "execution: {checkpoint_seconds: 0}"],
    ids=["in the result", "in a checkpoint"],
)
def test_a_full_disk_is_a_clear_error_and_harms_no_result(tmp_path, text):
    run = open_run(tmp_path, text)
    unit = run.language("free-case").model("none")
    compute_here(run, unit)
    before, limits = run.store.manifest(unit), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        outcome = replace(run.store, since=time.time()).compute(unit)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == "failed" and "Free some space" in outcome.reason
    assert run.store.is_done(unit) and run.store.manifest(unit) == before


@pytest.mark.slow
def test_a_failed_unit_stops_no_other_and_the_run_ends_non_zero(tmp_path, in_process):
    write(tmp_path / "short.txt", "Too little text.\n")
    run = open_run(
        tmp_path, TINY.replace("free-nocase: null", "free-nocase: null, de: {text: short.txt}")
    )
    arguments = ["run", run.source, "--out", run.folder, "--only", "06"]
    done = polyprobe_here(*arguments)
    log = run.store.log_file(run.language("de").text)
    assert done.returncode == 1 and "FAILED text de: The text has only" in done.stderr
    assert f"(log: {log})" in done.stderr and "Traceback" in log.read_text()
    assert set(read_csv(run.folder / "results/losses.csv").language) == {
        "fixed-nocase",
        "free-case",
    }
    assert "The text has only" in (run.folder / "report.html").read_text()
    listed = polyprobe_here(*arguments, "--dry-run").stdout
    assert "to do  pretrain de none" in listed and listed.endswith("12 jobs: 8 done, 4 to do.\n")


@pytest.mark.slow
def test_a_killed_worker_fails_only_its_unit(tmp_path):
    run = open_run(tmp_path, TINY + "execution: {workers: 1}")
    doomed, spared = map(run.language("free-case").model, ["none", "relative"])
    with ThreadPoolExecutor() as pool:
        outcomes = pool.submit(run.compute, [doomed, spared])
        wait_until(run.store.log_file(doomed).exists)
        living = (p for p in psutil.Process().children() if p.status() != psutil.STATUS_ZOMBIE)
        next(p for p in living if "popen_loky" in " ".join(p.cmdline())).kill()
    assert "killed" in outcomes.result()[doomed].reason
    assert outcomes.result()[spared].status == "computed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("during", "ending"),
    [("popen_loky", signal.SIGINT), ("ipykernel", signal.SIGINT), ("ipykernel", signal.SIGKILL)],
)
def test_an_ended_run_leaves_no_process_behind(tmp_path, during, ending):
    run = open_run(tmp_path)
    for code in run.languages if during == "ipykernel" else ():
        compute_here(run, run.language(code).text)
    process = psutil.Popen(
        [sys.executable, "-m", "polyprobe", "run", run.source, "--out", run.folder, "--only", "01"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a job may ignore it
    )

    def has_started():
        try:
            return any(during in " ".join(p.cmdline()) for p in process.children(recursive=True))
        except psutil.Error:
            return False

    wait_until(has_started)
    children = process.children(recursive=True)
    process.send_signal(ending)
    said = process.communicate(timeout=30)[1]
    assert ending == signal.SIGKILL or ("interrupted" in said and process.returncode == 130)
    assert all_gone(children)


@pytest.mark.slow
def test_two_languages_share_a_folder_at_once_and_09_gathers_them(tmp_path, r):
    run = open_run(tmp_path, TINY + "execution: {workers: 1}")
    codes = ["fixed-nocase", "free-case"]
    with ThreadPoolExecutor() as pool:
        arguments = ["run", run.source, "--out", run.folder, "--only", "07", "--language"]
        runs = list(pool.map(lambda code: polyprobe(*arguments, code), codes))
    runs.append(polyprobe_here("run", run.source, "--out", run.folder, "--only", "09"))
    assert [done.returncode for done in runs] == [0, 0, 0], [done.stderr for done in runs]
    assert read_csv(
        run.folder / "results/scores.csv"
    ).language.value_counts().to_dict() == dict.fromkeys(codes, 18)
    claims = read_csv(run.folder / "results/claims.csv")
    assert "measured here: 2 languages" in set(claims.source)
    assert set(claims.study) == {"positions"}
    assert "Run notebook 05 first" in (run.folder / "report.html").read_text()


@pytest.mark.slow
def test_a_full_disk_in_a_notebook_gives_the_plain_message_in_any_folder(
    tmp_path, monkeypatch, in_process
):
    run = open_run(tmp_path, TINY, out="a {b}: c")
    # A start-up file of the kernel, with which each figure meets a full disk.
    startup = tmp_path / "ipython/profile_default/startup"
    startup.mkdir(parents=True)
    full = "lambda *_, **options: open('/dev/full', 'wb', 0).write(b'x')"
    write(startup / "full.py", f"from matplotlib.figure import Figure\nFigure.savefig = {full}")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    arguments = ["run", run.source, "--out", run.folder, "--only", "05", "--language", "free-case"]
    done = polyprobe_here(*arguments)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"No space left on device in {run.folder}. Free some space" in done.stderr
    assert (run.folder / "notebooks/05_typology.free-case.html").is_file()
