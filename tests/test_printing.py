"""`polyprobe figures`: the papers' figures at the size they are printed in."""

import io
import re
import warnings
from itertools import product

import pandas as pd
import pytest
from conftest import ROOT, TINY, open_run, write
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from polyprobe import plots
from polyprobe.book import Chapter, lacking
from polyprobe.cli import main
from polyprobe.experiments.proxies import typology_jobs
from polyprobe.plots import intervals
from polyprobe.plots.style import ADDED, Panels, Sheet, find_fonts, mark, style
from polyprobe.printing import figure as printing
from polyprobe.run import Run

LOSSES = pd.DataFrame(
    product(["en", "nan", "tr"], ["none", "relative"], [1, 2]),
    columns=["language", "encoding", "step"],
).assign(loss=[None, *range(11)])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    run = open_run(tmp_path)
    notebook = Chapter("06", run.source, None, str(run.folder))
    drawing = plots.lines(LOSSES, "step", "loss", "encoding", column="language")
    notebook.figure("p_fig2_loss", drawing, "Loss & R², at 95%.")
    return run


def redraw(run, *options):
    return main(["figures", run.source, "--out", str(run.folder), *options])


@pytest.mark.parametrize(
    ("width", "centimetres", "stamp"), [("column", 7.7, "caption"), ("page", 16, "figure")]
)
def test_a_figure_is_redrawn_for_print(run, monkeypatch, capsys, width, centimetres, stamp):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (saved.append(f), save(f, *a, **k)))
    assert redraw(run, "--width", width, "--stamp", stamp) == 0
    (note,) = capsys.readouterr().err.splitlines()
    assert "lacks the figures p_fig8_coverage" in note and "d_fig" not in note
    pdf = (run.folder / f"print/{width}/p_fig2_loss.pdf").read_bytes()
    points = float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1])
    assert points / 72 * 2.54 == pytest.approx(centimetres, abs=0.01)
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf
    sizes = {text.get_text(): text.get_fontsize() for text in saved[0].findobj(Text)}
    assert sizes["Turkish"] == sizes["relative"] == 7
    latex = (run.folder / f"print/{width}/p_fig2_loss.tex").read_text()
    assert r"Loss \& R$^2$, at 95\%." in latex and ("figure*" in latex) == (width == "page")
    assert ("profile p; measured here" in sizes) == (stamp == "figure")
    assert ("Profile p; measured here" in latex) == (stamp == "caption")


