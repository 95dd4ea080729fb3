"""Callables: wrapped tests, oracles, and answers that say nothing."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT

import lowcit
from lowcit.pgmpy import MixedTest, standard_network
from tests.cases import (
    BASE_ARROWS,
    Oracle,
    base_table,
    blank,
    errors,
    mixed_table,
    pairs,
    random_dag,
    wide_table,
)

CHILD = standard_network("child")


def wrapped(frame, name):
    test, place = CIT(frame.to_numpy(), name), frame.columns.get_loc
    return test, lambda x, y, given: test(place(x), place(y), list(map(place, given)))


@pytest.mark.parametrize("answer", [float, lambda p: p > 0.01], ids=["p-values", "booleans"])
@pytest.mark.parametrize(
    ("name", "frame", "dag"),
    [("gsq", CHILD.sample(2000, 1), nx.DiGraph(CHILD.dag)), ("fisherz", *wide_table(500))],
    ids=["gsq", "fisherz"],
)
def test_a_wrapped_test_does_about_as_well_as_the_object(name, frame, dag, answer):
    test, function = wrapped(frame, name)
    result = lowcit.learn(frame, test=lambda *query: answer(function(*query)))
    assert errors(result, dag) <= errors(lowcit.learn(frame, test=test), dag) + 3


def test_a_wrapped_test_serves_a_mixed_table(learn):
    frame = mixed_table()
    test = MixedTest(frame)
    result = learn(frame, test=lambda x, y, given: test.run_test(x, y, given)[1])
    assert set(result.cpdag.edges) == BASE_ARROWS
    assert result.kinds == lowcit.learn(frame).kinds
    assert result.to_pgmpy(frame).check_model()


def simulated(dag, order, rng, rows):
    values = rng.normal(size=(rows, len(dag)))
    for node in order:
        for parent in dag.pred[node]:
            values[:, node] += rng.uniform(0.05, 0.8) * values[:, parent]
    return pd.DataFrame(values)


CONTENTS = {
    "no rows": lambda dag, order, rng: blank(dag).head(0),
    "zeros": lambda dag, order, rng: np.zeros((50, 8)),
    "garbage": lambda dag, order, rng: pd.DataFrame([[np.inf, "a", [1], 1j] * 2] * 30),
    "noise": lambda dag, order, rng: rng.normal(size=(300, 8)),
    "copies": lambda dag, order, rng: np.tile(rng.integers(3, size=(300, 1)), 8),
    "another graph": lambda dag, order, rng: simulated(*random_dag(rng, 8), rng, 500),
    "the same graph": lambda dag, order, rng: simulated(dag, order, rng, 1000),
    "few of its rows": lambda dag, order, rng: simulated(dag, order, rng, 40),
    "its signs": lambda dag, order, rng: simulated(dag, order, rng, 1000) > 0,
    "it and a constant": lambda dag, order, rng: simulated(dag, order, rng, 1000) * np.arange(8),
}


@pytest.mark.parametrize("content", CONTENTS)
def test_an_oracle_stays_exact_whatever_the_table_holds(content):
    rng = np.random.default_rng(0)
    for answer in (bool, float) * 3:
        dag, order = random_dag(rng, 8, degree=2.5)
        table, oracle = CONTENTS[content](dag, order, rng), Oracle(dag)

        def test(x, y, given, oracle=oracle, answer=answer):
            return answer(oracle(x, y, given))

        assert lowcit.learn(table, test=test, order=order).dag.edges == dag.edges
        searched = lowcit.learn(table, test=test).cpdag
        assert searched.edges == lowcit.learn(blank(dag), test=test).cpdag.edges


def test_an_oracle_is_not_asked_about_an_ignored_column():
    oracle = Oracle(nx.DiGraph(BASE_ARROWS))
    result = lowcit.learn(blank(oracle.dag).assign(F=1), test=oracle, kinds={"F": "ignored"})
    assert (set(result.cpdag.edges), result.kinds["F"]) == (BASE_ARROWS, "ignored")


def test_a_graph_from_an_oracle_is_fitted_to_any_rows(make_table):
    frame = make_table(300)
    result = lowcit.learn(frame, test=Oracle(nx.DiGraph(BASE_ARROWS)))
    network = result.to_pgmpy(frame)
    assert set(network.edges) == BASE_ARROWS and network.check_model()
    assert type(network) is type(lowcit.learn(frame).to_pgmpy(frame))
    assert result.discretize(frame).notna().all(axis=None)
    assert result.kinds == lowcit.learn(frame).kinds


@pytest.mark.parametrize("options", [{}, {"variant": "paper"}, {"score": None}], ids=str)
def test_a_test_that_only_answers_nan_is_refused(learn, options):
    with pytest.raises(ValueError, match="NaN"):
        learn(base_table(), test=lambda x, y, given: math.nan, **options)


@pytest.mark.parametrize("silent_on", ["AE", "CD", "AB"])
def test_a_nan_is_no_evidence_either_way(silent_on):
    frame = base_table()
    _, function = wrapped(frame, "gsq")

    def test(x, y, given):
        return math.nan if {x, y} == set(silent_on) else function(x, y, given)

    result = lowcit.learn(frame, test=test)
    assert pairs(result.dag.edges) == pairs(BASE_ARROWS)
    assert frozenset(silent_on) not in result.separating_sets()
    assert "degenerate" in result.explain(*silent_on)


def test_an_error_in_a_test_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        lowcit.learn(base_table(), test=lambda x, y, given: 0 / (1 - len(given)))
