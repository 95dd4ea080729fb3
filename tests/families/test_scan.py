"""The scan of a wide table, against scipy's Pearson statistic and against the score itself."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import lowcit
from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.families._table_kernels import CELL_COST
from lowcit.families.likelihood import Likelihood
from lowcit.families.scan import Scanner
from lowcit.support.workers import Workers


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wide_codes(rng, rows, columns=220):
    """With over 512 states in all, skewed margins, a few repeated rows and weak dependences."""
    states = rng.integers(2, 6, columns)
    codes = (rng.random((rows, columns)) ** 2 * states).astype(int)
    for node in range(3, columns):
        copied = rng.random(rows) < rng.uniform(0, 0.3)
        codes[copied, node] = codes[copied][:, rng.integers(3, size=2)].sum(axis=1) % states[node]
    return pd.DataFrame(codes).assign(cases=rng.integers(1, 3, rows))


@pytest.mark.parametrize("family", [[0], [1, 0], [7, 2, 219]])
def test_the_bound_is_made_of_pearsons_statistic(rng, family):
    frame = wide_codes(rng, 700)
    scanner = Scanner(read_dataset(frame, "nominal", counts="cases").counts)
    (found,), cases = scanner.most_gains([family], 2.0), frame.loc[frame.index.repeat(frame.cases)]
    *parents, child = family
    for other in (3, 100, 150, 218):
        statistic = further = 0
        for _, stratum in cases.groupby(parents or np.zeros(len(cases))):
            table = pd.crosstab(stratum[child].to_numpy(), stratum[other].to_numpy()).to_numpy()
            pearson = chi2_contingency(table, correction=False)
            statistic += pearson.statistic - pearson.dof
            further += np.count_nonzero(table) - sum(table.shape) + 1
        assert found[other] == pytest.approx(statistic - (2 * CELL_COST - 0.5) * further, abs=0.01)


def test_few_pairs_pass_and_among_them_all_that_gain(rng):
    dataset = read_dataset(wide_codes(rng, 2000).drop(columns="cases"), "nominal")
    score, families = (
        Likelihood(choose_features(dataset), dataset.counts, {}),
        [[0], [1, 0], [0, 1, 2]],
    )
    likely = np.zeros((3, 220), bool)
    score.narrow(likely, families, Workers())
    gaining = np.array(
        [
            [score.of(node, [*parents, other]) > score.of(node, parents) for other in range(3, 220)]
            for *parents, node in families
        ]
    )
    assert gaining.any(axis=1).all()
    assert likely[:, 3:][gaining].all()
    assert likely[:, 3:][~gaining].mean() < 0.2


def test_a_parent_with_no_marginal_effect_is_found_among_hundreds_of_columns(rng):
    noise = rng.integers(2, size=(4000, 400))
    cause, switch = rng.integers(2, size=(2, 4000))
    chance = np.array([[0.05, 0.45], [0.95, 0.55]])[cause, switch]
    frame = pd.DataFrame(noise).assign(cause=cause, switch=switch, y=rng.random(4000) < chance)
    skeleton = lowcit.learn(frame).dag.to_undirected()
    assert skeleton.subgraph(["cause", "switch", "y"]).number_of_edges() == 2


def test_an_experiment_that_sets_no_case_changes_nothing(rng):
    frame = wide_codes(rng, 500, 160).assign(cases=np.arange(500) > 1).astype(int)
    was_set = pd.DataFrame({5: np.arange(500) < 2})
    beside, without = (
        lowcit.learn(frame, counts="cases", interventions=m) for m in (was_set, None)
    )
    assert len(set(beside.dag.to_undirected().edges) ^ set(without.dag.to_undirected().edges)) < 10
