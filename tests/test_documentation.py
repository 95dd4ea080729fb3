"""The examples, and the code in the README, the docs and the docstrings, all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import lowcit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SELF_CONTAINED = {
    "README",
    "learning",
    "causal-learn",
    "pgmpy",
    "pictures",
    "comparing",
    "causal-questions",
    "hidden-variables",
    "suggestions",
}


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_reports(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert len(capsys.readouterr().out.splitlines()) > 3


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem in SELF_CONTAINED], ids=lambda path: path.name
)
def test_the_code_of_a_page_runs(page):
    names = {"__name__": "__main__"}
    exec(compile("\n".join(code_of(page)), str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_docstrings_examples_hold():
    modules = (found.name for found in pkgutil.walk_packages(lowcit.__path__, "lowcit."))
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 5
    assert sum(outcome.failed for outcome in outcomes) == 0
