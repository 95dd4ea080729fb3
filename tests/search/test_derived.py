"""Columns that others determine."""

import numpy as np
import pandas as pd
import pytest

import lowcit
from tests.cases import (
    BASE_ARROWS,
    base_table,
    gaussian_table,
    learn_and_listen,
    mixed_table,
    through_csv,
    with_gaps,
)

LINES, MIXED = gaussian_table(), mixed_table()
WHOLE = (50 + 5 * LINES).round().astype(int)
DERIVED = {
    "other units": (LINES, 1.8 * LINES.C + 32, "C"),
    "rounded units": (LINES, (1.8 * LINES.C + 32).round(1), "C"),
    "both rounded": (LINES.round(2), (2.54 * LINES.C).round(1), "C"),
    "reversed": (LINES, -LINES.D, "D"),
    "a logarithm": (MIXED, np.log(MIXED.B), "B"),
    "whole units": (MIXED, 12 * MIXED.D, "D"),
    "a code for text": (MIXED, MIXED.A.factorize()[0], "A"),
    "a code for grades": (MIXED, MIXED.E.cat.codes, "E"),
    "a total": (LINES, LINES.A + LINES.D + LINES.E, "ADE"),
    "a whole total": (WHOLE, WHOLE.sum(axis=1), "ABCDE"),
    "a rounded total": (LINES.round(2), (LINES.A + LINES.E).round(2), "AE"),
    "a mean": (LINES, LINES[["C", "E"]].mean(axis=1), "CE"),
    "a mixed total": (MIXED, MIXED.C + MIXED.D, "CD"),
}


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_column_is_reported_and_leaves_the_other_arrows(name, missing):
    frame, cells, sources = DERIVED[name]
    frame = with_gaps(frame, missing).assign(derived=cells)
    frame["derived"] = frame.derived.where(frame[list(sources)].notna().all(axis=1))
    result, said = learn_and_listen(frame := through_csv(frame))
    assert result.functions == {"derived": list(sources)}
    assert "'derived' by" in said
    assert set(result.dag.edges) == BASE_ARROWS | {(source, "derived") for source in sources}
    assert "by the data" not in result.explain(sources[0], "derived")
    assert learn_and_listen(frame, result.to_pgmpy)[0].check_model()


@pytest.mark.parametrize("test", ["fisherz", "pearsonr"])
def test_collinear_columns_are_no_obstacle_to_a_linear_test(test):
    frame = LINES.assign(total=LINES.A + LINES.E, cm=2.54 * LINES.C)
    result, _ = learn_and_listen(frame, test=test)
    assert result.functions == {"total": ["A", "E"], "cm": ["C"]}
    assert set(result.dag.subgraph(LINES).edges) == BASE_ARROWS


@pytest.mark.parametrize(("frame", "label"), [(base_table(), "C"), (MIXED, "A")])
@pytest.mark.parametrize("keep", [False, True], ids=["instead", "beside"])
def test_a_full_set_of_dummies_is_reported(learn, frame, label, keep):
    dummies = pd.get_dummies(frame[label], prefix="is")
    result, said = learn_and_listen(frame.drop(columns=[] if keep else label).join(dummies), learn)
    assert "function" in said and result.functions.keys() & set(dummies)
    assert result.dag.has_edge("D", "E") or result.dag.has_edge("E", "D")
    if keep:
        assert result.functions.keys() == set(dummies)
        assert set(result.dag.subgraph(frame).edges) == BASE_ARROWS


@pytest.mark.parametrize("states", [2, 5, 11])
def test_a_sum_score_is_listed(states):
    items = pd.DataFrame(np.random.default_rng(0).integers(states, size=(1800, 3)))
    result, _ = learn_and_listen(items.assign(total=items.sum(axis=1)))
    assert result.functions == {"total": [0, 1, 2]}


def test_a_difference_is_read_as_the_sum_that_it_implies():
    result, _ = learn_and_listen(LINES.assign(gain=LINES.E - LINES.A))
    assert result.functions == {"E": ["A", "gain"]}


def test_a_close_measurement_is_no_copy():
    error = np.random.default_rng(1).normal(0, 0.1, len(LINES))
    assert not lowcit.learn(LINES.assign(F=LINES.C + error)).functions


@pytest.mark.parametrize("label", ["C2", "c", "0"])
def test_a_label_is_no_evidence_of_a_direction(make_table, label):
    frame = make_table()
    result, _ = learn_and_listen(frame.assign(**{label: frame.C}))
    edges = result.edges[result.edges[["source", "target"]].isin(["C", label]).all(axis=1)]
    assert edges.direction_probability.item() < 0.7
    assert "by the data" not in result.explain("C", label)
    assert len(result.edges) == 5
