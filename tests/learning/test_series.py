"""Rows that depend on each other: series, panels, clusters and joins."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lowcit
from lowcit.data.design import Design
from lowcit.data.timeline import Timeline
from tests.cases import ENTRIES, errors, learn_and_listen, pairs, wide_table, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


def drifting(rows=1000, columns=8, memory=0.9, seed=0):
    """Series that have nothing to do with each other."""
    noise = np.random.default_rng(seed).normal(size=(rows, columns))
    return pd.DataFrame(lfilter([1], [1, -memory], noise, axis=0)).add_prefix("x")


def advertising(rows=600, lag=2):
    data = drifting(rows, 3, 0.6).set_axis(["ads", "sales", "rain"], axis=1)
    data["sales"] += lfilter([0] * lag + [0.7], [1, -0.6], data.ads)
    return data.assign(day=pd.date_range("2021-03-01", periods=rows))


def panel(units=300, steps=6, seed=0):
    """a remembers and drives b a step later; c has no memory. The units' levels go together."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(steps + 30, 3, units)) + rng.normal(size=units)
    for now in range(1, len(values)):
        values[now, :2] += np.outer([0.6, 0.5], values[now - 1, 0])
    table = pd.DataFrame(values[30:].transpose(2, 0, 1).reshape(-1, 3), columns=list("abc"))
    return table.assign(firm=np.arange(units).repeat(steps), year=np.tile(range(steps), units))


def visits(patients=150, each=12):
    rng, patient = np.random.default_rng(0), np.arange(patients).repeat(each)
    levels = rng.normal(size=(patients, 6)) + rng.normal(size=(patients, 1))
    data = pd.DataFrame(2 * levels[patient] + rng.normal(size=(len(patient), 6))).add_prefix("x")
    return data.assign(x1=data.x1 + data.x0, patient=[f"p{number}" for number in patient])


def links(result, own_past=False):
    found = result.lagged[["source", "target", "lag"]].itertuples(index=False, name=None)
    return {link for link in found if own_past or link[0] != link[1]}


def among(result):
    return pairs(e for e in result.dag.edges if all(label.startswith("x") for label in e))


