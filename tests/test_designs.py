"""Every design, crossed with every answer. Each cell gives the known truth, or says why not.

All the tables come from one model: z acts on x and y, a on x alone, b on y alone, and x on y.
Each design bends the rows so that an answer which forgot the design would be wrong.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit, ndtri

import lowcit
from tests.cases import pairs

# A detected design is announced by a warning, whose words are tested elsewhere.
pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")

COLUMNS = ["a", "b", "z", "x", "y"]
ARROWS = {("a", "x"), ("z", "x"), ("z", "y"), ("b", "y"), ("x", "y")}
SLOPE = 0.7
"""The effect of x on y within a row."""
CARRY = 0.5
"""In a series or a panel, the share of y that is left one step later."""
ROWS = 1500


@dataclass
class Table:
    """The rows and the options of one design, and what is known about them."""

    data: pd.DataFrame
    expected: pd.Series
    """The mean of y given all its causes, in the rows on which predictions are judged."""
    options: dict[str, Any] = field(default_factory=dict)
    further_edges: set[tuple[str, str]] = field(default_factory=set)
    noise: float = 1.0
    """The standard deviation of y about `expected`."""
    refusals: dict[str, str] = field(default_factory=dict)
    """For each answer that this design cannot give, words of the reason."""

    @cached_property
    def result(self):
        return lowcit.learn(self.data, **self.options)

    @cached_property
    def network(self):
        return self.result.fit(self.data)

    @property
    def has_lags(self):
        return bool({"time", "lags"} & self.options.keys())

    @property
    def mass(self):
        """How much of the population each row of `expected` stands for."""
        label = self.options.get("counts", self.options.get("weights"))
        return None if label is None else self.data[label][self.expected.index]


def draw(rng, rows, *, shift=0.0, steps=None):
    """The model's rows, and the mean of y in each.

    A hidden `shift` raises a, b and x, and lowers y. In each run of `steps` rows, y carries over.
    """
    a, b, z, x_noise, y_noise = rng.normal(size=(5, rows))
    a += shift
    b += shift
    x = 0.8 * a + 0.8 * z + shift + x_noise
    y = SLOPE * x + 0.4 * z + 0.8 * b - 4 * shift + y_noise
    if steps is not None:
        y = lfilter([1], [1, -CARRY], y.reshape(-1, steps)).ravel()
    return pd.DataFrame({"a": a, "b": b, "z": z, "x": x, "y": y}), pd.Series(y - y_noise)


def plain(rng):
    return Table(*draw(rng, ROWS))


def gaps(rng):
    """y is missing more often where x is high, so the complete rows have too low a mean."""
    data, expected = draw(rng, ROWS)
    data["y"] = data.y.mask(rng.random(ROWS) < 0.7 * expit(2 * data.x))
    data["z"] = data.z.mask(rng.random(ROWS) < 0.1)
    return Table(data, expected[data.notna().all(axis=1)])


def counts(rng):
    """Whole numbers, with a row for each combination. Without its count, a rare row is as any."""
    cases = 4 * ROWS
    a, b, z = rng.binomial(4, 0.5, (3, cases)) - 2
    x = a + z + rng.binomial(4, 0.5, cases) - 2
    y = np.rint(SLOPE * x + 0.4 * z + 0.8 * b + rng.normal(size=cases)).astype(int)
    data = (
        pd.DataFrame({"a": a, "b": b, "z": z, "x": x, "y": y}).value_counts().reset_index(name="n")
    )
    # Rounding adds the variance of a uniform variable.
    return Table(
        data,
        SLOPE * data.x + 0.4 * data.z + 0.8 * data.b,
        {"counts": "n"},
        noise=(1 + 1 / 12) ** 0.5,
    )


def weights(rng):
    """A survey that more often reaches those whose y is higher than its causes suggest."""
    data, expected = draw(rng, 3 * ROWS)
    chance = 0.2 + 0.7 * expit(3 * (data.y - expected))
    reached = rng.random(len(data)) < chance
    return Table(data.assign(w=1 / chance)[reached], expected[reached], {"weights": "w"})


def experiments(rng):
    """x was set in a quarter of the rows, and y in another quarter."""
    data, expected = draw(rng, ROWS)
    arm = rng.integers(4, size=ROWS)
    is_set = pd.DataFrame({"x": arm == 0, "y": arm == 1})
    change = (rng.normal(0, 1.5, ROWS) - data.x) * is_set.x
    data["x"] += change
    data["y"] = (data.y + SLOPE * change).mask(is_set.y, rng.normal(3, 1, ROWS))
    expected = (expected + SLOPE * change)[~is_set.y]
    return Table(data, expected, {"interventions": is_set}, refusals={"pag": "interventions"})


def units(rng, named):
    """Sites with a high x have a low y, so the slope between them has the wrong sign."""
    site = rng.integers(120, size=2 * ROWS)
    data, expected = draw(rng, len(site), shift=rng.normal(size=120)[site])
    data["site"] = [f"site {number}" for number in site]
    return Table(data, expected, {"groups": "site"} if named else {})


def series(rng, named):
    """x and y share a trend and a week. Named, the rows come in any order."""
    step = np.arange(ROWS)
    course = 2 * step / ROWS + np.sin(2 * np.pi * step / 7)
    data, expected = draw(rng, ROWS, shift=course, steps=ROWS)
    data["day"] = pd.date_range("2015-01-01", periods=ROWS)
    if named:
        return Table(data.sample(frac=1, random_state=0), expected[1:], {"time": "day"})
    return Table(data, expected[1:])


def indexed_series(rng):
    """Lags that are asked for without time= count along an index of dates."""
    table = series(rng, named=False)
    data = table.data.set_index("day")
    return Table(data, table.expected.set_axis(data.index[1:]), {"lags": 2})


def panel(rng, named):
    """The sites of `units`, each followed for 30 months under a shared trend."""
    site, step = np.divmod(np.arange(ROWS), 30)
    shift = rng.normal(size=50)[site] + step / 15
    data, expected = draw(rng, ROWS, shift=shift, steps=30)
    data["site"] = [f"site {number}" for number in site]
    data["month"] = pd.date_range("2015-01-01", periods=30, freq="MS")[step]
    if named:
        options = {"time": "month", "groups": "site"}
        return Table(data.sample(frac=1, random_state=0), expected[step > 0], options)
    return Table(data, expected[step > 0])


def leaks(rng):
    """Beside the model, a chain whose links are measured with noise."""
    rows = 2 * ROWS
    data, expected = draw(rng, rows)
    chain = [f"link {place}" for place in range(6)]
    true_values = rng.normal(size=rows)
    for label in chain:
        true_values = 0.8 * true_values + 0.6 * rng.normal(size=rows)
        data[label] = true_values + 0.5 * rng.normal(size=rows)
    return Table(data, expected, further_edges=set(nx.path_graph(chain).edges))


DESIGNS = {
    "plain": plain,
    "gaps": gaps,
    "counts": counts,
    "weights": weights,
    "experiments": experiments,
    "named units": partial(units, named=True),
    "detected units": partial(units, named=False),
    "named series": partial(series, named=True),
    "detected series": partial(series, named=False),
    "indexed series": indexed_series,
    "named panel": partial(panel, named=True),
    "detected panel": partial(panel, named=False),
    "leaks": leaks,
}


def assert_true_edges(table, edges):
    """A detected unit or time stays a column, so its own edges are left aside."""
    edges = [edge for edge in edges if not {"site", "day", "month"} & set(edge)]
    assert pairs(edges) == pairs(ARROWS | table.further_edges)


def assert_true_lags(table, lagged):
    found = set(zip(lagged.source, lagged.target, lagged.lag, strict=True))
    assert found == ({("y", "y", 1)} if table.has_lags else set())


def random_signs(count):
    return np.random.default_rng(0).choice([-1, 1], count)


def ends(edges):
    return list(zip(edges.source, edges.target, strict=True))


def check_learn(table, _):
    result = table.result
    assert_true_edges(table, result.dag.edges)
    assert set(result.cpdag.subgraph(COLUMNS).edges) == ARROWS
    assert_true_lags(table, result.lagged)
    assert result.leaks.empty == (not table.further_edges)


def check_fit(table, _):
    network = table.network
    assert set(network.dag.subgraph(COLUMNS).edges) == ARROWS
    assert all(network.dag.has_edge(*leak) for leak in ends(table.result.leaks))
    # A cell that is two standard deviations further out costs a normal variable 2 nats. Only every
    # fifth row is moved, so that in a series few have a moved past.
    rows = table.expected.index[::5]
    moved = table.data.copy()
    moved.loc[rows, "y"] += 2 * random_signs(len(rows))
    loss = (network.score_samples(table.data) - network.score_samples(moved))[rows]
    mass = None if table.mass is None else table.mass[rows]
    assert np.average(loss, weights=mass) == pytest.approx(2 / table.noise**2, abs=0.6)


def check_predict(table, _):
    errors = (table.network.predict(table.data, "y") - table.expected)[table.expected.index]
    assert np.average(errors**2, weights=table.mass) ** 0.5 < 0.3 * table.noise


def check_predict_interval(table, _):
    rows = table.expected.index
    low, high = table.network.predict_interval(table.data, "y").loc[rows].T.to_numpy()
    held = table.data.y[rows].between(low, high)
    # An interval of whole numbers includes both its ends, and holds at least what was asked for.
    is_whole = "counts" in table.options
    assert 0.87 < np.average(held, weights=table.mass) < (0.97 if is_whole else 0.93)
    width = np.average(high - low + is_whole, weights=table.mass)
    assert width == pytest.approx(2 * ndtri(0.95) * table.noise, rel=0.25 if is_whole else 0.1)


def check_sample(table, _):
    doses = 2 * random_signs(600)
    high = table.network.sample(len(doses), do={"x": doses})
    low = table.network.sample(len(doses), do={"x": -doses})
    assert set(high) == set(table.data) - {"n", "w"}
    assert np.mean((high.y - low.y) / (2 * doses)) == pytest.approx(SLOPE, abs=0.1)
    assert abs(high.z.corr(high.x)) < 0.15
    times = high.reset_index().filter(["day", "month"])
    if not times.empty:
        assert (times.min() > table.data.reset_index()[times.columns].max()).all()
    elif "site" not in high:
        assert table.network.sample(4000).y.mean() == pytest.approx(0, abs=0.2)


def assert_true_effect(effect, truth):
    low, high = effect.interval
    assert not effect.unsettled
    assert low < truth < high
    assert high - low < 0.5


def check_effect(table, _):
    effect = lowcit.estimate_effect(table.result, table.data, "x", "y", confidence=0.999)
    assert_true_effect(effect, SLOPE)
    assert "z" in effect.adjustment


def check_later_effect(table, _):
    ask = partial(lowcit.estimate_effect, table.result, table.data, "x", "y", confidence=0.999)
    if table.has_lags or "day" in table.data:
        assert_true_effect(ask(lag=1), SLOPE * CARRY)
    else:
        with pytest.raises(ValueError, match="name its column with time="):
            ask(lag=1)


def check_stability(table, _):
    stable = lowcit.stability(table.data, resamples=5, **table.options)
    assert_true_edges(table, stable.consensus.edges)
    assert_true_lags(table, stable.lagged[stable.lagged.frequency > 0.5])


def check_pag(table, _):
    pag = lowcit.learn_pag(table.data, **table.options)
    within = [edge for edge in ends(pag.edges) if set(edge) <= set(COLUMNS)]
    assert pairs(within) == pairs(ARROWS)
    assert "x --> y" in pag.explain("x", "y")
    assert_true_lags(table, pag.lagged)


def check_compare(table, _):
    true_arrows = sorted(ARROWS | table.further_edges)
    wrong_arrows = [arrow for arrow in true_arrows if arrow != ("z", "x")]
    learners = {"lowcit": lowcit.learn, "true": true_arrows, "wrong": wrong_arrows}
    scores = lowcit.compare(learners, table.data, **table.options)
    assert scores.error.isna().all()
    learned, true, wrong = scores.log_likelihood
    assert true > wrong + 0.05
    if table.further_edges:
        assert learned > true + 0.02  # The leaks help to predict.
    elif table.has_lags:
        assert learned > true + 0.02  # So does the past.
    else:
        assert learned == pytest.approx(true, abs=0.01)


def check_from_graph(table, _):
    arrows = sorted(ARROWS | table.further_edges)
    right = lowcit.from_graph(arrows, table.data, **table.options)
    assert set(right.dag.edges) == set(arrows)
    assert not [edge for edge in ends(right.conflicts) if set(edge) <= set(COLUMNS)]
    effect = lowcit.estimate_effect(right, table.data, "x", "y", confidence=0.999)
    assert_true_effect(effect, SLOPE)
    arrows.remove(("x", "y"))
    wrong = lowcit.from_graph(arrows, table.data, **table.options)
    assert pairs([("x", "y")]) <= pairs(ends(wrong.conflicts))


def check_page(table, _):
    page = table.result.to_html()
    for label in table.data:
        assert label in page
    assert ("leak" in repr(table.result)) == bool(table.further_edges)


def check_save(table, folder):
    table.result.save(folder / "result.json")
    result = lowcit.load(folder / "result.json")
    assert result.to_html() == table.result.to_html()
    effects = [lowcit.estimate_effect(one, table.data, "x", "y") for one in (result, table.result)]
    assert effects[0].interval == effects[1].interval
    result.fit(table.data).save(folder / "network.json")
    network = lowcit.load(folder / "network.json")
    rows = table.data.sort_index()[:100]
    pd.testing.assert_series_equal(network.predict(rows, "y"), table.network.predict(rows, "y"))
    pd.testing.assert_frame_equal(network.sample(20), table.network.sample(20))


ANSWERS = {
    "learn": check_learn,
    "fit": check_fit,
    "predict": check_predict,
    "predict_interval": check_predict_interval,
    "sample": check_sample,
    "effect": check_effect,
    "later effect": check_later_effect,
    "stability": check_stability,
    "pag": check_pag,
    "compare": check_compare,
    "from_graph": check_from_graph,
    "page": check_page,
    "save and load": check_save,
}


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in DESIGNS],
)
def table(request):
    return DESIGNS[request.param](np.random.default_rng(0))


@pytest.mark.parametrize("answer", ANSWERS)
def test_each_answer_is_true_under_each_design(table, answer, tmp_path):
    if answer in table.refusals:
        with pytest.raises(ValueError, match=table.refusals[answer]):
            ANSWERS[answer](table, tmp_path)
    else:
        ANSWERS[answer](table, tmp_path)


def test_a_week_that_is_all_that_the_rows_share_is_detected():
    rng = np.random.default_rng(0)
    data, _ = draw(rng, ROWS)
    week = np.sin(2 * np.pi * np.arange(ROWS) / 7)
    data["x"] += week
    data["y"] += (SLOPE - 3) * week
    data["day"] = pd.date_range("2015-01-01", periods=ROWS)
    with pytest.warns(lowcit.LowcitWarning, match="not independent"):
        result = lowcit.learn(data)
    assert set(result.dag.edges) == ARROWS
    assert_true_effect(lowcit.estimate_effect(result, data, "x", "y", confidence=0.999), SLOPE)


def test_a_jump_that_two_columns_share_is_no_season():
    data, _ = draw(np.random.default_rng(0), ROWS, shift=4.0 * (np.arange(ROWS) > ROWS / 3))
    data["day"] = pd.date_range("2015-01-01", periods=ROWS)
    assert not lowcit.learn(data).schema.arrangement.series_found
