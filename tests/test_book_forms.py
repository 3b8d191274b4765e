"""The pieces that turn built pages into notebooks, slides and print."""

from bs4 import BeautifulSoup
from pybtex.database import Person

from tools import downloads, pdf, slides
from tools.extension.citations import Alphabetical
from tools.extension.print_tables import typeset
from tools.links import broken_links


def html(text):
    return BeautifulSoup(text, "html.parser")


def test_glue_is_removed_and_the_rest_still_runs():
    source = (
        "from myst_nb import glue\n"
        "total = 0  # kept\n"
        "for i in range(3):\n"
        "    total += i\n"
        "    glue(\n        'a', i\n    )\n"
        "for i in range(3):\n"
        "    glue('b', i)\n"
    )
    cleaned, names = downloads.without_glue(source), {}
    exec(cleaned, names)
    assert names["total"] == 3
    assert "glue" not in cleaned
    assert "# kept" in cleaned


def test_download_spells_out_macros_and_keeps_equation_numbers():
    page = html(
        r'<p>By <a href="#x">Theorem 1.1</a>, <span class="math">\(\E y_i\)</span></p>'
        r'<div class="math"><span class="eqno">(1.2)</span>\[ a \\T \Theta \]</div>'
    )
    assert downloads.to_markdown(page).split("\n\n") == [
        r"By Theorem 1.1, $\operatorname{E} y_i$",
        r"$$a \\T \Theta \tag{1.2}$$",
    ]


def test_summary_is_split_into_sentences():
    paragraph = html("<p>R. A. Fisher had 0.5 in mind. It <em>held</em>.</p>").p
    points = html(slides.sentences(paragraph)).select("p.point")
    assert [p.get_text() for p in points] == [
        "R. A. Fisher had 0.5 in mind.",
        "It held.",
    ]


def test_printed_table_keeps_spanned_cells_in_their_columns():
    tex = typeset(
        "<table><tbody><tr><th rowspan=2>a_b</th><th>x</th><td>-1.5</td></tr>"
        "<tr><th>y</th><td>5%</td></tr></tbody></table>"
    )
    assert r"\booktable{llr}" in tex
    assert r"a\_b & x & −1.5 \\" in tex
    assert r"\relax  & y & 5\% \\" in tex


def test_latex_log_faults_are_found():
    log = (
        "Overfull \\hbox (1.2pt too wide) in paragraph at lines 1--2\n"
        "Overfull \\hbox (40.0pt too wide) detected at line 2\n"
        "Missing character: There is no X in font Y!\n"
        "LaTeX Warning: Reference `a' on page 3 undefined on input line 9.\n"
    )
    faults = list(pdf.log_faults(log, "first\nwide equation"))
    assert len(faults) == 3
    assert "wide equation" in faults[-1]


def test_latex_error_is_reported_with_its_line():
    error = "! Undefined control sequence.\nl.7 \\unheardof"
    assert list(pdf.log_faults(f"[1]\n{error}\n[2]", "")) == [error]


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "a.html"
    page.write_text(
        '<p id="here"><a href="#here"></a><a href="a.html#gone"></a><img src="b.png">'
    )
    assert list(broken_links([page])) == [
        "a.html: no anchor for a.html#gone",
        "a.html: no file for b.png",
    ]


def test_slide_repeats_only_the_equations_that_it_cites_from_elsewhere():
    page = html(
        '<div id="equation-a">far</div><div id="equation-c">uncited</div>'
        '<aside><a href="#equation-a"></a><a href="#equation-a"></a>'
        '<div id="equation-b">near</div><a href="#equation-b"></a></aside>'
    )
    slides.recall_equations(page.aside, page)
    assert [part.get_text() for part in page.aside.select(".recalled")] == ["far"]


def test_references_are_sorted_without_braces_or_accents():
    names = ["Rönnegård, L.", "Ryan, T.", "{Ver Hoef}, J.", "Zeger, S."]
    people = sorted(map(Person, names[::-1]), key=Alphabetical().person_key)
    assert list(map(str, people)) == names
