"""Each switch must change a result, or the benchmark's row for it would measure nothing."""

import importlib
import warnings
from pathlib import Path

import pytest

import lowcit
from lowcit.support.switches import SWITCHES, switched_off, switches_asked

AREAS = [file.stem for file in Path(__file__).parent.glob("*.py") if file != Path(__file__)]
CASES = {
    name: case
    for area in sorted(AREAS)
    for name, case in importlib.import_module(f"tests.switches.{area}").CASES.items()
}


def answer(data, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lowcit.LowcitWarning)
        try:
            result = lowcit.learn(data, n_jobs=1, show_progress=False, **options)
        except ValueError as refusal:
            return str(refusal)
    return result.kinds, result.edges.round(6).to_csv(), result.lagged.round(6).to_csv()


def test_every_switch_has_a_case():
    assert set(CASES) == set(SWITCHES)


@pytest.mark.parametrize("name", CASES)
def test_a_switch_changes_the_result(name):
    data, options = CASES[name]()
    with switches_asked() as asked:
        usual = answer(data, options)
    with switched_off(name):
        without = answer(data, options)
    assert name in asked
    assert without != usual


def test_an_unknown_switch_is_refused():
    with pytest.raises(ValueError, match="no switch named 'typo'"), switched_off("typo"):
        pass
