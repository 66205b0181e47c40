"""Every path that uses a device, under a stand-in for CUDA and for MPS."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT, make_pairs, open_run
from stand_in import DeviceFault, standing_in
from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel

import polyprobe as pp
from polyprobe import devices, pretrained
from polyprobe.corpora.grammar import Grammar
from polyprobe.disambiguation import forward
from polyprobe.disambiguation.tokens import Tokens
from polyprobe.errors import Unavailable
from polyprobe.positions import frozen, tag_parser
from polyprobe.positions.training import Checkpoint, Trainer
from polyprobe.scoring.causal import causal_scores

PAIRS = make_pairs("bank", "the river bank", "a river by the bank", cues=("river", "river"))
KINDS = pytest.mark.parametrize("kind", ["cuda", "mps"])
pytestmark = pytest.mark.filterwarnings("ignore:.*(CUDA is not available|autocast)")


@KINDS
@pytest.mark.parametrize("change", [None, "standardize", "block_cue"])
def test_a_measurement_is_the_cpus(tiny_bert, kind, change):
    here = pp.measure(tiny_bert, PAIRS, change)
    with standing_in(kind) as device:
        there = pp.measure(tiny_bert, PAIRS, change)
        for table in ("distances", "isotropy", "attention", "spread"):
            ours, theirs = (getattr(m, table).select_dtypes("number") for m in (here, there))
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert device.operations > 100


@KINDS
def test_causal_scores_are_the_cpus(kind):
    network = GPT2LMHeadModel(GPT2Config(vocab_size=30, n_embd=16, n_layer=1, n_head=2)).eval()
    sentences = [(1, 2, 3), (1, 2, 4, 5), (1, *[7] * 300)]
    here = causal_scores(network, sentences)
    with standing_in(kind) as device:
        np.testing.assert_allclose(causal_scores(network.to(kind), sentences), here, rtol=1e-5)
    assert device.operations


@KINDS
def test_the_second_study_runs(tmp_path, tiny_bert, in_process, kind):
    profile = f"""
disambiguation: null
execution: {{checkpoint_seconds: 0}}
positions:
  languages: {{fixed-nocase: null, free-case: null, free-nocase: null}}
  encodings: [none, absolute, relative, rotary, zeroed]
  seeds: [1]
  model: {{layers: 1, width: 16, heads: 2}}
  pretraining: {{steps: 2, optimizer: muon, start: local, unigram_bias: true}}
  finetuning:
    ud: &few {{epochs: 1, max_train: 8, max_dev: 4, max_test: 4}}
    ner: *few
    topic: *few
  minimal_pairs: {{max_pairs: 2}}
  probe_sentences: 20
  word_probe_sentences: 20
  controls: {{encodings: [none], pretrained: {tiny_bert}}}
"""
    run = open_run(tmp_path, profile)
    trees = Grammar(0, 1).treebank(150)
    splits = {"train": trees[:8], "dev": trees[8:12], "test": trees[12:16]}
    with standing_in(kind) as device:
        assert run.pretrain().encoding.nunique() == 4
        assert run.finetune(encodings=["relative", "zeroed"]).task.nunique() == 3
        assert "pretrained" in set(run.controls().control)
        for call in (run.score_pairs, run.probe, run.probe_words):
            assert len(call(encodings="relative"))
        assert tag_parser.summary(
            tag_parser.train_and_parse(splits, "intact", True, 1, device.device)
        )
        clauses = frozen.enough_clauses(trees, 10, 10, "")
        assert frozen.probe_roles(frozen.Frozen(tiny_bert, device.device), clauses)["rows"]
    assert not run.told["skipped"] and device.operations > 1000


@pytest.mark.parametrize(
    ("kind", "name", "fault", "message"),
    [
        ("cuda", "_mask", lambda batch, *_: torch.ones(len(batch), len(batch[0].ids)), "mixes"),
        ("cuda", "within_sentence", lambda x, _: x.numpy(), "numpy"),
        ("mps", "within_sentence", lambda x, _: x.double(), "float64"),
    ],
)
def test_a_planted_fault_is_caught(tiny_bert, monkeypatch, kind, name, fault, message):
    monkeypatch.setattr(forward, name, fault)
    with standing_in(kind), pytest.raises(DeviceFault, match=message):
        pp.measure(tiny_bert, PAIRS)


def test_training_on_the_second_gpu_keeps_that_gpus_random_state(tmp_path):
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt", 0)

    def train(steps, checkpoint):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout()).to("cuda:1")

        def loss():
            return model(torch.ones(4, device="cuda:1")).sum()

        trainer = Trainer(model, frozen.HEAD_ONLY)
        trainer.try_worst_case(loss, None)
        trainer.fit(steps, lambda _: [loss()], lambda: 0.0, 10, checkpoint)
        return model[0].bias.tolist()

    with standing_in("cuda", 1):
        train(2, checkpoint)
        assert train(4, checkpoint) == train(4, None)


def test_peak_memory_is_that_of_the_gpu_in_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda device=0: [0, 5000][device])
    assert devices.peak_memory()["gpu_memory"] == 5000


def test_more_layers_mean_no_more_waiting_for_the_device():
    stimuli = [Tokens((1, *range(5, 5 + n), 2), (1, 2, 3), (1, 2), (3,), ()) for n in (3, 4)]
    waits = set()
    for layers in (2, 6):
        size = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": layers}
        network = BertModel(BertConfig(vocab_size=20, attn_implementation="eager", **size)).eval()
        with standing_in("cuda") as device:
            forward.forward_pass(network.to("cuda"), stimuli)
        waits.add(device.waits)
    assert len(waits) == 1 and waits != {0}


def test_the_benchmark_runs_with_torch_and_transformers_alone():
    absent = ["pandas", "pydantic", "sklearn", "scipy", "pyarrow", "matplotlib", "minicons"]
    script = f"import sys, runpy; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "runpy.run_path('accelerator.py', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", script, "--small"],
        cwd=ROOT / "benchmarks",
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n| ") == 1 + 3 + 4 and "agrees with the CPU" in done.stdout


@pytest.mark.parametrize("switch", ["older", "newer"])
def test_a_callers_tf32_is_off_while_we_compute_and_then_back(switch):
    matmul = torch.backends.cuda.matmul
    try:
        setattr(
            matmul, *{"older": ("allow_tf32", True), "newer": ("fp32_precision", "tf32")}[switch]
        )
        with pretrained.within_memory("a model"):
            assert matmul.fp32_precision == "ieee" and not matmul.allow_tf32
        assert matmul.fp32_precision == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("CUDA error: no kernel image is available", "The GPU failed"),
        ("DefaultCPUAllocator: not enough memory", "ran out of memory"),
    ],
)
def test_the_machines_fault_is_not_blamed_on_the_model(tiny_bert, monkeypatch, said, cause):
    def fail(*_, **__):
        raise RuntimeError(said)

    monkeypatch.setattr("transformers.BertModel.forward", fail)
    with pytest.raises(pp.InputError, match=cause) as refusal:
        pp.measure(tiny_bert, pp.read_pairs("demo-en")[:4])
    assert not isinstance(refusal.value, Unavailable)  # for which a run would skip the model
