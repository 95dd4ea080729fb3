"""The E step and the expected score against brute force."""

import itertools
import math

import numpy as np
import pytest

from lowcit.data.counts import prepare_counts
from lowcit.graphs.knowledge import Knowledge, make_rules
from lowcit.networks.inference import Inference
from lowcit.networks.structure import Structure
from lowcit.scores.expected import ExpectedScore
from lowcit.search.ordering import OrderSearch
from lowcit.support.workers import Workers
from tests.latent.suggestions import tables


def test_completed_rows_follow_the_joint_posterior_more_closely_than_chance():
    rng = np.random.default_rng(0)
    families, states = [[0], [0, 1], [0, 1, 2], [2, 3]], [2, 3, 2, 3]
    cpts = [rng.dirichlet([2] * states[f[-1]], [states[n] for n in f[:-1]]) for f in families]
    joint = np.einsum("a,ab,abc,cd->abcd", *cpts)
    codes = np.array([[-1, -1, -1, 2], [1, 0, 1, 1]], np.int32)
    model = Structure(states, (family[:-1] for family in families))
    inference = Inference(model, model.order, dict(enumerate(codes.T)))
    drawn = inference.draw(cpts, np.array([4000, 2]), rng, np.zeros((4, 4002), int))
    drawn = np.array(list(drawn.values())).T
    assert (drawn[-2:] == codes[1]).all() and (drawn[:-2, 3] == 2).all()
    shares = np.bincount(np.ravel_multi_index(drawn[:-2, :3].T, states[:3]), minlength=12) / 4000
    assert shares == pytest.approx((joint[..., 2] / joint[..., 2].sum()).ravel(), abs=0.004)


def test_the_search_reaches_the_best_expected_score_of_all_dags():
    data, penalty = tables.with_cause()[["x", "a", "b", "cause"]], 3.0
    data = data.set_axis(range(4), axis=1)
    sizes = data.nunique().to_numpy()

    def family(node, parents):
        cell = data.groupby([*parents, node])[node].transform("size")
        stratum = data.groupby(list(parents))[node].transform("size") if parents else len(data)
        arrows = sum(0.5 if 3 in (node, parent) else 1 for parent in parents)
        cost = penalty * (sizes[node] - 1) * sizes[list(parents)].prod() + arrows * math.log(3)
        return np.log(cell / stratum).sum() - cost

    subsets = [own for size in range(4) for own in itertools.combinations(range(4), size)]
    scores = {(n, own): family(n, own) for n in range(4) for own in subsets if n not in own}
    best = max(
        sum(
            max(
                score for (n, own), score in scores.items() if n == node and {*own} <= {*order[:at]}
            )
            for at, node in enumerate(order)
        )
        for order in itertools.permutations(range(4))
    )
    # Four units of a quarter of a case stand for each row.
    counts = prepare_counts(data.to_numpy(np.uint16).T.copy(), sizes, np.full(len(data), 4), 0.25)
    associations = 1 - np.eye(4)
    search = OrderSearch(
        score=ExpectedScore(counts, 3, penalty),
        associations=associations,
        related=associations > 0,
        rules=make_rules(Knowledge(), None, range(4)),
        active=np.ones(4, bool),
        rng=np.random.default_rng(0),
        workers=Workers(),
    )
    search.start()
    assert search.fitness == pytest.approx(best, abs=0.01)
