import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from defusedxml import ElementTree
from markdown_it import MarkdownIt

import mljax
from mljax.evaluation.engine import batching
from mljax.runtime import programs, timing
from mljax.study import store
from mljax.study.analysis import rank_tests
from mljax.study.report import content, figures, latex, sweeps, write
from mljax.study.report.elements import Figure, Table
from mljax.study.run import cell
from tests.study.support import made_up

LEARNERS = ["a_b & <c>", "=1+1", "*x* | [y](z) `q`"]
DATA = ["[1] $\\oops$ 50% #2 ~^{", "<script>alert(1)</script>", "_酵母 é α_"]
SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A report with awkward names, whose first learner's setting is chosen on the test rows."""
    numbers = [[[0.7, 0.8], [0.6, 0.9]], [[0.5], [0.6]], [[0.1], [0.2]]]
    results = made_up(
        {name: dict(zip(LEARNERS, numbers, strict=True)) for name in DATA},
        grids={LEARNERS[0]: {"k": [3, 5]}},
        on="test",
        metrics={"precision@1": True},
        title="</title> & \\end{document}",
        notes="- not a list\n\n1. nor this",
    )
    return write(content.of_study(results, control="=1+1"), tmp_path_factory.mktemp("r")).parent


def ranking_of(table, **options):
    table = np.array(table, float)
    data, labels = [f"set{i}" for i in range(len(table))], list("ABCDE"[: table.shape[1]])
    return rank_tests.tested(rank_tests.by_rank(table, data, labels, True), **options)


def test_the_page_is_self_contained_and_names_stay_text(awkward):
    page = Page((awkward / "report.html").read_text("utf-8"))
    assert {*DATA, LEARNERS[0] + "†", *LEARNERS[1:], "0.8500 ± 0.0707"} <= set(page.texts)
    assert not {"script", "link", "c"} & {tag for tag, _ in page.tags}
    links = [a.get("src") or a["href"] for _, a in page.tags if a.keys() & {"src", "href"}]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert sum(link.startswith("data:image/svg") for link in links) == 3


def test_names_stay_text_in_markdown(awkward):
    source = (awkward / "report.md").read_text("utf-8")
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(source))
    assert {*DATA, *LEARNERS, "- not a list", "1. nor this"} <= set(page.texts)
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert images and all((awkward / image).is_file() for image in images)


