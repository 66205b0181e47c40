"""Profiles, parameters, and what a unit's key depends on."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from conftest import ROOT, TINY, polyprobe_here, write

import polyprobe as pp
from polyprobe.book import Chapter
from polyprobe.book.contents import choose, list_jobs
from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.errors import InputError
from polyprobe.experiments.reported import published_models
from polyprobe.experiments.steps import language_codes
from polyprobe.io import sources
from polyprobe.profile import declared_models, load_profile
from polyprobe.run import Run


def test_the_paper_profile_holds_the_papers_settings():
    paper = load_profile("paper")
    training, tasks, size = (
        paper.positions.pretraining,
        paper.positions.finetuning,
        paper.positions.model,
    )
    assert training.steps * training.accumulation == 150_000 and training.batch_size == 128
    assert (training.mask_probability, training.weight_decay, training.warmup_steps) == (
        0.12,
        0.05,
        1500,
    )
    assert [(t.epochs, t.batch_size, t.max_train) for _, t in tasks] == [
        (20, 16, None),
        (5, 32, None),
        (20, 32, None),
    ]
    assert (size.layers, size.width, size.max_length, paper.positions.corpus.vocabulary) == (
        12,
        768,
        512,
        50_000,
    )
    assert list(paper.positions.languages) == ["eu", "en", "he", "hu", "it", "ta", "tr"]
    assert all("fineweb" in language.text[0] for language in paper.positions.languages.values())
    languages = [model.language for model in paper.disambiguation.models]
    assert [languages.count(code) for code in ("en", "es", None)] == [10, 10, 4]


@pytest.mark.parametrize("name", ["laptop", "paper"])
def test_every_source_in_a_profile_is_in_the_catalogue(name):
    named = {
        word
        for word in load_profile(name).model_dump_json().split('"')
        if word.startswith("source:")
    }
    assert len(named) > 40 and named <= {f"source:{source.name}" for source in sources.catalogue()}


def test_the_declared_models_are_the_published_ones():
    for dataset, code in {"raw-c": "en", "saw-c": "es"}.items():
        ours = {
            n.split("/")[1] for n, m in declared_models().items() if m.get("language", code) == code
        }
        assert ours == set(published_models(dataset))


def test_a_profile_overrides_another_and_finds_files_beside_itself(tmp_path):
    text = """
    extends: laptop
    positions:
      languages: {eu: null, no: {text: no.txt}, nan: {text: [a, b]}}
      pretraining: {learning_rate: 1e-3}
    """
    positions = load_profile(write(tmp_path / "mine.yml", text)).positions
    assert list(positions.languages) == ["en", "he", "hu", "it", "ta", "tr", "no", "nan"]
    assert positions.languages["no"].text == [str(tmp_path / "no.txt")]
    assert (positions.pretraining.learning_rate, positions.model.width) == (0.001, 96)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "positions:\n  model: {widht: 3}",
            "row 2: positions.model.widht: unknown key. Did you mean width",
        ),
        ("\n\nposition: {}", "row 3: position: unknown key"),
        ("positions:\n  encodings: [none, sine]", "row 2.*rotary, zeroed"),
        ("positions:\n  pretraining: {steps: 0}", "steps must be above 0"),
        ("positions:\n  model: {width: 50}", "multiple of twice"),
        ("positions:\n  languages:\n    ../x: {text: a}", "row 3.*should match pattern"),
        ("positions:\n  languages:\n    de: {}", "give de a `text:`"),
        ("disambiguation:\n  models: [a/x, b/x]", "same label"),
        ("disambiguation:\n  models: [{name: a/x, language: EN}]", "stimuli only for en, es"),
        ("disambiguation:\n  models: [{name: a/x, sibling: mBERT}]", "sibling mBERT, which is no"),
        ("positions:\n  sharing: {languages: [ue]}", "row 2.*no language ue.*free-case"),
        ("positions:\n  replications: {languages: [ue]}", "row 2.*no language ue"),
        ("extends: laptop\npositions: {tradeoff: {again: [ue]}}", "row 2.*no language ue.*wo, zh"),
        ("extends: desktop", "Valid names: base, demo, findings, laptop, paper"),
        ("a: 1\na: 2", "not valid YAML"),
        ("- demo", "key: value"),
        ("format: 2", "format"),
        ("positions: {seeds: &s [1, *s]}", "aliases"),
        ("positions: {seeds: [2021-02-30]}", "not valid YAML"),
        ("positions: {seeds: [!!int one]}", "not valid YAML"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "not valid YAML", id="deep"),
        ("execution: {<<: {wrokers: 1}}", "Did you mean workers"),
        pytest.param("#" * 2**21, "over the limit", id="large"),
    ],
)
def test_a_bad_profile_is_refused_by_row(tmp_path, text, message):
    with pytest.raises(pp.InputError, match=rf"mine\.yml.*{message}"):
        load_profile(write(tmp_path / "mine.yml", text))


def test_a_users_data_is_never_mixed_with_the_base_profiles(tmp_path):
    text = """
    extends: laptop
    disambiguation: {stimuli: {de: mine.csv}}
    positions: {languages: {en: {ud: {train: a, test: b}}}}
    """
    profile = load_profile(write(tmp_path / "mine.yml", text))
    assert profile.languages("disambiguation") == ["de"]
    english = profile.positions.languages["en"]
    assert english.ud.dev is None and english.topic.dev == "source:sib200/en/dev"


def test_language_codes_survive_papermill_and_yaml():
    assert language_codes([float("nan"), False, "en, es"]) == ["nan", "no", "en", "es"]
    with pytest.raises(pp.InputError, match="Valid names: en, es, fixed-case"):
        Run("demo", "sp")


APART = "^(text|describe|parse_tags)|baseline"  # these units need no tokenizer of the profile


def keys(folder, text):
    run = Run(str(write(folder / "p.yml", text)), out=str(folder / "run"))
    return {str(u): u.key for u in list_jobs(run, choose("07,08"))}


@pytest.mark.parametrize(
    ("old", "new", "recomputed"),
    [
        ("ner: {epochs: 1", "ner: {epochs: 2", lambda name: " ner " in name),
        (
            "steps: 20",
            "steps: 21",
            lambda name: not re.search(f"{APART}|^(tokenize|counts|typology)|untrained", name),
        ),
        ("seeds: [1]", "seeds: [1, 5]", lambda name: "seed 5" in name),
        ("probe_sentences: 60", "probe_sentences: 61", lambda name: name.startswith("probe")),
        (
            "sweep: []",
            "sweep: []\n  corpus: {vocabulary: 99}",
            lambda name: not re.search(APART, name),
        ),
        (
            "disambiguation: null",
            "disambiguation: null\nexecution: {workers: 1}",
            lambda name: False,
        ),
    ],
)
def test_a_changed_setting_changes_exactly_the_keys_that_depend_on_it(
    tmp_path, old, new, recomputed
):
    before, after = keys(tmp_path, TINY), keys(tmp_path, TINY.replace(old, new))
    assert old in TINY
    assert {name for name in after if after[name] != before.get(name)} == set(
        filter(recomputed, after)
    )


def test_a_key_follows_the_content_of_data_and_models_and_not_their_place(tmp_path, tiny_bert):
    first = tmp_path / "first"
    shutil.copytree(tiny_bert, first / "model")
    write_language(Grammar(0, 0), first)
    own = "de: {text: text.txt, topic: {train: train.tsv, test: test.tsv}}, free-case: null"
    text = TINY.replace("free-nocase: null", f"free-nocase: null, fixed-nocase: null, {own}")
    text = text.replace("disambiguation: null", "disambiguation: {models: [model]}")
    text += "  corpus: {hold_out_tests: false}"  # or the text would depend on the test file

    def every(folder):
        run = Run(str(write(folder / "p.yml", text)), out=str(tmp_path / "run"))
        return {str(unit): unit.key for unit in list_jobs(run, choose("02,07"))}

    before, moved = every(first), shutil.copytree(first, tmp_path / "moved")
    assert every(moved) == before
    for name in ("test.tsv", "model/config.json"):
        write(moved / name, (moved / name).read_text() + "\n")
    changed = {name for name, key in every(moved).items() if key != before[name]}
    kinds = ("measure", "finetune", "baselines", "order_by_task")
    assert changed == {name for name in before if name.startswith(kinds)} != set()


def test_code_that_needs_only_torch_imports_nothing_else():
    absent = [
        "pandas",
        "rpy2",
        "pymer4",
        "IPython",
        "pooch",
        "pydantic",
        "seaborn",
        "pyarrow",
        "sklearn",
    ]
    modules = [
        "positions.pretraining",
        "positions.finetuning",
        "scoring.likelihood",
        "disambiguation.forward",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "".join(f"import polyprobe.{module}\n" for module in modules)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_run_all_says_how_to_get_conda(tmp_path):
    for name in ("run_all.sh", "environment.yml"):
        shutil.copy(ROOT / name, tmp_path)
    for tool in ("dirname", "cksum"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    command = [shutil.which("bash"), tmp_path / "run_all.sh"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1 and "micromamba-installation" in done.stderr


def test_run_all_updates_the_environment_in_place(tmp_path):
    for name in ("run_all.sh", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for folder in ("conda-meta", "bin"):
        (tmp_path / ".conda" / folder).mkdir(parents=True)
    for program in ("micromamba", ".conda/bin/python"):
        write(tmp_path / program, '#!/bin/sh\necho "$@"').chmod(0o755)
    mine, path = write(tmp_path / ".conda/bin/mine", ""), f"{tmp_path}:/usr/bin:/bin"
    said = subprocess.check_output([tmp_path / "run_all.sh", "setup"], env={"PATH": path})
    assert b"env update" in said and b"pip install" in said and mine.exists()


@pytest.mark.parametrize(
    ("only", "numbers"),
    [("3-5", "03 04 05"), ("8-09, 1", "01 08 09"), ("07_tasks.ipynb,02_d", "02 07")],
)
def test_only_takes_numbers_ranges_and_names(only, numbers):
    assert [part.number for part in choose(only)] == numbers.split()


@pytest.mark.parametrize(
    "only", ["05-02", "02 03", "02..04", "02;03", "023", "01_mine", "02-", "10"]
)
def test_only_refuses_what_it_would_half_understand(only):
    with pytest.raises(pp.InputError, match=repr(only)):
        choose(only)


def test_a_number_is_no_folders_name():
    with pytest.raises(pp.InputError, match="out is 3.1, and no text.* -r"):
        Chapter("01", "demo", None, 3.10)


def test_a_profile_extends_a_file_whose_paths_stay_its_own(tmp_path):
    (tmp_path / "site").mkdir()
    text = "execution: {workers: 3}\npositions: {languages: {xx: {text: xx.txt}}}"
    cluster = write(tmp_path / "site/cluster.yml", text)
    profile = load_profile(str(write(tmp_path / "mine.yml", "extends: site/cluster.yml")))
    assert profile.execution.workers == 3
    assert profile.positions.languages["xx"].text == [str(tmp_path / "site/xx.txt")]
    write(cluster, "extends: ../mine.yml")
    with pytest.raises(InputError, match="leads back"):
        load_profile(str(tmp_path / "mine.yml"))


@pytest.mark.parametrize("study", ["positions", "disambiguation"])
def test_null_switches_a_setting_off_or_is_refused(tmp_path, study):
    for key, value in getattr(load_profile("laptop"), study):
        path = write(tmp_path / "p.yml", f"extends: laptop\n{study}: {{{key}: null}}")
        with suppress(InputError):
            assert not value or getattr(getattr(load_profile(str(path)), study), key) != value, key


def test_paper_lists_only_the_papers_jobs_and_asks_no_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("polyprobe.io.sources.HfApi", None)
    monkeypatch.setattr("polyprobe.pretrained.revision", None)
    done = polyprobe_here("run", "paper", "--out", tmp_path / "run", "--dry-run")
    kinds = {line.split()[2] for line in done.stdout.splitlines() if line.startswith("to do")}
    assert done.returncode == 0 and {"measure", "pretrain", "finetune", "probe"} < kinds
    assert not kinds & {"share", "intervene", "natural", "roles", "word_parser", "word_probe"}
