"""A run keeps what it found, and shows users' text as they typed it."""

import gzip
import io
import json
import warnings

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import TINY, open_run, polyprobe_here, write
from nbconvert.filters import markdown2html

import polyprobe as pp
from polyprobe.book import Chapter, wording
from polyprobe.book.contents import choose
from polyprobe.cli import main
from polyprobe.plots import intervals
from polyprobe.plots.style import find_fonts
from polyprobe.profile import load_profile


def with_language(language, base="demo"):
    return json.dumps({"extends": base, "positions": {"languages": {"tr": language}}})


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


def test_a_languages_encoding_is_that_of_its_own_files(tmp_path):
    write(tmp_path / "mine.txt", "")
    own = {"text": ["mine.txt", "source:ntrex/tr"], "encoding": "cp1254"}
    language = open_run(tmp_path, with_language(own, "laptop-1")).language("tr")
    assert [file.charset for file in language.text["files"]] == ["cp1254", None]
    assert (
        language.task_files["ud"]["test"].charset
        is language.pair_sets[language.main_pairs].charset
        is None
    )


def topics(folder, **splits):
    write(folder / "text.txt", "")
    for name, rows in splits.items():
        write(folder / f"{name}.csv", "text,label\n" + "".join(f"t{n},{c}\n" for n, c in rows))
    files = {name: f"{name}.csv" for name in splits}
    return open_run(folder, with_language({"text": "text.txt", "topic": files}))


def test_by_default_no_test_sentence_is_trained_on(tmp_path):
    rows = [(number, "ab"[number % 2]) for number in range(40)]
    run = topics(tmp_path, train=rows[:20], dev=rows[30:], test=rows[18:30])
    assert run.splits("tr").loc[0, "train":].tolist() == [20, 10, 10]
    for name in ("demo", "laptop", "paper"):
        study = load_profile(name).positions
        assert study.corpus.hold_out_tests and all(t.drop_repeats for _, t in study.finetuning)


@pytest.mark.parametrize(
    ("sizes", "share", "taken"),
    [
        ((900, 900), True, (300, 300)),
        ((900, 100, 900), True, (250, 100, 250)),
        ((900, 900), False, (600, 0)),
        ((300, 200), True, (300, 200)),
    ],
)
def test_files_share_the_lines_that_are_read(tmp_path, sizes, share, taken):
    names = [f"{letter}.txt" for letter in "abc"[: len(sizes)]]
    for name, size in zip(names, sizes, strict=True):
        write(tmp_path / name, "".join(f"{name[0]} {i}\n" for i in range(size)))
    study = {
        "languages": {"tr": {"text": names}},
        "corpus": {"max_lines": 600, "share_lines": share},
    }
    run = open_run(tmp_path, json.dumps({"positions": study}))
    assert run.store.compute(text := run.language("tr").text).finished
    read = "".join(file.read_text() for file in run.store.folder(text).glob("*.txt"))
    assert tuple(read.count(name[0]) for name in names) == taken
    assert ("shared" in text.arguments) == (share and sum(sizes) > 600)


@pytest.mark.parametrize(
    ("mine", "is_input"),
    [("results/pairs/en.csv", True), ("figures/ratings.png", False), ("report.html", False)],
)
def test_a_run_never_replaces_a_file_of_the_users(tmp_path, capsys, mine, is_input):
    (file := tmp_path / "run" / mine).parent.mkdir(parents=True)
    write(file, text := "word,sentence1,sentence2,rating\nbat,a bat,the bat,1\n")
    if is_input:  # though the folder is a run's
        (tmp_path / "run/units").mkdir()
    study = {"stimuli": {"en": str(file) if is_input else "demo-en"}, "models": []}
    run = open_run(tmp_path, json.dumps({"positions": None, "disambiguation": study}))
    assert main(["run", run.source, "--out", str(run.folder), "--only", "01"]) == 2
    assert "is yours" in capsys.readouterr().err and file.read_text() == text


def test_work_of_an_earlier_version_is_done_again(tmp_path):
    run = open_run(tmp_path)
    run.store.compute(text := run.language("free-case").text)
    manifest = run.store.manifest(text)
    write(run.store.folder(text) / "unit.json", json.dumps(manifest | {"version": 0}))
    assert [run.store.compute(text).status for _ in range(2)] == ["computed", "reused"]


def test_a_category_is_spelt_alike_in_all_splits(tmp_path):
    run = topics(tmp_path, train=[(1, "Sport")], dev=[(2, "Sport")], test=[(3, "sport")])
    with pytest.raises(pp.InputError, match=r"train\.csv and .*test\.csv.*'Sport' and 'sport'"):
        run.splits("tr")


def test_text_that_a_unit_finds_broken_is_bad_input(tmp_path, in_process):
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"one line\n" * 999)[:-9])
    run = open_run(tmp_path, with_language({"text": "text.gz"}))
    (outcome,) = run.compute([run.language("tr").text]).values()
    assert outcome.status == "refused" and "text.gz" in outcome.reason


@pytest.mark.parametrize("text", ["_a_ `b` ~~c~~ ![d](e) <i>f</i> &amp; \\*", "# a\n\n| b |"])
def test_prose_is_shown_as_typed(text):
    page = BeautifulSoup(markdown2html(wording.as_text(text)), "html.parser")
    assert [tag.name for tag in page.find_all()] == ["p"] and page.p.text == " ".join(text.split())


def test_figures_have_fonts_for_other_scripts_or_say_so():
    labels = ["தமிழ்", "語彙", "한국어", "ไทย", "\U0001e290"]  # the last is Toto, encoded in 2021
    table = pd.DataFrame({"label": labels, "estimate": 1.0})
    assert find_fonts(intervals(table, "label", "x").figure) == labels[-1]
    figure = intervals(table[:-1], "label", "x").figure
    assert find_fonts(figure) == ""
    with warnings.catch_warnings(action="error"):
        figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"NotoSansTamil" in pdf.getvalue() and b"LastResort" not in pdf.getvalue()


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
