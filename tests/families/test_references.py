"""Each model of a family, against statsmodels, pandas or least squares."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.families._feature_kernels import CURVE_VARIANCE
from lowcit.families._score_kernels import ADDITIVE_COST
from lowcit.families._table_kernels import CELL_COST
from lowcit.families.features import Interaction
from lowcit.families.likelihood import COUNTED_ARROW_COST, Likelihood
from lowcit.scores.calls import NAT
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
ROWS = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def gain(families, child, parents, causes=None):
    """The nats of likelihood that the parents bring: the score with a negligible penalty."""
    score = Likelihood(families, families.dataset.counts, causes or {}, 1e-9)
    child, *parents = map(families.dataset.labels.index, [child, *parents])
    return (score.of(child, parents) - score.of(child, [])) / NAT


def regression_gain(target, *terms):
    design = sm.add_constant(np.column_stack(terms).astype(float))
    return -len(design) / 2 * math.log1p(-sm.OLS(np.asarray(target), design).fit().rsquared)


def features_by_row(families, label):
    """[row, feature], in the order of the dataset's rows, which must be distinct."""
    return families.features(families.dataset.labels.index(label), slice(None)).T


def test_a_table_is_a_saturated_logistic_model(rng):
    a, b = rng.integers(3, size=(2, ROWS))
    frame = pd.DataFrame({"a": a, "b": b, "y": rng.logistic(size=ROWS) < (a == b)}).astype(str)
    fit = sm.Logit(frame.y == "True", pd.get_dummies(frame.a + frame.b, dtype=float)).fit(disp=0)
    found = gain(choose_features(read_dataset(frame)), "y", ["a", "b"])
    assert found == pytest.approx(fit.llf - fit.llnull, abs=0.01)


@pytest.mark.parametrize(("count", "states"), [(6, 2), (5, 3), (13, 2)])
@pytest.mark.parametrize("experiment", [False, True])
def test_an_additive_family_is_a_multinomial_logit(rng, count, states, experiment):
    causes = pd.DataFrame(rng.integers(states, size=(ROWS, count)).astype(str)).add_prefix("c")
    design = sm.add_constant(pd.get_dummies(causes, drop_first=True, dtype=float))
    logits = design.to_numpy() @ rng.normal(0, 0.6, (design.shape[1], states))
    child = (logits - logits.mean(axis=0) + rng.gumbel(size=logits.shape)).argmax(axis=1)
    was_set = (np.arange(ROWS) % 4 == 0) & experiment
    mask = pd.DataFrame({"y": was_set}) if experiment else None
    dataset = read_dataset(causes.assign(y=child.astype(str)), interventions=mask)
    node, parents = dataset.labels.index("y"), list(range(count))
    score = Likelihood(choose_features(dataset), dataset.counts, {node: parents})
    fit = sm.MNLogit(child[~was_set], design[~was_set]).fit(disp=0)
    cost = CELL_COST * fit.params.size + ADDITIVE_COST
    per_arrow = (fit.llf - cost - score.of(node, parents) / NAT) / count
    assert per_arrow == pytest.approx(math.log(count + 1) + COUNTED_ARROW_COST, abs=0.05)


def test_a_learned_step_is_the_mean_at_each_value(rng):
    age = rng.integers(20, 60, ROWS)
    frame = pd.DataFrame({"age": age, "y": 2 * (age >= 45) + rng.normal(size=ROWS)})
    dataset = read_dataset(frame, kinds={"age": "continuous"})
    families, rows = choose_features(dataset), frame.iloc[dataset.examples]
    step = features_by_row(families, "age")[:, 1]
    assert np.corrcoef(step, rows.groupby("age").y.transform("mean"))[0, 1] > 0.99999


def test_a_step_ignores_missing_cells(rng):
    age = rng.integers(20, 60, ROWS)
    frame = pd.DataFrame({"age": age, "y": 2 * (age >= 45) + rng.normal(size=ROWS)})
    frame["y"] = frame.y.mask((age < 30) & (rng.random(ROWS) < 0.7))
    dataset = read_dataset(frame, kinds={"age": "continuous"})
    step = features_by_row(choose_features(dataset), "age")[:, 1]
    means = frame.groupby("age").y.transform("mean").iloc[dataset.examples]
    assert np.corrcoef(step, means)[0, 1] > 0.99999


def test_a_few_effects_hold_what_an_indicator_for_each_state_does(rng):
    shop = rng.integers(80, size=ROWS)
    frame = pd.DataFrame(rng.normal(size=(80, 2))[shop] + rng.normal(size=(ROWS, 2)))
    frame = frame.set_axis(["x", "y"], axis=1).assign(shop=shop.astype(str))
    families = choose_features(read_dataset(frame))
    assert features_by_row(families, "shop").shape[1] == 2
    expected = regression_gain(frame.y, frame.x, pd.get_dummies(frame.shop, drop_first=True))
    assert gain(families, "y", ["x", "shop"]) == pytest.approx(expected, rel=1e-3)


def test_many_states_cost_what_random_effects_do(rng):
    """The score is near the marginal likelihood of a mixed model, and not that of 79 BIC terms."""
    shop = np.arange(ROWS) % 80
    effects = math.sqrt(CURVE_VARIANCE) * rng.normal(size=80)
    frame = pd.DataFrame({"shop": shop.astype(str), "y": effects[shop] + rng.normal(size=ROWS)})
    dataset = read_dataset(frame)
    score = Likelihood(choose_features(dataset), dataset.counts, {})
    mixed = sm.MixedLM(frame.y, np.ones(ROWS), shop).fit(reml=False)
    expected = mixed.llf - sm.OLS(frame.y, np.ones(ROWS)).fit().llf
    found = (score.of(1, [0]) - score.of(1, [])) / NAT
    by_bic = (
        regression_gain(frame.y, pd.get_dummies(shop, drop_first=True)) - 79 * math.log(ROWS) / 2
    )
    assert abs(found - expected) < 20 < (expected - by_bic) / 4


def test_a_product_is_a_term_of_a_regression(rng):
    a, b = rng.integers(2, size=(2, ROWS))
    frame = pd.DataFrame({"a": a, "b": b, "y": a + 0.5 * (a == b) + rng.normal(size=ROWS)})
    families = choose_features(read_dataset(frame))
    families = families.with_products([Interaction(2, 0, 1, 0.0)])
    child = features_by_row(families, "y")[:, : families.moments_with_products.scored[2]]
    a, b = a[families.dataset.examples], b[families.dataset.examples]
    expected = naive.regression_score(child, [np.column_stack([a, b, a * b])], 1, penalty=0)
    assert gain(families, "y", ["a", "b"]) == pytest.approx(expected, abs=0.05)


def test_counted_columns_meet_a_measurement_as_in_discriminant_analysis(rng):
    """A counted child gains its table's likelihood, and what it adds to the measurement's mean."""
    a = rng.integers(3, size=ROWS)
    b = np.where(rng.random(ROWS) < 0.5, a, rng.integers(3, size=ROWS))
    x = 0.5 * (b == 1) + 0.3 * a + rng.normal(size=ROWS)
    frame = pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "x": x})
    families = choose_features(read_dataset(frame))
    families.counted[:] = True, True, False
    of_a, of_b = (pd.get_dummies(codes, drop_first=True, dtype=float) for codes in (a, b))
    table = sm.MNLogit(b, sm.add_constant(of_a)).fit(disp=0)
    added = regression_gain(x, of_a, of_b) - regression_gain(x, of_a)
    expected = table.llf - table.llnull + added
    assert gain(families, "b", ["a", "x"]) == pytest.approx(expected, abs=0.05)
