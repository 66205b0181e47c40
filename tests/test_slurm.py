"""The demo's units through a real one-node Slurm."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import psutil
import pytest
from conftest import ROOT, TINY, lacking, open_run, write

import polyprobe as pp
from polyprobe.book.contents import choose, list_jobs
from polyprobe.jobs.job import with_needs
from polyprobe.preparing.abridging import RehearsingStore
from polyprobe.run import Run

pytestmark = pytest.mark.slow
PROFILE = """
extends: demo
execution: {checkpoint_seconds: 0.1, slurm: {partition: small, jobs_per_task: 20}}
"""


@pytest.fixture(scope="module")
def cluster():
    tools = [
        shutil.which(name, path="/usr/sbin:/usr/bin")
        for name in ("slurmctld", "slurmd", "sbatch", "munged")
    ]
    if not all(tools) or os.geteuid():
        lacking("A test Slurm needs root, and Debian's slurmctld, slurmd, slurm-client and munge.")
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen([ROOT / "tests/slurm.sh", folder], stdout=subprocess.PIPE) as script,
    ):
        try:
            assert script.stdout.readline() == b"ready\n"
            patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
            yield
        finally:
            script.terminate()


def test_slurm_gives_the_local_results_though_a_job_is_requeued(cluster, demo, tmp_path):
    """Set POLYPROBE_SLURM_ALL=1 to send every unit of the demo, and not one of each kind."""
    languages = None if os.environ.get("POLYPROBE_SLURM_ALL") else "es,fixed-nocase"
    run = Run(str(write(tmp_path / "p.yml", PROFILE)), languages, str(tmp_path))
    run.executor = "slurm"
    units = list_jobs(run, choose("04,07,08"))
    if languages:  # and every pretraining, so that there are some to interrupt
        first = {unit.kind: unit for unit in reversed(units)}
        units = with_needs([*first.values(), *(u for u in units if u.kind == "pretrain")])

    def checkpoints():
        return set(glob(f"{tmp_path}/units/pretrain/*.partial/checkpoint.pt"))

    def resumptions():
        return sum(log.read_text().count("Resumed at") for log in tmp_path.glob("logs/*.log"))

    with ThreadPoolExecutor() as pool:
        outcomes = pool.submit(run.compute, units)
        # As an administrator would, and then as Slurm does ahead of a time limit or pre-emption.
        for interrupt in (["scontrol", "requeue"], ["scancel", "--signal=USR2"]):
            begun, resumed = checkpoints(), resumptions()
            while not outcomes.done() and checkpoints() <= begun:  # until a training has just begun
                time.sleep(0.05)
            running = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True)
            for job in running.split():
                subprocess.run([*interrupt, job], check=True)
            for process in psutil.process_iter(["cmdline"]) if "requeue" in interrupt else ():
                words = " ".join(process.info["cmdline"] or ())
                if words.startswith(sys.executable) and f"_submit {tmp_path}" in words:
                    process.kill()  # as Slurm does, but seconds later, when a training has ended
            while not outcomes.done() and resumptions() == resumed:
                time.sleep(0.2)
    assert {outcome.status for outcome in outcomes.result().values()} == {"computed"}
    assert resumptions() >= 2
    local = Run("demo", out=str(demo))
    for unit in units:
        assert run.store.manifest(unit)["files"] == local.store.manifest(unit)["files"], unit


def test_a_rehearsals_training_is_requeued_though_submitted_from_a_job(
    cluster, tmp_path, monkeypatch
):
    run = open_run(tmp_path, TINY + "execution: {slurm: {extra: {comment: a site's own}}}")
    *needs, training = with_needs([run.language("free-case").model("none")])
    store = RehearsingStore(run.folder, run.profile.execution, victim=training)
    run.store, run.executor = store, "slurm"
    assert all(store.compute(need).finished for need in needs)
    monkeypatch.setenv("SLURM_JOB_ID", "999")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "999999")  # with which srun could not start
    assert run.compute([training])[training].status == "computed"
    assert store.measured(training)["resumed"] == 1
    jobs = subprocess.check_output(["scontrol", "show", "job"], text=True)
    assert "Comment=a site's own" in jobs


def test_a_wrong_partition_is_a_clear_error(cluster, tmp_path):
    run = Run(
        str(write(tmp_path / "p.yml", PROFILE.replace("small", "huge"))), "free-case", str(tmp_path)
    )
    run.executor = "slurm"
    with pytest.raises(pp.InputError, match="(?s)Slurm refused.*partition"):
        run.compute(list_jobs(run, choose("01")))
