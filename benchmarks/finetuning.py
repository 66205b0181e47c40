"""Fine-tuning an existing encoder on English topics, against transformers' Trainer.

Both get the same sentences and settings, and choose their epoch on the dev split. Loading counts.
"""

import argparse
import tempfile
import time
from typing import Any

import torch
import transformers as t
from timing import machine

from polyprobe.experiments.encoders import encoder_jobs
from polyprobe.experiments.training import read_splits
from polyprobe.jobs.job import Job
from polyprobe.run import Run


def ours(run: Run, job: Job) -> float:
    run.store.compute(job)
    return run.store.result(job)["scores"]["accuracy"]


def plain(run: Run, job: Job) -> float:
    settings = job["settings"]
    splits = read_splits("topic", job["files"], settings)
    topics = sorted({example.label for example in splits["train"]})
    t.set_seed(job["seed"])
    name = job["model"].reference
    tokenizer = t.AutoTokenizer.from_pretrained(name)
    model = t.AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(topics))
    data = {
        split: [{**tokenizer(text), "labels": topics.index(label)} for text, label in examples]
        for split, examples in splits.items()
    }
    how = t.TrainingArguments(
        run.folder / "plain",
        num_train_epochs=settings.epochs,
        per_device_train_batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        warmup_steps=settings.warmup_steps,
        weight_decay=settings.weight_decay,
        seed=job["seed"],
        eval_strategy="epoch",
        save_strategy="best",
        save_only_model=True,
        load_best_model_at_end=True,
        metric_for_best_model="accuracy",
        disable_tqdm=True,
        report_to=[],
    )

    def accuracy(predicted: Any) -> dict[str, float]:
        return {"accuracy": (predicted.predictions.argmax(-1) == predicted.label_ids).mean()}

    trainer = t.Trainer(
        model, how, None, data["train"], data["dev"], tokenizer, compute_metrics=accuracy
    )
    trainer.train()
    return trainer.evaluate(data["test"])["eval_accuracy"]


def main(seeds: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        run = Run("laptop", out=folder)
        for labels, job in encoder_jobs(run, "topic", "en", seeds=range(1, seeds + 1)):
            for contestant in (ours, plain) if job and labels["positions"] == "intact" else ():
                start = time.perf_counter()
                score = contestant(run, job)
                seconds = time.perf_counter() - start
                rows.append(
                    f"| {contestant.__name__} | {job['seed']} | {score:.3f} | {seconds:.0f} |"
                )
    print(machine(torch.device("cpu")), "| | seed | accuracy | seconds |", *rows, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    main(parser.parse_args().seeds)