@pytest.mark.parametrize(
    ("typed", "folder", "centimetres"),
    [
        ("12", "12cm", 12),
        ("12.0 CM", "12cm", 12),
        ("85mm", "85mm", 8.5),
        ("3.3in", "3.3in", 8.382),
        ("219.08pt", "219.08pt", 7.7),
    ],
)
def test_a_width_is_read_in_any_unit(typed, folder, centimetres):
    width = printing.read_width(typed)
    assert width.name == folder
    assert 2.54 * width.inches == pytest.approx(centimetres, abs=0.001)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_figure_takes_any_width_and_font(run, monkeypatch, as_file):
    saved = []
    save = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (saved.append(f), save(f, *a, **k)))
    # That very file is used, and not its family's regular weight.
    font = font_manager.findfont("DejaVu Serif:bold") if as_file else "dejavu serif"
    assert redraw(run, "--width", "5in", "--font", str(font), "--font-size", "9") == 0
    pdf = (run.folder / "print/5in/p_fig2_loss.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 360 " in pdf
    embedded = set(re.findall(rb"/BaseFont /\w+\+([\w-]+)", pdf))
    assert embedded == {b"DejaVuSerif-Bold" if as_file else b"DejaVuSerif"}
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    sizes = {text.get_text(): text.get_fontsize() for text in saved[0].findobj(Text)}
    assert sizes["Turkish"] == sizes["relative"] == 9


def test_postscript_outlines_are_embedded_with_a_warning(run, capsys, tmp_path):
    pen = T2CharStringPen(500, None)
    pen.moveTo((0, 0))
    pen.lineTo((200, 500))
    pen.lineTo((400, 0))
    pen.closePath()
    glyphs = [".notdef", "e"]
    font = FontBuilder(1000, isTTF=False)
    font.setupGlyphOrder(glyphs)
    font.setupCharacterMap({ord("e"): "e"})
    font.setupCFF("Wedge", {}, dict.fromkeys(glyphs, pen.getCharString()), {})
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (500, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Wedge", "styleName": "Regular", "psName": "Wedge"})
    font.setupOS2(sTypoAscender=800, sTypoDescender=-200)
    font.setupPost()
    font.save(tmp_path / "wedge.otf")

    assert redraw(run, "--font", str(tmp_path / "wedge.otf")) == 0
    assert "PostScript outlines" in capsys.readouterr().err
    pdf = (run.folder / "print/page/p_fig2_loss.pdf").read_bytes()
    assert b"+Wedge" in pdf
    assert b"+DejaVuSans" in pdf  # for all the other letters


def test_a_wrong_option_is_refused_with_a_right_one(run, capsys, tmp_path):
    wrong = [
        ("--width", "../x", "12cm"),
        ("--width", "0", "from 2 to 150 cm"),
        ("--font-size", "nan", "from 3 to 72"),
        ("--font", "DejaVu Serf", "such as DejaVu Serif"),
        ("--font", "gone.ttf", "no such font file"),
        ("--font", str(write(tmp_path / "text.ttf", "no font")), "is no font"),
    ]
    for option, value, advice in wrong:
        assert redraw(run, option, value) == 2
        assert advice in capsys.readouterr().err
    assert not (run.folder / "print").exists()


def test_a_users_own_figure_is_pointed_to(run, capsys):
    figure = Figure()
    figure.subplots().plot([1, 2])
    Chapter("mine", run.source, None, str(run.folder)).figure("own", figure)
    assert redraw(run, "--figure", "own") == 1
    said = capsys.readouterr().err
    assert "your own code" in said
    assert str(run.folder / "figures/own.pdf") in said
    assert "Run it again" not in said


def test_the_lines_of_a_figure_are_in_its_table():
    models = pd.DataFrame({"language": ["en", "de"], "size": 8.0, "r2": 0.3, "low": 0.2})
    models = models.assign(high=0.4, source="measured", kind="monolingual", family="BERT")
    models["model"] = "BERT"
    best = plots.best_r2_by_size(models, pd.Series({"en": 0.66})).table
    assert list(best.human_agreement.fillna(-1)) == [0.66, -1]
    assert list(best.millions_of_parameters) == [100, 100]

    sentences = models.assign(stimuli="RAW-C", input_tokens=[5, 11], centered_isotropy=1.0)
    assert list(plots.isotropy_bound(sentences).table.bound) == [1.25, 1.1]

    chance = plots.lines(LOSSES, "step", "loss", "encoding", level=0.5).table
    assert set(chance.reference_line) == {0.5}
    estimates = models.assign(estimate=0.3)
    assert set(plots.intervals(estimates, "language", "x", zero=50).table.reference_line) == {50}
    assert "reference_line" not in plots.intervals(estimates, "language", "x").table


def test_what_cannot_be_redrawn_is_named(run, capsys):
    (run.folder / "records/figures/p_fig2_loss.json").unlink()  # as in a folder of release 0.1.0
    assert redraw(run) == 1 and "p_fig2_loss. Run it again" in capsys.readouterr().err
    assert redraw(open_run(run.folder.parent, out="empty")) == 2
    assert "none of the papers' figures" in capsys.readouterr().err


def test_figures_of_other_settings_are_not_dropped_in_silence(run, capsys):
    fifth = Chapter("05", run.source, None, str(run.folder))
    typology_jobs(fifth)
    fifth.figure("mine", plots.lines(LOSSES, "step", "loss", "encoding"))
    other = open_run(run.folder.parent, TINY + "  corpus: {typology_lines: 9}")
    assert redraw(other) == 0 and "notebook 05 are out of date" in capsys.readouterr().err


def test_a_caption_for_print_has_no_advice_and_says_what_is_lacking(run, capsys):
    lacks = lacking(LOSSES, "encoding")
    assert lacks.endswith(
        "absolute positions for Basque, English, Hebrew, Hungarian, Italian, Tamil and Turkish."
    )
    assert (
        "no positions and relative positions for Basque, Hebrew, Hungarian, Italian and Tamil"
        in lacks
    )
    drawing = plots.lines(LOSSES, "step", "loss", "encoding")
    notebook = Chapter("06", run.source, None, str(run.folder))
    notebook.figure("p_fig2_loss", drawing, "The loss.", advice="Look closely.", lacks=lacks)
    assert redraw(run) == 0 and f"p_fig2_loss is incomplete. {lacks}" in capsys.readouterr().err
    latex = (run.folder / "print/page/p_fig2_loss.tex").read_text()
    assert f"\\caption{{The loss. {lacks}}}" in latex


@pytest.mark.slow
def test_the_committed_figures_are_redrawn_with_no_run_and_no_download(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("socket.socket.connect", None)
    monkeypatch.setattr("polyprobe.io.sources.fetch", None)
    assert main(["figures", "findings"]) == 0
    captions = {p.stem: p.read_text() for p in tmp_path.glob("runs/findings/print/page/*.tex")}
    assert captions.keys() == {path.stem for path in ROOT.glob("figures/[dp]_fig*.png")}
    for figure, caption in captions.items():
        authors = "Trott" if figure.startswith("d") else "Tatariya"
        assert re.search(rf"{authors}[^.]*Figure {figure[5]}", caption), figure
        assert not re.search("See whether|Look|Compare|Further left|Mind", caption), figure
    assert "“Attention”" in captions["d_fig3_aic"].partition("lacks")[2]
    assert "d_fig3_aic is incomplete" in capsys.readouterr().err
    Run("findings").claim_folder()  # a run can follow


def test_what_a_reader_added_is_named_and_marked_in_print_too():
    parsers = pd.DataFrame({"language": ["en", "fi"], "case": [0, 1], "hde": [0.2, 0.4]})
    parsers = parsers.assign(cost=[30, 20])
    rows = pd.DataFrame({"model": ["BERT (0.3), mBERT (0.1)", "BERT cased"], "estimate": 1})
    for drawing, code, label in [
        (plots.cost_by_case(parsers), "fi", "Finnish"),
        (plots.intervals(rows, "model", "x"), "BERT", "BERT (0.3), mBERT (0.1)"),
    ]:
        assert mark(drawing.figure, [code, "absent"]) == [code]
        figure, _ = printing.follow(printing.recipe(drawing.figure, "", [code]))
        figure.draw_without_rendering()
        shown = {
            text.get_text(): text.get_color() for text in figure.findobj(Text) if text.get_visible()
        }
        assert [text for text, color in shown.items() if color == ADDED] == [label]


def test_a_recipe_draws_the_same_numbers():
    table = LOSSES.astype({"encoding": pd.CategoricalDtype(["relative", "none"])})
    first = plots.lines(table, "step", "loss", "encoding", ("x", "y"), column="language").figure
    second, origin = printing.follow(printing.recipe(first, "a stamp"))
    before, after = (
        [(a.get_title(), n.get_label(), str(n.get_xydata())) for a in f.axes for n in a.lines]
        for f in (first, second)
    )
    assert before == after and len(after) == 6 and origin == "a stamp"
    assert printing.recipe(Figure(), "") is None


def test_a_row_that_is_broken_in_two_shares_the_scales_that_it_did():
    with style(Sheet(3, 2, False)):
        axes = Panels(LOSSES, "language", "encoding", sharex="row", sharey="col").figure.axes
    assert axes[0].get_gridspec().get_geometry() == (3, 2)
    assert {axes.index(a) for a in axes[3].get_shared_x_axes().get_siblings(axes[3])} == {3, 4, 5}
    assert {axes.index(a) for a in axes[1].get_shared_y_axes().get_siblings(axes[1])} == {1, 4}


def test_text_that_collides_or_is_cut_off_is_noticed():
    figure = Figure((3, 2))
    for x, words in [(0.2, "one"), (0.22, "two"), (0.6, "free"), (0.95, "outside")]:
        figure.text(x, 0.5, words)
    assert printing.flaws(figure) == ["'outside' is cut off", "'one' runs into 'two'"]


def test_figures_have_fonts_for_other_scripts_or_say_so():
    labels = ["தமிழ்", "語彙", "한국어", "ไทย", "\U0001e290"]  # the last is Toto, encoded in 2021
    table = pd.DataFrame({"label": labels, "estimate": 1.0})
    assert find_fonts(intervals(table, "label", "x").figure) == labels[-1]
    figure = intervals(table[:-1], "label", "x").figure
    assert find_fonts(figure) == ""
    with warnings.catch_warnings(action="error"):
        figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"NotoSansTamil" in pdf.getvalue() and b"LastResort" not in pdf.getvalue()
