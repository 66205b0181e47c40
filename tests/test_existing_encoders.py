"""Encoders that others have pretrained, with their positions intact and zeroed."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import open_run
from small_models import SIZE, spelling
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, T5EncoderModel

import polyprobe as pp
from polyprobe.corpora.grammar import Grammar
from polyprobe.experiments.encoders import encoder_jobs
from polyprobe.positions.batches import Pieces, word_vectors
from polyprobe.positions.existing import Existing, load_existing
from polyprobe.positions.finetuning import cut_splits, train_head
from polyprobe.positions.settings import Finetuning
from polyprobe.positions.training import Trainer

FAMILIES = ["bert", "distilbert", "xlm-roberta", "t5"]
SIZES = {"epochs": 2, "max_train": 24, "max_dev": 8, "max_test": 8, "batch_size": 8}


def saved(folder, kind):
    tokenizer = spelling()[1]
    own = {"num_decoder_layers": 1, "d_kv": 8, "d_ff": 16} if kind == "t5" else {"pad_token_id": 0}
    config = AutoConfig.for_model(
        kind, **SIZE, **own, vocab_size=len(tokenizer), intermediate_size=16, initializer_range=0.4
    )
    torch.manual_seed(0)
    (AutoModel if kind == "t5" else AutoModelForMaskedLM).from_config(config).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return str(folder)


def study(folder, kind, out="run"):
    language = {"generated": {"freedom": 0, "case": 1}, "encoders": [saved(folder / kind, kind)]}
    positions = {
        "languages": {"xx": language},
        "encodings": [],
        "encoder_finetuning": dict.fromkeys(["ud", "ner", "topic"], SIZES),
        "minimal_pairs": {"max_pairs": 6},
        "probe_sentences": 60,
    }
    settings = {"positions": positions, "execution": {"checkpoint_seconds": 0}}
    return open_run(folder, json.dumps(settings), out)


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("zeroed", [True, False])
def test_only_a_zeroed_model_ignores_order_before_and_after_fine_tuning(tmp_path, kind, zeroed):
    encoder = Existing(*load_existing(saved(tmp_path, kind), zeroed, "cpu"))
    splits = dict.fromkeys(["train", "dev", "test"], Grammar(0, 0).treebank(16))
    pieces = cut_splits(encoder.tokenizer, "ud", splits)
    ids = pieces["train"][0].ids

    @torch.no_grad()
    def vectors(ids):
        return word_vectors(encoder.eval(), [Pieces(ids.copy(), np.ones(len(ids), int))])

    before = vectors(ids)
    assert torch.allclose(before, vectors(ids[::-1]).flip(0), atol=1e-3) == zeroed
    encoder.keep_only(pieces["train"])
    torch.testing.assert_close(vectors(ids), before)
    train_head(
        encoder,
        pieces,
        "ud",
        splits,
        Finetuning(epochs=2, batch_size=8, learning_rate=0.01, warmup_steps=1),
        seed=1,
    )
    assert not torch.allclose(vectors(ids), before, atol=1e-3)
    assert torch.allclose(vectors(ids), vectors(ids[::-1]).flip(0), atol=1e-3) == zeroed


def test_an_encoder_gets_four_tasks_and_the_probe_with_no_pretraining(tmp_path, in_process):
    run = study(tmp_path, "bert")
    scores = run.score_encoders(languages="xx")
    assert len(scores.groupby(["positions", "task"])) == 2 * 4 and scores.value.between(0, 1).all()
    probed = run.probe_encoders("xx")
    assert len(probed) == 2 * 3
    assert probed.query("positions == 'zeroed'").accuracy.mean() == pytest.approx(0.5, abs=0.15)
    assert not {"text", "pretrain"} & {path.name for path in run.folder.glob("units/*")}


def test_a_rotary_model_gets_the_intact_arm_and_is_told_why(tmp_path, in_process):
    run = study(tmp_path, "eurobert")
    assert set(run.score_encoders("topic", "xx").positions) == {"intact"}
    assert "rotary" in " ".join(run.told["skipped"].values())


def test_a_fine_tuning_that_is_killed_resumes_and_ends_alike(tmp_path, monkeypatch):
    def until_killed(trainer, losses):
        if trainer.step == 4:
            raise SystemExit
        update(trainer, losses)

    whole, killed = (study(tmp_path, "bert", out) for out in ("whole", "killed"))
    job = encoder_jobs(killed, "ud", "xx")[1].job
    update = Trainer.update
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "update", until_killed)
        killed.store.compute(job)
    assert all(run.store.compute(job).finished for run in (killed, whole))
    assert "Resumed at step 4" in killed.store.log_file(job).read_text()
    assert killed.store.result(job) == whole.store.result(job)


def test_an_encoder_decoder_is_measured_by_its_encoder(tmp_path):
    folder = saved(tmp_path, "t5")
    loaded = (T5EncoderModel.from_pretrained(folder), spelling()[1])
    pairs = pp.read_pairs("demo-en")[:8]
    pd.testing.assert_frame_equal(*(pp.measure(model, pairs).r2 for model in (folder, loaded)))
