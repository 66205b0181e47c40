"""Reading stimuli as people really save them, and finding the words in them."""

import unicodedata

import openpyxl
import pandas as pd
import pytest
from conftest import real_file, write
from hypothesis import given
from hypothesis import strategies as st

import polyprobe as pp
from polyprobe.book.tables import read_csv
from polyprobe.disambiguation.spans import locate
from polyprobe.disambiguation.stimuli import list_stimuli
from polyprobe.io.delimited import write_csv

HEADER = "word,sentence1,sentence2,relatedness\n"
ROWS = [
    ["word", "sentence1", "sentence2", "relatedness"],
    ["café", "Un café solo.", "Un café céntrico.", "3.5"],
    ["null", "A null result.", "A null pointer.", "2.25"],
    ["true", "A true story.", "A true friend.", "1"],
]


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


@pytest.fixture
def clean(tmp_path):
    return pp.read_pairs(write(tmp_path / "clean.csv", joined(ROWS)))


@pytest.mark.parametrize(
    ("sentence", "word", "marked"),
    [
        ("The [[bank]] by the river bank.", "bank", "The [[bank]] by the river bank."),
        ("The bank by the river [[bank]].", "bank", "The bank by the river [[bank]]."),
        ("The lamb chased the lambs.", "lamb", "The [[lamb]] chased the lambs."),
        ('She said "lamb" twice.', "lamb", 'She said "[[lamb]]" twice.'),
        ("Bark fell off.", "bark", "[[Bark]] fell off."),
        ("a well-known bat", "well-known", "a [[well-known]] bat"),
        ("La papa de mi papá.", "papá", "La papa de mi [[papá]]."),
        ("La papa de mi papá.", "papa", "La [[papa]] de mi papá."),
        ("İİİ büyük yüz", "yüz", "İİİ büyük [[yüz]]"),
        ("İçki yok", "içki", "[[İçki]] yok"),
        ("Die GROSSE Straße", "große", "Die [[GROSSE]] Straße"),
        ("我去银行了", "银行", "我去[[银行]]了"),
        ("これはbankです", "bank", "これは[[bank]]です"),
        ("ฉันไปธนาคารแล้ว", "ธนาคาร", "ฉันไป[[ธนาคาร]]แล้ว"),
        ("कलम से कल लिखा", "कल", "कलम से [[कल]] लिखा"),
        ("कला और कल", "कल", "कला और [[कल]]"),
        ("It’s five o’clock.", "o'clock", "It’s five [[o’clock]]."),
        ("I like C++ a lot.", "C++", "I like [[C++]] a lot."),
    ],
)
def test_the_target_is_found_as_a_whole_word(sentence, word, marked):
    assert locate(sentence, word).marked() == marked


@given(st.lists(st.text("abéßя", min_size=1, max_size=4), min_size=1, max_size=6), st.data())
def test_a_mark_takes_exactly_its_word(words, data):
    i = data.draw(st.integers(0, len(words) - 1))
    found = locate(" ".join([*words[:i], f"[[{words[i]}]]", *words[i + 1 :]]), "anything")
    start = sum(len(word) + 1 for word in words[:i])
    assert (found.text, found.target) == (" ".join(words), (start, start + len(words[i])))


def test_a_cue_can_be_marked_and_the_control_is_neither_cue_nor_target():
    found = locate("The old man saw an {{old}} bank.", "bank", "old")
    assert (found.text[slice(*found.cue)], found.cue[0]) == ("old", 19)
    assert found.text[slice(*found.other_word())] == "an"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + joined(ROWS),
        joined(ROWS, end="\r\n"),
        joined(ROWS, "\t"),
        '"My" stimuli\n' + joined([[f'"{cell}"' for cell in row] for row in ROWS], ";"),
        joined([[*row[:3], row[3].replace(".", ",")] for row in ROWS], ";"),
        joined([["Word", "SENTENCE1", "Sentence 2", " Relatedness "], *ROWS[1:]]),
        joined(
            [["My stimuli", "", "", ""], [""], ROWS[0], ROWS[1], ["", "", "", ""], *ROWS[2:], [""]]
        ),
        joined([[*row, "", ""] for row in ROWS]),
        joined([row[::-1] for row in ROWS], ", "),
        unicodedata.normalize("NFD", joined(ROWS)),
        joined(ROWS).replace("A null", "A\u00a0 null"),
    ],
)
def test_a_sheet_as_saved_gives_the_clean_table(tmp_path, clean, text):
    path = tmp_path / "saved.CSV"
    path.write_bytes(text.encode())
    pd.testing.assert_frame_equal(pp.read_pairs(path), clean)


