"""Pseudo-homonyms, and models of several languages."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import open_run, write

import polyprobe as pp
from polyprobe import pretrained
from polyprobe.experiments import mixtures, sharing
from polyprobe.io.files import write_json
from polyprobe.jobs.job import RESULT, with_needs
from polyprobe.positions import pretraining, subwords, training
from polyprobe.preparing.abridging import abridged

PROFILE = """
disambiguation: null
positions:
  languages: {fixed-case: null, fixed-nocase: null, free-case: null, free-nocase: null,
              aa: {text: aa.txt}, bb: {text: bb.txt}}
  encodings: [relative]
  corpus: {validation_lines: 20}
  model: {layers: 1, width: 16, heads: 2}
  pretraining: {steps: 6, batch_size: 8}
  sharing: {vocabulary: 150, steps: 4, batch_size: 4, again: [aa]}
  mixtures: {both: {aa: 3, bb: 1}}
"""


def invent(path, letters):
    """Lines of 60 words. Each of them keeps company with the word after it in the list."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list(letters), 5)) for _ in range(60)]
    lines = (rng.choice(59, 3) for _ in range(700))
    return write(
        path, "\n".join(" ".join(f"{words[i]} {words[i + 1]}" for i in line) for line in lines)
    )


@pytest.fixture
def run(tmp_path, in_process):
    invent(tmp_path / "aa.txt", "abcdefg"), invent(tmp_path / "bb.txt", "efghijk")
    return open_run(tmp_path, PROFILE)


@pytest.fixture
def merged(tmp_path):
    original = invent(tmp_path / "train.txt", "abcdefg").read_text().splitlines()
    (folder := tmp_path / "merged").mkdir()
    write_json(folder / RESULT, uses := sharing.merge_words.function(folder, tmp_path, 10**6))
    return original, folder, pd.DataFrame(uses)


def test_no_held_out_line_is_trained_on(merged):
    original, folder, uses = merged
    train, held_out = (set(subwords.lines_of(folder / f"{s}.txt")) for s in ("train", "validation"))
    tested = set(uses.sentence.str.replace(r"[\[\]]", "", regex=True))  # these lines are short
    assert tested <= held_out and not train & held_out
    assert len(held_out) / len(original) == pytest.approx(1 / 7, abs=0.04)


def test_the_two_words_share_their_spelling_and_their_tokens(merged):
    original, folder, uses = merged
    second = set(uses.sense) - set(uses.word)
    assert len(second) == uses.word.nunique() >= 10 and second <= set(" ".join(original).split())
    written = (folder / "train.txt").read_text() + " ".join(uses.sentence).replace(
        "[", " "
    ).replace("]", " ")
    assert not second & set(written.split())
    plain = subwords.train_tokenizer(folder / "train.txt", 60)
    for tokenizer in (plain, sharing._keeping_whole(plain, list(uses.word))):
        cuts = set()
        for use in uses.itertuples():
            start, encoded = (
                use.sentence.index("[["),
                tokenizer.encode(use.sentence.replace("[[", "").replace("]]", "")),
            )
            spans = zip(encoded.ids, encoded.offsets, strict=True)
            cuts.add(
                (
                    use.word,
                    *(i for i, (first, end) in spans if start <= first < start + 5 and end > first),
                )
            )
        assert len(cuts) == uses.word.nunique()
        assert (max(map(len, cuts)) == 2) == (tokenizer is not plain)


def test_shuffled_senses_give_an_auc_of_a_half(merged):
    uses, rng = merged[2], np.random.default_rng(0)
    distances = 1.0 - sharing.as_pairs(uses).relatedness.to_numpy()  # of a perfect model
    assert sharing.mean_auc(sharing.as_pairs(uses), distances) == 1
    shuffled = [
        uses.assign(sense=uses.groupby("word").sense.transform(rng.permutation)) for _ in range(8)
    ]
    areas = [sharing.mean_auc(sharing.as_pairs(one), distances) for one in shuffled]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.02)


def test_each_condition_shares_what_it_says(run, monkeypatch):
    seen, real = [], pretraining.pretrain_together

    def watch(parts, settings, *more):
        seen.append((parts, [len(part.train) for part in parts], settings))
        return real(parts, settings, *more)

    monkeypatch.setattr(pretraining, "pretrain_together", watch)
    by_condition = {}
    for labels, job in sharing.sharing_jobs(run, "aa")[:8]:
        assert run.finish([(labels, job)])
        by_condition[labels["condition"]] = seen.pop() if seen else None
    assert by_condition.pop("untrained") is None
    for parts, _, settings in by_condition.values():
        assert settings.steps == 4 and {settings.batch_size * part.share for part in parts} == {4}
    one, other = (part.model.encoder for part in by_condition["shared_layers"][0])
    assert one.layers is other.layers and not torch.equal(one.words.weight, other.words.weight)
    assert len({part.model for part in by_condition["all"][0]}) == 1
    assert by_condition["less_text"][1][0] == pytest.approx(by_condition["own"][1][0] / 2, abs=1)

    rows = [
        labels | run.store.result(job)[0] for labels, job in sharing.sharing_jobs(run, "aa")[:8]
    ]
    tokens = pd.DataFrame(rows).set_index("condition").target_tokens
    assert (
        tokens["whole_target"] == 1 <= tokens["own"] < tokens["shared_vocabulary"] == tokens["all"]
    )
    lengths = pd.DataFrame(rows).set_index("condition").sentence_tokens
    assert lengths["matched_vocabulary"] == pytest.approx(lengths["shared_vocabulary"], rel=0.05)
    assert lengths["own"] < 0.95 * lengths["matched_vocabulary"]


def test_shared_layers_resume_and_end_as_they_would_have(run, monkeypatch):
    run.profile.execution.checkpoint_seconds = 0
    job = sharing.sharing_jobs(run, "aa")[0].job
    run.compute([job])
    whole, update = run.store.result(job), training.Trainer.update
    (run.store.folder(job) / "unit.json").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(
            training.Trainer, "update", lambda t, x: update(t, x) if t.step < 2 else 1 / 0
        )
        assert run.store.compute(job).status == "failed"
    assert run.store.compute(job).finished and run.store.result(job) == whole
    assert "Resumed at step 2" in run.store.log_file(job).read_text()


def test_a_mixture_gives_a_model_and_each_languages_loss(run, monkeypatch):
    sizes, losses = [], pretraining.MaskedText.losses
    monkeypatch.setattr(
        pretraining.MaskedText, "losses", lambda t, s: sizes.append(t.batches.size) or losses(t, s)
    )
    table = run.pretrain_mixtures()
    assert (
        sizes == [6, 2] * 6
        and list(table.language) == ["aa", "bb"]
        and table.loss.between(1, 6).all()
    )
    ((_, job),) = mixtures.mixture_jobs(run)
    assert pp.pseudo_log_likelihood(run.store.folder(job), "abc ijk")[0] < 0
    assert {"a", "k"} <= set(pretrained.load_tokenizer(run.store.folder(job)).get_vocab())
    assert len(with_needs([abridged(job, 2, run.store)])) == 4


def test_a_mixture_of_an_unknown_language_is_refused(tmp_path):
    with pytest.raises(pp.InputError, match="language of a mixture 'cc'"):
        open_run(tmp_path, PROFILE.replace("bb: 1", "cc: 1"))
