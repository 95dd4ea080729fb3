"""The examples, and the code in the README, the docs and the docstrings, all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lowcit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_EXAMPLE = ROOT / "examples" / "first_graph.py"
WORKED_ANALYSIS = ROOT / "docs" / "walkthrough.md"
NUMBER = re.compile(r"\d+(?:\.\d+)?")


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def numbers_in(text):
    return [float(number) for number in NUMBER.findall(text)]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch):
    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        runpy.run_path(str(script), run_name="__main__")

    return run_script


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_reports(script, run, capsys):
    run(script)
    assert len(capsys.readouterr().out.splitlines()) > 3


def test_the_first_example_learns_and_draws_a_named_file(run, capsys):
    dose, noise = np.random.default_rng(0).normal(size=(2, 300))
    table = pd.DataFrame({"dose": dose, "cured": np.where(dose > noise, "yes", "no")})
    table.to_csv("trial.csv", index=False)
    run(FIRST_EXAMPLE, "trial.csv")
    assert "1 edge in a table of 2 columns" in capsys.readouterr().out
    assert Path("graph.png").read_bytes().startswith(b"\x89PNG")
    assert "<h3><bdi>cured</bdi></h3>" in Path("graph.html").read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "No columns"),
        (b"a,b\n", "no rows"),
        (b"a;b\n1;2\n3;4\n", "sep=';'"),
        (b"a,b\n1,2\n1,2,3,4\n", "line 3"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_the_first_example_refuses_a_bad_file_in_one_line(content, cause, run):
    if content is not None:
        Path("bad.csv").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"\Abad\.csv: .*{cause}.*\Z"):
        run(FIRST_EXAMPLE, "bad.csv")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_of(page) and page.stem != "latent-reference"],
    ids=lambda path: path.name,
)
def test_the_code_of_a_page_runs(page):
    names = {"__name__": "__main__"}
    exec(compile("\n".join(code_of(page)), str(page), "exec"), names)
    assert len(names) > 2


def test_the_worked_analysis_prints_what_it_shows(capsys):
    text, names = WORKED_ANALYSIS.read_text("utf-8"), {}
    steps = re.findall(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", text, re.S | re.M)
    assert len(steps) > 5
    for code, shown in steps:
        exec(code, names)
        printed = capsys.readouterr().out
        assert NUMBER.sub("", printed).split() == NUMBER.sub("", shown).split()
        # A last digit may differ with the machine's linear algebra.
        assert numbers_in(printed) == pytest.approx(numbers_in(shown), abs=0.015)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_docstrings_examples_hold():
    modules = (found.name for found in pkgutil.walk_packages(lowcit.__path__, "lowcit."))
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 5
    assert sum(outcome.failed for outcome in outcomes) == 0
