"""What is asked of Slurm, against an sbatch that runs nothing and a scripted squeue."""

import os

import pytest
import torch
from conftest import TINY, open_run, write

import polyprobe as pp
from polyprobe.jobs import local, slurm
from polyprobe.jobs.job import with_needs

SBATCH = """
[ -e refuses ] && ! grep -q -- "$(cat refuses)" "$1" && { echo QOSMinGRES >&2; exit 1; }
job=$(($(ls | grep -c job) + 1))
{ cat "$1"; env; } > job$job
echo Submitted batch job $job
"""
# Each call takes the next line of `queue`. Its jobs are in a hidden partition.
SQUEUE = """
line=$(head -1 queue); tail -n +2 queue > rest; mv rest queue
[ "$line" = down ] && { echo Unable to contact slurm controller >&2; exit 1; }
case "$*" in *--all*) [ -z "$SQUEUE_PARTITION" ] && [ "$line" ] && echo "$line";; esac
exit 0
"""
GPU = "partition: gpu, gpus: 1, cpus: 8, memory_gb: 64, minutes: 720, jobs_per_task: 1"


@pytest.fixture
def site(tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    scripts = {"sbatch": SBATCH, "squeue": SQUEUE, "srun": "", "scancel": "echo $* > cancelled"}
    for name, script in scripts.items():
        write(folder / name, f"#!/bin/sh\ncd {folder}\n{script}").chmod(0o755)
    write(folder / "queue", "")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    return folder


def submit(site, settings, *kinds):
    """The lines of each job's script and environment. Units of `kinds` go out in one wave."""
    run = open_run(site.parent, f"{TINY}execution: {{slurm: {{{settings}}}}}")
    own = run.language("free-case")
    every = {
        "text": [own.text],
        "pretrain": [own.model("none"), own.model("relative")],
        "finetune": [own.untrained().finetuning("none", "ud", seed) for seed in range(9)],
    }
    list(slurm.execute(run.store, [unit for kind in kinds for unit in every[kind]]))
    jobs = [job.read_text().replace("#SBATCH --", "") for job in sorted(site.glob("job*"))]
    return [set(job.splitlines()) for job in jobs]


def named(job, *starts):
    return {line for line in job if line.startswith(starts)}


def test_each_kind_asks_for_what_it_can_use_and_all_share_the_parallel_jobs(site):
    jobs = submit(site, f"{GPU}, parallel_jobs: 7", "text", "pretrain", "finetune")
    assert [named(job, "gpus", "cpus", "mem", "time", "array") for job in jobs] == [
        {"cpus-per-task=1", "mem=8G", "time=720"},
        {"gpus-per-node=1", "cpus-per-task=8", "mem=64G", "time=720", "array=0-1%2"},
        {"gpus-per-node=1", "cpus-per-task=4", "mem=32G", "time=240", "array=0-8%4"},
    ]
    assert all("partition=gpu" in job and not named(job, "wckey") for job in jobs)


def test_without_gpus_a_model_gets_all_that_the_profile_names(site):
    (job,) = submit(site, "cpus: 8, memory_gb: 64, minutes: 720, jobs_per_task: 1", "finetune")
    assert {"cpus-per-task=8", "mem=64G", "time=720"} <= job


def test_a_sites_options_reach_sbatch_and_a_kind_may_have_its_own(site):
    extra = "qos: long, gres: 'gpu:a100:1', constraint: a100, mem_per_cpu: 4G, wckey: lab"
    own = "partition: cpu, minutes: 2000, extra: {constraint: null, exclusive: true}"
    settings = f"{GPU}, extra: {{{extra}}}, kinds: {{text: {{{own}}}}}"
    text, training = submit(site, settings, "text", "pretrain")
    assert {"qos=long", "wckey=lab", "mem-per-cpu=4G"} <= text & training
    assert {"partition=cpu", "time=2000", "exclusive"} <= text - training
    assert {"partition=gpu", "gres=gpu:a100:1", "constraint=a100"} <= training - text
    assert not named(text | training, "gpus", "mem=")  # which sbatch refuses beside the others


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("extra: {array: 1-3}", "--array left alone"),
        ("extra: {-p: gpu}", "long option"),
        ("kinds: {txt: {}}", "Unknown kind .*'txt'.*pretrain.*text"),
        ("kinds: {text: {gpu: 1}}", "Did you mean gpus"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(site, settings, message):
    with pytest.raises(pp.InputError, match=message):
        submit(site, settings, "text")


def test_a_partition_that_takes_only_jobs_with_a_gpu_still_serves(site, capsys):
    write(site / "refuses", "gpus-per-node")
    (job,) = submit(site, GPU, "text")
    assert "gpus-per-node=1" in job and "under `slurm: kinds:`" in capsys.readouterr().err


def test_a_refusal_cancels_the_rest_of_its_wave(site):
    write(site / "refuses", "mem=8G")
    with pytest.raises(pp.InputError, match="(?s)Slurm refused.*QOSMinGRES"):
        submit(site, GPU, "text", "pretrain")
    assert (site / "cancelled").read_text() == "1\n"


def test_a_job_does_not_pass_itself_on_to_the_jobs_that_it_submits(site, monkeypatch):
    leaks = ["SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "SLURM_CPU_BIND", "CUDA_VISIBLE_DEVICES"]
    for name in [*leaks, "SLURM_CONF", "SBATCH_ACCOUNT"]:
        monkeypatch.setenv(name, "7")
    (job,) = submit(site, "", "text")
    assert {"SLURM_CONF=7", "SBATCH_ACCOUNT=7"} <= job and not named(job, *leaks)
    assert all(os.environ[name] == "7" for name in leaks)


def test_hidden_jobs_are_waited_for_through_an_outage(site, monkeypatch, capsys):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    lines = ["1|PD|Priority", *["1|PD|QOSMaxWall", "down"] * 2, "1|R|None", "9|R|None", "unread"]
    write(site / "queue", "\n".join(lines))
    submit(site, "", "text")
    said = capsys.readouterr().err
    assert (site / "queue").read_text() == "unread" and "Unable to contact" in said
    assert said.count("waits") == said.count("Slurm array 1 waits: QOSMaxWall.") == 1


def test_an_squeue_that_keeps_failing_ends_the_wait_and_spares_the_jobs(site, monkeypatch):
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0)
    write(site / "queue", "down\n")
    with pytest.raises(OSError, match="Unable to contact.*array 1 may still be running.*run again"):
        submit(site, "", "text")
    assert not (site / "cancelled").exists()


@pytest.mark.skipif(torch.accelerator.is_available(), reason="this torch can use its GPU")
def test_a_gpu_that_torch_cannot_use_stops_the_job(tmp_path, monkeypatch):
    run = open_run(tmp_path)
    monkeypatch.setattr("polyprobe.devices.keep_freed_memory", lambda: None)
    *needs, training = with_needs([run.language("free-case").model("none")])
    assert all(outcome.finished for outcome in slurm.ArrayTask()(run.store, needs, True))
    (outcome,) = slurm.ArrayTask()(run.store, [training], True)
    assert outcome.status == "failed" and "a GPU that torch cannot use: " in outcome.reason
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")  # the local executor, inside a job
    with pytest.raises(pp.InputError, match="cannot use.*device: cpu"):
        local.share_out(run.store)
    run.store.execution.device = "cpu"
    assert slurm.ArrayTask()(run.store, [training], True)[0].finished
