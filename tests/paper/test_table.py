import itertools
import math

import numpy as np
import pandas as pd
import pytest

from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.low_order import run_marginal_tests
from lowcit.independence.protocol import INDEPENDENT, TestCache
from lowcit.paper.table import run_whole_table
from lowcit.support.warnings import silenced
from lowcit.support.workers import Workers


def chained(states, rows):
    rng = np.random.default_rng(len(states))
    columns = [rng.integers(states[0], size=rows)]
    for count in states[1:]:
        columns.append(
            np.where(rng.random(rows) < 0.5, columns[-1] % count, rng.integers(count, size=rows))
        )
    return pd.DataFrame(np.array(columns).T)


@pytest.mark.parametrize(
    ("frame", "threads"),
    [
        (chained([2, 3, 4, 2, 16, 3], 700), 1),
        (chained([2, 2, 3, 2], 5000), 1),
        (chained([3, 2, 25, 3, 1, 2, 4], 500).mask(lambda t: (t == 2) & (t.columns == 0)), 1),
        (chained([2, 3] * 33 + [2], 300), 1),
        (chained([3] * 70, 3000), 3),
    ],
    ids=["mixed states", "merged rows", "wide, constant and incomplete", "two words", "threads"],
)
def test_the_table_equals_the_tests_run_one_by_one(frame, threads):
    with silenced():
        dataset = read_dataset(frame, "nominal")
    test, used = (
        CompiledTest(choose_features(dataset), "g_paper", 0.3),
        np.flatnonzero(dataset.active),
    )
    tests, active = TestCache(test, Workers(threads), heed_degenerate=False), dataset.active
    found = run_marginal_tests(tests, np.outer(active, active), np.zeros(len(active)))
    found = run_whole_table(tests, found, active, 1)

    pairs = list(itertools.combinations(used, 2))
    queries = np.array([(z, x, y) for x, y in pairs for z in used if z not in (x, y)])
    expected = test.run(queries, Workers())[:, INDEPENDENT]
    bits = np.unpackbits(found.independent.view(np.uint8), axis=2, bitorder="little")
    z, x, y = queries.T
    assert 0 < expected.mean() < 1
    assert (bits[z, x, y] == expected).all()
    assert (bits[z, y, x] == expected).all()
    assert bits[:-1].sum() == 2 * expected.sum()
    assert tests.tests_by_order == {0: len(pairs), 1: 3 * math.comb(len(used), 3)}
    assert all(found.adjacent[a, b] != bits[:, a, b].any() for a, b in pairs)
