"""The regressions' optimiser and warm starts, threads, samples and the limit on tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from lowcit.networks import discrete, mixed
from lowcit.networks.families import LogitFitter
from lowcit.networks.losses import MeanLoss
from lowcit.networks.regression import Regression
from lowcit.networks.terms import ColumnKind, parents_of
from lowcit.support.workers import Workers
from tests.networks.test_network import fit, flats, rms

ROWS = 5000
MEASURED = ColumnKind(0, True)


def fit_mean(regression, cells, child):
    mass = np.ones(len(child))
    parents = parents_of(cells, [MEASURED] * len(cells), mass)
    return regression.fit(cells, parents, MeanLoss(child, mass))


def test_a_mean_of_collinear_parents_is_that_of_least_squares():
    common, *own, noise = np.random.default_rng(0).normal(size=(5, ROWS))
    cells = common + 0.05 * np.array(own)
    child = [2, -3, 1.5] @ cells + 0.1 * noise
    design = np.vstack([cells, np.ones(ROWS)]).T
    expected = design @ np.linalg.lstsq(design, child)[0]
    assert rms(fit_mean(Regression(), cells, child).sums[0] - expected) < 0.005


def test_logits_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(3, ROWS))
    child = (rng.normal(size=(4, 3)) @ cells + rng.gumbel(size=(4, ROWS))).argmax(axis=0)
    fitter = LogitFitter([MEASURED] * 3 + [ColumnKind(4, False)])
    sums = fitter.fit(np.vstack([cells, child]), np.ones(ROWS)).sums
    expected = LogisticRegression(C=1e6).fit(cells.T, child).predict_proba(cells.T)
    assert rms(softmax(sums, axis=0).T - expected) < 0.01


def test_a_later_fit_follows_new_rows_and_takes_up_a_parent_that_was_constant():
    x, z, noise = np.random.default_rng(0).normal(size=(3, ROWS))
    regression = Regression()
    without_z = np.array([x, np.zeros(ROWS)])
    fit_mean(regression, without_z, np.sin(2 * x) + 0.2 * noise)
    later = fit_mean(regression, without_z, 1 + 2 * np.sin(2 * x) + 0.2 * noise)
    assert rms(later.sums[0] - 1 - 2 * np.sin(2 * x)) < 0.05
    with_z = fit_mean(regression, np.array([x, z]), x + z + 0.2 * noise)
    assert rms(with_z.sums[0] - x - z) < 0.03


@pytest.mark.parametrize("binned", [False, True])
def test_threads_do_not_change_the_fit(binned):
    frame = flats()[:1000]
    frame = frame.mask(np.random.default_rng(5).random(frame.shape) < 0.15)
    alone, together = (
        fit(frame, ["tx", "ty", "xy", "ys"], binned=binned, workers=Workers(jobs))
        for jobs in (1, 3)
    )
    assert alone.score_samples(frame).equals(together.score_samples(frame))


def test_terms_chosen_on_a_sample_are_fitted_to_all_the_rows(monkeypatch):
    monkeypatch.setattr(mixed, "_MAX_ROWS_BEFORE_THE_LAST_FIT", 200)
    frame = flats()
    design = np.column_stack([frame.x, frame.t == "south", np.ones(len(frame))])
    expected = design @ np.linalg.lstsq(design, frame.y)[0]
    predicted = fit(frame[["t", "x", "y"]], ["ty", "xy"]).predict(frame[["t", "x"]], "y")
    assert rms(predicted - expected) < 0.02


def test_the_limit_holds_for_all_the_tables_together(fitted, monkeypatch):
    monkeypatch.setattr(discrete, "MAX_TABLE_CELLS", 50)
    monkeypatch.setattr(discrete, "_SMALL_TABLE_CELLS", 1)
    a, b = np.random.default_rng(0).choice(list("pqr"), size=(2, 500))
    frame = pd.DataFrame({"a": a, "b": b, "c": a, "d": b})
    with pytest.warns(UserWarning, match="within 50 cells in all"):
        network = fitted(frame, ["ac", "bc", "ad", "bd"])
    assert sorted(network.edges) == [("a", "c"), ("b", "d")]
