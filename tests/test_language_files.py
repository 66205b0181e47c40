"""A language's text and task files, as a profile names them."""

import gzip
import json
from itertools import product

import pytest
from conftest import open_run, write

import polyprobe as pp
from polyprobe.profile import load_profile
from polyprobe.typology.subword_measures import type_token_ratio


def with_language(language, base="demo"):
    return json.dumps({"extends": base, "positions": {"languages": {"tr": language}}})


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


def test_a_category_is_spelt_alike_in_all_splits(tmp_path):
    run = topics(tmp_path, train=[(1, "Sport")], dev=[(2, "Sport")], test=[(3, "sport")])
    with pytest.raises(pp.InputError, match=r"train\.csv and .*test\.csv.*'Sport' and 'sport'"):
        run.splits("tr")


def test_text_that_a_unit_finds_broken_is_bad_input(tmp_path, in_process):
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"one line\n" * 999)[:-9])
    run = open_run(tmp_path, with_language({"text": "text.gz"}))
    (outcome,) = run.compute([run.language("tr").text]).values()
    assert outcome.status == "refused" and "text.gz" in outcome.reason


FILLER = [f"filler number {a}{b}" for a, b in product("abcdefghijklmnopq", repeat=2)]


def counts(folder, lines, **files):
    write(folder / "text.txt", "\n".join(lines))
    return open_run(folder, with_language({"text": "text.txt", **files})).text("tr").iloc[0]


def test_a_test_sentence_is_found_in_the_text_with_its_multiword_tokens(tmp_path, in_process):
    words = enumerate("Ana vino de el campo ayer".split(), 1)
    rows = [f"{n}\t{word}\t_\tX\t_\t_\t{n - 1}\tdep\t_\t_" for n, word in words]
    write(tmp_path / "train.conllu", rows[0] + "\n\n")
    write(tmp_path / "test.conllu", "\n".join([*rows[:2], "3-4\tdel" + "\t_" * 8, *rows[2:], "\n"]))
    trees = {"train": "train.conllu", "test": "test.conllu"}
    found = counts(tmp_path, [*FILLER, "Ana vino del campo ayer."], ud=trees)
    assert found.lines + found.validation_lines == len(FILLER)


def test_a_test_sentence_is_found_without_the_prefix_of_each_word(tmp_path, in_process):
    for split, text in {"train": "Piove sulle colline", "test": "Marta va a Trieste oggi"}.items():
        write(tmp_path / f"{split}.bio", "".join(f"it:{word}\tB-LOC\n" for word in text.split()))
    entities = {"train": "train.bio", "test": "test.bio"}
    found = counts(tmp_path, [*FILLER, "Marta va a Trieste oggi"], ner=entities)
    assert found.lines + found.validation_lines == len(FILLER)


def test_the_numbers_of_numbered_lines_are_not_trained_on(tmp_path, in_process):
    found = counts(tmp_path, [f"{number}\t{line}" for number, line in enumerate(FILLER, 1)])
    assert found.characters == found.lines * len(FILLER[0])


def test_a_zero_width_non_joiner_divides_no_word():
    assert type_token_ratio(["a\u200cx b\u200cx c\u200cx"]) == 1


def test_text_has_the_same_line_ends_on_every_system(tmp_path, in_process):
    open_run(tmp_path).text("free-case")
    files = [*tmp_path.glob("run/generated/*/*"), *tmp_path.glob("run/units/text/*/*")]
    assert len(files) > 8 and not [file for file in files if b"\r" in file.read_bytes()]
