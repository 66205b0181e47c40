"""Our models in plain transformers."""

import os
import subprocess
import sys

import pytest
import torch
from conftest import open_run, polyprobe_here
from transformers import AutoModelForMaskedLM, AutoTokenizer

from polyprobe.io.files import read_json
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.pretraining import new_model
from polyprobe.positions.settings import Architecture

WITHOUT_POLYPROBE = """
import json, sys
sys.modules["polyprobe"] = None
import torch, transformers as t

logits = {}
for name in sys.argv[1:]:
    trust = {"trust_remote_code": name != "absolute"}
    model = t.AutoModelForMaskedLM.from_pretrained(name, **trust)
    tokenizer = t.AutoTokenizer.from_pretrained(name, **trust)
    batch = tokenizer(["bado mize pula", "gavi"], padding=True, return_tensors="pt")
    logits[name] = model(**batch).logits[batch.attention_mask.bool()].tolist()
json.dump(logits, open("logits.json", "w"))

model = t.AutoModelForSequenceClassification.from_pretrained("absolute")
tokenizer = t.AutoTokenizer.from_pretrained("absolute")
examples = [{**tokenizer(text), "labels": n} for n, text in enumerate(["bado mize", "gavi"])]
how = t.TrainingArguments("out", learning_rate=0.01, max_steps=40, use_cpu=True, report_to=[])
trainer = t.Trainer(model, how, train_dataset=examples, processing_class=tokenizer)
trainer.train()
assert trainer.evaluate(examples)["eval_loss"] < 0.3
"""


@pytest.fixture
def models(tmp_path, in_process):
    return open_run(tmp_path).pretrained("free-case", list(ENCODINGS))


@pytest.mark.slow
def test_without_polyprobe_each_encoding_gives_the_same_logits_and_trainer_works(tmp_path, models):
    for encoding, folder in models.items():
        assert polyprobe_here("export", folder, tmp_path / encoding).returncode == 0
    assert read_json(tmp_path / "absolute/config.json")["model_type"] == "roberta"
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    command = [sys.executable, "-c", WITHOUT_POLYPROBE, *models]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for encoding, logits in read_json(tmp_path / "logits.json").items():
        tokenizer = AutoTokenizer.from_pretrained(models[encoding])
        batch = tokenizer(["bado mize pula", "gavi"], padding=True, return_tensors="pt")
        ours = AutoModelForMaskedLM.from_pretrained(models[encoding])(**batch).logits
        torch.testing.assert_close(torch.tensor(logits), ours[batch.attention_mask.bool()])
    assert "exists" in polyprobe_here("export", folder, tmp_path / encoding).stderr


def test_labels_give_the_loss_of_the_labelled_tokens():
    model = new_model(
        Architecture(layers=1, heads=2, width=16, max_length=8, dropout=0, initial_sd=0.4),
        "relative",
        30,
        seed=0,
    ).eval()
    ids = torch.tensor([[0, 7, 4, 9, 2]])
    output = model(input_ids=ids, labels=torch.tensor([[-100, -100, 8, -100, -100]]))
    torch.testing.assert_close(output.loss, -output.logits[0, 2].log_softmax(-1)[8])