@pytest.mark.parametrize("name", ["results", "ranks", "tests", "timings"])
def test_a_spreadsheet_finds_no_formula(awkward, name):
    with (awkward / f"{name}.csv").open(encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=1+1" in cells
    assert all(re.fullmatch(r"-[\d.]+", c) for c in cells if c.startswith(("=", "+", "-", "@")))


def test_names_stay_text_in_figures(awkward):
    trees = map(ElementTree.parse, (awkward / "figures").glob("*.svg"))
    texts = {node.text for tree in trees for node in tree.iter(f"{SVG}text")}
    assert {*DATA, "a_b & <c>† (1.00)", "=1+1 (2.00)"} <= texts


def test_the_latex_compiles(awkward):
    packages = ["kpsewhich", "booktabs.sty", "float.sty", "lmodern.sty"]
    if not shutil.which("pdflatex") or subprocess.run(packages, capture_output=True).returncode:
        pytest.skip("needs pdflatex with booktabs, float and lmodern")
    # Every character that is passed through or replaced must exist in the fonts.
    alphabet = " ".join(map(chr, [*range(33, 127), *range(161, 400), *range(0x391, 0x3CA)]))
    source = (awkward / "report.tex").read_text("utf-8").removesuffix("\\end{document}\n")
    source += latex.escape(alphabet) + "\n\\end{document}"
    (awkward / "all.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all"]
    log = subprocess.run(command, cwd=awkward, capture_output=True).stdout.decode("latin-1")
    assert "Output written on all.pdf" in log, log[-1000:]
    table = (awkward / "tables" / "precision-1.tex").read_text("utf-8")
    assert r"a\_b \& \textless{}c\textgreater{}" in table and r"\toprule" in table


def test_whatever_was_chosen_on_the_test_rows_says_so(awkward):
    files = ["tables/ranks.tex", "tables/precision-1.tex", "tables/chosen-1-a_b-c.tex"]
    for name in [*files, "figures/cd-precision-1.svg", "ranks.csv", "tests.csv"]:
        assert "chosen on the test rows" in (awkward / name).read_text("utf-8"), name


@pytest.mark.parametrize(
    ("table", "groups", "sentence"),
    [
        ([[5, 4, 3, 2, 1]] * 6, ["ABC", "BCD", "CDE"], "{A, B, C}; {B, C, D}; {C, D, E}"),
        ([[3, 2, 1]] * 51 + [[3, 1, 2]] * 50, ["BC"], "{B, C}"),
        ([[3, 2, 1]] * 30, [], "every pair differs"),
        ([[1, 1, 1]] * 4, ["ABC"], "all learners form one group"),
    ],
)
def test_the_bars_are_the_groups_in_the_text(table, groups, sentence):
    ranking = ranking_of(table)
    assert sentence in " ".join(ranking.findings)
    svg = ElementTree.fromstring(figures.critical_difference("cd", "metric", ranking).svg)
    lines = {
        node.get("id"): [float(x) for x in re.findall(r"[ML] (\S+)", node[0].get("d"))]
        for node in svg.iter(f"{SVG}g")
        if re.match("group-|learner-", node.get("id", ""))
    }
    stems = {label: lines[f"learner-{j}"][0] for j, label in enumerate(ranking.labels)}
    bars = [ends for name, ends in lines.items() if name.startswith("group-")]
    assert ["".join(k for k, x in stems.items() if a < x < b) for a, b in bars] == groups


@pytest.mark.parametrize(
    ("table", "sentence"),
    [
        ([[1, 2, 3]], "this has 1 data set and 3 learners."),
        ([[1], [2], [3]], "this has 3 data sets and 1 learner."),
        ([[1, np.nan], [np.nan, 2]], "this has 0 data sets"),
        ([[np.nan]], "0 learners"),
        ([[1, 2, np.nan], [np.nan, 2, np.nan], [2, 1, np.nan]], "missing results: C and set1."),
        ([[1, 2]] * 2, "p = 0.5. No difference is shown"),
        ([[5, 4, 3, 2, 1]] * 6, "Wilcoxon–Holm cannot reject here: with 6 data sets"),
        ([[5, 4, 3, 2, 1]] * 6, "at least 9 data sets"),
        ([[5, 4, 3, 2, 1]] * 9, "Wilcoxon–Holm: A differs from B, C, D and E;"),
        ([[5, 4, 3, 2, 1]] * 9, "C is better than E; C is worse than A."),
    ],
)
def test_findings_are_plain_sentences(table, sentence):
    assert sentence in " ".join(ranking_of(table, control="C").findings)


def test_one_data_set_gives_a_report_with_a_note(tmp_path):
    page = write(content.of_study(made_up({"only": {"A": [[0.1], [0.2]]}})), tmp_path)
    assert "No statistical test" in page.read_text("utf-8")
    assert not (tmp_path / "figures").exists()


def test_a_curve_runs_through_the_best_setting(monkeypatch):
    drawn = {}
    monkeypatch.setattr(figures, "curves", lambda name, *rest: drawn.update({name: rest[-1]}))
    grid, numbers = {"a": [1, 2], "b": [10, 20, 30]}, [[0.1, 0.2, 0.3, 0.4, 0.9, 0.5]]
    list(sweeps.elements(made_up({"set": {"L": numbers}}, grids={"L": grid})))
    lines = [panel.landscape.section(["a"]).values.tolist() for panel in drawn["curve-1-l-a"]]
    assert lines == [[[0.2, 0.9]], [[0.1, 0.4]]]
    assert drawn["curve-1-l-b"][0].landscape.section(["b"]).values.tolist() == [[0.4, 0.9, 0.5]]


def test_many_settings_go_down_the_page():
    grids, numbers = {"L": {"k": list(range(1, 10))}}, [np.arange(9) / 10]
    results = made_up({"set": {"L": numbers}}, grids=grids, metrics={"loss": False})
    elements = {
        b.name: b for b in content.of_study(results).elements if isinstance(b, Table | Figure)
    }
    assert elements["loss"].header == ["Learner", "set", "Mean rank"]
    assert elements["loss"].rows[2] == ["L k=3", "0.2000", "3.00"]


def test_a_report_names_a_damaged_cell_and_goes_on(cli, workspace):
    folder = shutil.copytree(Path(__file__).parent / "format_1", workspace / "out")
    damaged = store.cell_path(folder, "two", "llsf")
    damaged.write_text("{")
    result = cli("report", folder, "--out", "paper")
    assert result.status == 0 and f"{damaged} is damaged" in result.err
    assert "damaged: LLSF on two." in Path(result.out.strip()).read_text("utf-8")
    assert "Did you mean 'llsf'?" in cli("report", folder, "--control", "lsf").err


def test_compiling_is_reported_apart_from_running(tmp_path, monkeypatch):
    """On a clock that moves only while something is compiled, and with each finished trial."""
    clock, compile_ = SimpleNamespace(now=0.0), programs.Code.__init__
    fake = SimpleNamespace(time=lambda: clock.now, perf_counter=lambda: clock.now)

    def slowly(function, seconds):
        def slow(*args):
            clock.now += seconds
            return function(*args)

        return slow

    monkeypatch.setattr(timing, "time", fake)
    monkeypatch.setattr(cell, "time", fake)
    monkeypatch.setattr(programs.Code, "__init__", slowly(compile_, 100))
    monkeypatch.setattr(batching, "run", slowly(batching.run, 1))
    monkeypatch.setattr(jax.monitoring, "register_event_time_span_listener", id)
    monkeypatch.setattr(jax.monitoring, "unregister_event_time_span_listener", id)
    x = np.random.default_rng(0).normal(size=(53, 5))
    learners = [{"learner": "llsf", "name": name} for name in "ab"]
    report = mljax.compare((x, x > 0), learners, metrics=["micro_f1"]).report(tmp_path).parent
    times = pd.read_csv(report / "timings.csv")
    assert times.run_seconds.tolist() == [1, 1]
    assert times.compile_seconds[0] >= 100 and times.compile_seconds[1] == 0
    assert "1.00 & 1.00" in (report / "tables/timings.tex").read_text()


def test_compiling_within_a_run_is_left_out_once(monkeypatch):
    monkeypatch.setattr(timing, "time", SimpleNamespace(time=iter([0, 10]).__next__))

    def work():
        for span in (2, 3), (1, 5), (7, 8):
            jax.monitoring.record_event_time_span("/jax/core/compile/jaxpr_trace_duration", *span)
        yield

    with timing.recorded() as runs:
        list(timing.running(work()))
    assert runs == [5]
