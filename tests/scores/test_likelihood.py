"""The built-in score, against its definition and against exhaustive search."""

import ctypes
import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.families._feature_kernels import CURVE_VARIANCE
from lowcit.families._table_kernels import CELL_COST, FEW_CELLS
from lowcit.families.likelihood import Likelihood
from lowcit.pgmpy import standard_network
from lowcit.scores.calls import IMPOSSIBLE, NAT, PythonScore
from tests import naive
from tests.cases import base_table, gaussian_table, mixed_table, wide_table

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
FAMILIES = [(0, (1,)), (2, (0, 1)), (4, (3,)), (3, (0, 2, 4)), (1, (0, 2, 3, 4))]


def compiled_score(dataset, penalty=1.0):
    """The score of a numbered family, in nats, as the search calls it."""
    likelihood = Likelihood(choose_features(dataset), dataset.counts, {}, penalty)

    @functools.cache
    def score(node, parents):
        address, context = likelihood.bind()
        members = (ctypes.c_int64 * len(parents))(*parents)
        return PythonScore(address)(context, node, members, len(parents)) / NAT

    return score


def assert_equal_but_for_a_cost_per_arrow(score, reference, nodes, penalty):
    """That cost is the structure prior: about the logarithm of the number of columns."""
    costs = [(reference(*family) - score(*family)) / len(family[1]) for family in FAMILIES]
    assert costs == pytest.approx([costs[0]] * len(costs), abs=0.01)
    assert 0 <= costs[0] / penalty <= np.log(nodes) + 3


@pytest.mark.parametrize("penalty", [1, 2.5])
@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("experiment", [False, True])
def test_counted_families_equal_the_definition(rows, penalty, experiment):
    frame = base_table(rows)
    mask = pd.DataFrame({"D": frame.index % 3 == 0}) if experiment else None
    score = compiled_score(read_dataset(frame, interventions=mask), penalty)

    def reference(node, parents):
        seen = frame[~mask.D] if experiment and node == 3 else frame
        whole, part = (
            naive.table_score(seen, list(frame.columns[[*own]]), CELL_COST, FEW_CELLS, penalty)
            for own in ((*parents, node), parents)
        )
        return whole - part

    assert score(2, ()) == pytest.approx(reference(2, ()), abs=0.001)
    assert_equal_but_for_a_cost_per_arrow(score, reference, 5, penalty)


@pytest.mark.parametrize("penalty", [1, 2.5])
@pytest.mark.parametrize(
    "frame",
    [
        gaussian_table(500),
        mixed_table(500),
        mixed_table(500).assign(D=lambda t: (t.D - 50) ** 2 + t.C),
    ],
    ids=["lines", "mixed", "curved"],
)
def test_families_of_features_equal_a_regression(frame, penalty):
    dataset = read_dataset(frame)
    assert not choose_features(dataset).counted.any()
    features = [
        choose_features(dataset)
        .features(node, slice(None))[:width]
        .T.repeat(dataset.design.counts, axis=0)
        for node, width in enumerate(choose_features(dataset).moments.scored)
    ]
    compiled = compiled_score(dataset, penalty)

    def score(node, parents):
        return compiled(node, parents) - compiled(node, ())

    def reference(node, parents):
        given = [features[parent] for parent in parents]
        return naive.regression_score(features[node], given, CURVE_VARIANCE, penalty)

    assert_equal_but_for_a_cost_per_arrow(score, reference, 5, penalty)


def test_equivalent_graphs_have_exactly_the_same_score(make_table):
    score = compiled_score(read_dataset(make_table(300)))
    orders = itertools.permutations(range(5))
    assert len({sum(score(order[at], order[:at]) for at in range(5)) for order in orders}) == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_a_score_does_not_depend_on_those_asked_for_before(weighted):
    """A set's table is counted in any order of its members, or summed from a larger one."""
    frame = standard_network("insurance").sample(3000, 0)
    rng = np.random.default_rng(0)
    weights = {"weights": "w"} if weighted else {}
    frame = frame.assign(w=rng.lognormal(0, 2, 3000)) if weighted else frame
    dataset = read_dataset(frame, "nominal", **weights)
    families = [(node, tuple(others)) for node, *others in itertools.permutations(range(7), 4)]
    forwards, backwards = compiled_score(dataset), compiled_score(dataset)
    expected = [forwards(*family) for family in families]
    assert [backwards(*family) for family in families[::-1]] == expected[::-1]


def test_a_table_of_empty_cells_is_not_rewarded():
    noise = np.random.default_rng(0).choice(list("abcdef"), size=(300, 6))
    score = compiled_score(read_dataset(noise))
    assert all(score(0, parents) < score(0, ()) for parents in list(naive.subsets(range(1, 6)))[1:])
    assert score(0, (1, 2, 3, 4, 5)) == IMPOSSIBLE / NAT


def small_table(kind, seed):
    if kind == "discrete":
        return standard_network("sachs").sample(1000, seed).sample(7, axis=1, random_state=seed)
    frame = wide_table(400, 10, seed)[0].sample(7, axis=1, random_state=seed)
    cut = frame.columns[::3] if kind == "mixed" else []
    return frame.assign(**{c: np.digitize(frame[c], [-0.5, 0.5]).astype(str) for c in cut})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["discrete", "continuous", "mixed"])
def test_the_default_search_reaches_the_best_of_all_dags(kind, seed):
    frame = small_table(kind, seed)
    dataset = read_dataset(frame)
    score = compiled_score(dataset)
    result = lowcit.learn(frame, alpha=0.999)  # so that no test overrules the score
    total = sum(
        score(node, tuple(sorted(map(dataset.labels.index, result.dag.pred[label]))))
        for node, label in enumerate(dataset.labels)
    )
    assert total == pytest.approx(naive.best_total(range(7), score), abs=0.01)