ADS = advertising()
PANEL_LINKS = {("a", "a", 1), ("a", "b", 1)}
CLOCKS = {
    "days": ADS.day,
    "text": ADS.day.astype(str),
    "day first": ADS.day.dt.strftime("%d/%m/%Y"),
    "summer time": ADS.day.dt.tz_localize("Europe/Berlin"),
    "months": pd.date_range("1970-01-31", periods=600, freq="ME"),
    "quarters": pd.period_range("1870Q1", periods=600, freq="Q").astype(str),
    "years": np.arange(1400, 2000),
    "working days": pd.bdate_range("2020-01-01", periods=600),
    "jitter": 5 * np.arange(600) + np.random.default_rng(0).uniform(-0.5, 0.5, 600),
    "ordered": pd.Categorical.from_codes(range(600), [f"w{at}" for at in range(600)], ordered=True),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_any_regular_clock_gives_the_steps(clock):
    table = ADS.assign(day=CLOCKS[clock]).sample(frac=0.9, random_state=0)
    steps = Timeline.of(table, "day", None).steps(table)
    assert (steps == table.index - table.index.min()).all()


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_lagged_effect_is_found_whatever_the_order_of_the_rows(entry):
    first, *others = (ENTRIES[entry](t, time="day") for t in (ADS, ADS.sample(frac=1), ADS[::-1]))
    assert links(first) == {("ads", "sales", 2)} and first.edges.empty
    assert list(first.dag) == list(ADS)
    assert all(other.lagged.equals(first.lagged) for other in others)


@pytest.mark.parametrize(
    "table",
    [
        advertising(1500).sample(frac=0.8, random_state=0),
        with_gaps(ADS.drop(columns="day")).assign(day=ADS.day),
        ADS.assign(ads=np.where(ADS.ads > 0, "on", "off")),
        ADS.assign(rain=ADS.rain.cumsum(), sales=ADS.sales + 3 * np.sin(ADS.index * 2 * np.pi / 7)),
    ],
    ids=["missing days", "missing cells", "a category", "a walk and a season"],
)
def test_the_lag_survives(table):
    found = links(lowcit.learn(table, time="day"))
    assert ("ads", "sales", 2) in found and {link[:2] for link in found} == {("ads", "sales")}


def test_a_long_lag_is_found_unless_it_is_ruled_out():
    table = advertising(2000, lag=14)
    assert links(lowcit.learn(table, time="day")) == {("ads", "sales", 14)}
    assert lowcit.learn(table, time="day", lags=3).lagged.lag.max() <= 3
    assert lowcit.learn(table, time="day", lags=0).lagged.empty


def test_the_past_directs_an_arrow_within_a_row():
    x, noise = drifting(1000, 1, 0.7).x0, np.random.default_rng(1).normal(size=1000)
    table = pd.DataFrame({"x": x, "y": x + noise, "t": range(1000)})
    assert list(lowcit.learn(table, time="t").cpdag.edges) == [("x", "y")]


def test_knowledge_and_weights_hold_in_a_series():
    weighted = ADS.assign(w=np.random.default_rng(0).uniform(1, 3, len(ADS)))
    assert links(lowcit.learn(weighted, time="day", weights="w")) == {("ads", "sales", 2)}
    tiers = lowcit.Knowledge(tiers=[["sales"], ["ads"]], exogenous=["ads"])
    assert ("ads", "sales", 2) in links(lowcit.learn(ADS, time="day", knowledge=tiers))
    banned = lowcit.Knowledge(forbidden=[("ads", "sales")])
    assert ("ads", "sales") not in {
        k[:2] for k in links(lowcit.learn(ADS, time="day", knowledge=banned))
    }
    ordered = lowcit.learn(ADS, time="day", order=["rain", "sales", "ads"])
    assert links(pickle.loads(pickle.dumps(ordered))) == {("ads", "sales", 2)}


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (pd.concat([ADS, ADS.assign(rain=0.5)]), {"time": "day"}, "groups="),
        (ADS.assign(day=np.random.default_rng(0).random(600)), {"time": "day"}, "irregular"),
        (ADS.assign(day=ADS.day.mask(ADS.index == 3)), {"time": "day"}, "no time"),
        (ADS.assign(day=[f"w{at}" for at in ADS.index]), {"time": "day"}, "to_datetime"),
        (ADS, {"time": "date"}, "'date'"),
        (ADS, {"time": "day", "groups": "day"}, "both"),
        (ADS, {"time": "day", "lags": -1}, "at least 0"),
        (ADS, {"time": "day", "lags": 600}, "too long"),
        (ADS, {"time": "day", "variant": "paper"}, "time= and groups="),
        (ADS, {"time": "day", "test": lambda x, y, given: 0.5}, "time= and groups="),
        (visits().assign(patient=None), {"groups": "patient"}, "no unit"),
    ],
)
def test_what_cannot_be_a_series_is_refused(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        lowcit.learn(table, **options)


@pytest.mark.parametrize("memory", [0.7, 0.95, 1])
def test_unrelated_series_get_no_arrows_by_default(memory):
    result, said = learn_and_listen(data := drifting(memory=memory))
    assert len(result.edges) <= 1 and result.lagged.empty
    assert said.count("not independent") == 1 and "time=" in said and "lags=0" in said
    assert len(lowcit.learn(data, lags=0).edges) > 1


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_shared_season_is_no_cause(shuffled):
    months = pd.date_range("2005", periods=180, freq="MS")
    season = 1.5 * np.sin(2 * np.pi * (months.month.to_numpy()[:, None] / 12 + np.arange(8) / 40))
    table = (drifting(180, memory=0) + season).assign(month=months)
    assert (
        len(among(lowcit.learn(table.sample(frac=1, random_state=0) if shuffled else table))) <= 1
    )


@pytest.mark.parametrize("key", ["x0", "x7"])
def test_a_table_sorted_by_a_column_that_it_lacks_keeps_its_graph(key):
    data = wide_table()[0]
    plain, ordered = (lowcit.learn(t.drop(columns=key)) for t in (data, data.sort_values(key)))
    assert set(plain.dag.edges) == set(ordered.dag.edges)


@pytest.mark.parametrize("seed", range(3))
def test_a_short_panel_gets_no_memory_from_its_centring(seed):
    result = lowcit.learn(panel(seed=seed), time="year", groups="firm")
    assert links(result, own_past=True) == PANEL_LINKS and result.edges.empty


def test_many_short_persistent_units_get_no_weak_false_links():
    rng, units = np.random.default_rng(0), 30_000
    values = rng.normal(size=(45, 4, units)) + rng.normal(size=units)
    for now in range(1, len(values)):
        values[now] += 0.7 * values[now - 1]
        values[now, 1:] += 0.3 * values[now - 1, :-1]
    table = pd.DataFrame(values[40:].transpose(2, 0, 1).reshape(-1, 4), columns=list("abcd"))
    table = table.assign(firm=np.arange(units).repeat(5), year=np.tile(range(5), units))
    result = lowcit.learn(table, time="year", groups="firm")
    assert links(result) == {("a", "b", 1), ("b", "c", 1), ("c", "d", 1)} and result.edges.empty


def test_units_of_any_length_are_used_as_far_as_they_go():
    table = panel(400, 10)
    result = lowcit.learn(table[table.year <= table.firm % 10], time="year", groups="firm")
    assert links(result, own_past=True) == PANEL_LINKS


def test_a_shock_to_every_unit_is_no_cause():
    table = panel()
    table[list("abc")] += 3 * np.random.default_rng(1).normal(size=(6, 1))[table.year]
    assert lowcit.learn(table, time="year", groups="firm").edges.empty


def test_a_panel_sorted_by_year_is_noticed():
    result, said = learn_and_listen(panel(50, 30).sort_values("year", kind="stable"))
    assert not pairs(["ac", "bc"]) & pairs(result.dag.edges)
    assert set(result.dag.succ["firm"]) >= set("abc") and "groups=" not in said


@pytest.mark.parametrize(("patients", "each"), [(150, 12), (600, 3)])
@pytest.mark.parametrize("named", [False, True])
def test_repeated_visits_are_not_new_patients(patients, each, named):
    table = visits(patients, each).sample(frac=1, random_state=0)
    result = lowcit.learn(table, groups="patient" if named else None)
    assert among(result) == pairs([("x0", "x1")])
    assert result.dag.out_degree("patient") == (0 if named else 6)


def test_no_unit_is_looked_for_if_the_user_says_so():
    assert len(among(lowcit.learn(visits(600, 3), groups=False, lags=0))) > 5


@pytest.mark.parametrize("groups", [None, "customer"])
def test_columns_joined_from_a_smaller_table_count_once(groups):
    (customers, dag), rng = wide_table(300, 8), np.random.default_rng(1)
    orders = pd.DataFrame(
        {"customer": rng.integers(300, size=9000), "amount": rng.normal(size=9000)}
    )
    orders = orders.join(customers, on="customer")
    result, said = learn_and_listen(orders.assign(amount=orders.amount + orders.x7), groups=groups)
    assert errors(result, dag) <= errors(lowcit.learn(customers), dag) + 3
    assert set(result.dag.pred["amount"]) - {"customer"} == {"x7"}
    assert ("never change within 'customer'" in said) == (groups is None)


def test_deviations_are_the_residuals_of_a_regression_on_units_and_trends():
    rng = np.random.default_rng(0)
    units, trends, block = (
        rng.integers(5, size=80),
        rng.normal(size=(2, 80)),
        rng.normal(size=(3, 80)),
    )
    counts = rng.integers(1, 4, 80)
    design = Design(counts, None, {}, units=units, trends=trends)
    terms, roots = np.vstack([units == np.arange(5)[:, None], trends]).T, np.sqrt(counts)[:, None]
    fitted = terms @ np.linalg.lstsq(terms * roots, block.T * roots)[0]
    assert design.deviations(block) == pytest.approx(block - fitted.T)
    assert design.size == pytest.approx(counts.sum() - 6)


def seen_by_a_learner(table, **options):
    seen = []
    lowcit.compare({"spy": lambda rows: seen.append(rows.index) or []}, table, **options)
    return table.index.isin(seen[0])


def test_compare_holds_out_whole_units_or_the_end():
    table = visits()
    for options in ({"groups": "patient"}, {}):
        table = visits(600, 3) if not options else table
        shares = pd.Series(seen_by_a_learner(table, **options)).groupby(table.patient).mean()
        assert set(shares) == {0, 1} and shares.mean() == pytest.approx(0.8)
    shuffled = ADS.sample(frac=1, random_state=0)
    assert sorted(shuffled.index[seen_by_a_learner(shuffled, time="day")]) == list(range(480))


def test_compare_credits_the_lags():
    def without_lags(rows):
        return lowcit.learn(rows, lags=0)

    figures = lowcit.compare({"lags": lowcit.learn, "none": without_lags}, ADS, time="day")
    # The innovations are standard normal.
    assert figures.log_likelihood["lags"] == pytest.approx(-1.5 * np.log(2 * np.pi * np.e), abs=0.3)
    assert figures.log_likelihood["lags"] > figures.log_likelihood["none"] + 0.5


def test_stability_draws_whole_units_or_blocks():
    assert lowcit.stability(drifting(memory=1), resamples=4).consensus.number_of_edges() == 0
    stable = lowcit.stability(visits(), groups="patient", resamples=4)
    assert pairs(stable.consensus.edges) == pairs([("x0", "x1")])


def test_a_constant_cause_of_one_column_joins_no_others():
    rng, patient, false = np.random.default_rng(0), np.arange(200).repeat(10), 0
    for _ in range(4):
        cells = 1.5 * rng.normal(size=(200, 6))[patient] + rng.normal(size=(2_000, 6))
        table = pd.DataFrame(cells).add_prefix("x").assign(age=rng.normal(size=200)[patient])
        table = table.assign(x0=table.x0 + 2 * table.age, patient=patient)
        dag = lowcit.learn(table, groups="patient").dag
        assert dag.has_edge("age", "x0")
        false += len(dag.edges) - 1
    assert false <= 1


def test_a_constant_cause_in_a_panel_acts_only_on_its_child():
    table = panel(200, 10)
    size = np.random.default_rng(1).normal(size=200)[table.firm]
    table = table.assign(size=size, a=table.a + 3 * size, b=table.b + 1.5 * size)
    result = lowcit.learn(table, time="year", groups="firm")
    assert list(result.dag.edges) == [("size", "a")] and result.conflicts.empty
    assert links(result, own_past=True) == PANEL_LINKS


def test_ratings_sorted_by_every_column_are_no_series():
    scores = lfilter([0.76], [1, -0.65], np.random.default_rng(0).normal(size=(1_000, 6)))
    table = pd.DataFrame((1.4 * scores + 4).round().clip(1, 7)).add_prefix("x")
    result, said = learn_and_listen(table.sort_values(list(table)))
    assert "not independent" not in said
    assert set(result.dag.edges) == set(lowcit.learn(table).dag.edges)


@pytest.mark.parametrize(("form", "step"), [("%Y%m", "MS"), ("%Y%m%d", "D")])
def test_dates_written_as_whole_numbers_are_dates(form, step):
    dates = pd.date_range("1970-01-01", periods=len(ADS), freq=step)
    packed = lowcit.learn(ADS.assign(day=dates.strftime(form).astype(int)), time="day")
    assert packed.lagged.equals(lowcit.learn(ADS.assign(day=dates), time="day").lagged)


def test_lags_hang_from_a_source_and_not_from_its_copy():
    result = lowcit.learn(ADS.assign(ads_in_cents=100 * ADS.ads), time="day")
    assert links(result) == {("ads", "sales", 2)}


def test_a_time_in_the_index_gets_the_remedy():
    with pytest.raises(ValueError, match="reset_index"):
        lowcit.learn(ADS.set_index("day"), time="day")


def test_the_short_panel_correction_invents_no_hub():
    """The correction has no solution on this table. Its steps once inflated a column tenfold."""
    path = Path(__file__).parents[3] / "shared" / "data" / "outside" / "dream3" / "Yeast1.csv.gz"
    if not path.exists():
        pytest.skip("DREAM3's Yeast1 (Prill et al. 2010) is not beside the project.")
    result = lowcit.learn(pd.read_csv(path), time="time", groups="unit")
    assert max(degree for _, degree in result.dag.degree) < 5