def test_a_workbook_gives_the_clean_table(tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in [["Title"], [], ROWS[0], *([*row[:3], float(row[3])] for row in ROWS[1:])]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(pp.read_pairs(tmp_path / "book.xlsx"), clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, clean, encoding):
    path = tmp_path / "old.csv"
    path.write_bytes(joined(ROWS).encode(encoding))
    with pytest.raises(pp.InputError, match=r"old\.csv, row \d.*encoding="):
        pp.read_pairs(path)
    pd.testing.assert_frame_equal(pp.read_pairs(path, encoding=encoding), clean)


def test_words_stay_text_when_read_and_in_results(tmp_path, clean):
    assert list(clean.word) == ["café", "null", "true"]
    assert list(clean.relatedness) == [3.5, 2.25, 1]
    words = ["null", "NA", "nan", "None", "true", "007", "=1+1", "-ing", "'=x", "'tis"]
    write_csv(pd.DataFrame({"word": words, "r2": -0.5}), tmp_path / "result.csv")
    assert list(read_csv(tmp_path / "result.csv").word) == words
    assert "\n'=1+1,-0.5\n" in (tmp_path / "result.csv").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bank,The bank by the river bank flooded.,A bank.,1", r"occurs 2 times.*\[\[ \]\]"),
        ("lamb,Two lambs.,A lamb.,1", r"does not occur.*\[\[ \]\]"),
        ("bank,A [[bank.,A bank.,1", "not closed"),
        ("bank,A [[bank]] [[bank]].,A bank.,1", "exactly one"),
        ("bank,A bank.,,1", "empty"),
        ("bank,A bank.,The bank.,high", "no number"),
        ("bank,A bank.,The bank.,1e999", "no number"),
        ("bank,A bank.,The bank.,3,5", "more cells"),
        ('bank,A bank.,The bank.,"1,234"', "ambiguous"),
        ('bank,"A bank.,The bank.,1\nbat,A bat.,The bat.,2', "quote"),
        (f"bank,A bank {'x ' * 6000},The bank.,1", "over 10,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_named_with_its_remedy(tmp_path, row, message):
    path = write(tmp_path / "bad.csv", f"Title\n{HEADER}bat,A bat.,The bat.,2.5\n\n{row}\n")
    with pytest.raises(pp.InputError, match=rf"bad\.csv, row 5: .*{message}"):
        pp.read_pairs(path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "word,sentence1,sentence2\na,a,a\n", "no column relatedness"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", "word," + HEADER + "a,a,a,a,1\n", "two columns are word"),
        ("a.xlsx", "not a workbook", "Save it again"),
        ("a.ods", "", r"Save it as \.csv"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    with pytest.raises(pp.InputError, match=f"{name}.*{message}"):
        pp.read_pairs(write(tmp_path / name, text))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**32)
    with pytest.raises(pp.InputError, match="limit of 20 MB"):
        pp.read_pairs(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("name", "counts", "scale"),
    [("raw-c", (672, 448, 112), (0, 4)), ("saw-c", (812, 451, 102), (1, 5))],
)
def test_the_published_stimuli(name, counts, scale):
    path = real_file(f"{name}/pairs")
    pairs = pp.read_pairs(name)
    stimuli, _ = list_stimuli(pairs)
    assert (len(pairs), len(stimuli), pairs.word.nunique()) == counts
    assert pairs.relatedness.between(*scale).all() and all(s.located.cue for s in stimuli)
    pd.testing.assert_frame_equal(pp.read_pairs(path), pairs)
