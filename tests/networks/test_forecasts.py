"""Networks of series, panels and clustered rows: forecasts, intervals, samples and exports."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.holtwinters import SimpleExpSmoothing

import lowcit
from lowcit.data.timeline import Timeline
from lowcit.networks._memory_kernels import Memory
from lowcit.networks.memory import surprises

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def drifting(memory, rows, seed=0):
    return lfilter([1], [1, -memory], noise(rows, seed=seed))


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def fitted(table, *tiers, **options):
    knowledge = lowcit.Knowledge(tiers=[[tier] for tier in tiers]) if tiers else None
    result = lowcit.learn(table, knowledge=knowledge, show_progress=False, **options)
    return result, result.fit(table)


def shop(rows=800):
    day = pd.date_range("2022-01-01", periods=rows)
    ads = drifting(0.5, rows)
    sales = 0.02 * np.arange(rows) + 4 * (day.day_of_week > 4) + 0.6 * ads + noise(rows, seed=1)
    return pd.DataFrame({"day": day, "ads": ads, "sales": sales})


def chain_of_shops(shops, each):
    """Within a shop the slope is -1, and across the shops +1."""
    unit = np.tile(np.arange(shops), each)
    level = noise(shops)[unit]
    price = level + noise(len(unit), seed=1)
    sales = 4 * level - price + noise(len(unit), seed=2)
    return pd.DataFrame({"shop": [f"s{number}" for number in unit], "price": price, "sales": sales})


def rents(rows=3000):
    south = noise(rows) > 0
    size = 60 + 20 * south + 10 * noise(rows, seed=1)
    rent = 10 * size + 200 * south + 50 * noise(rows, seed=2)
    return pd.DataFrame({"town": np.where(south, "south", "north"), "size": size, "rent": rent})


@pytest.mark.parametrize("options", [{"time": "day"}, {}], ids=["named", "detected"])
def test_the_trend_and_the_weekday_are_predicted(options, tmp_path):
    table = shop()
    _, network = fitted(table[:700], **options)
    predicted = network.predict(table, "sales")
    assert rms((predicted - table.sales)[700:]) < 1.2
    shuffled = table.sample(frac=1, random_state=0)
    assert network.predict(shuffled, "sales").sort_index().tolist() == pytest.approx(
        predicted.tolist()
    )
    assert rms(network.predict(table[["day"]][700:], "sales") - table.sales[700:]) < 1.45
    network.save(tmp_path / "shop.json")
    for copy in (lowcit.load(tmp_path / "shop.json"), pickle.loads(pickle.dumps(network))):
        assert copy.predict(table, "sales").equals(predicted)
        assert copy.sample(3).equals(network.sample(3))


def test_a_forecast_is_that_of_the_autoregression():
    table = pd.DataFrame({"step": range(1500), "x": drifting(0.9, 1500), "z": noise(1500, seed=1)})
    table = table[: 1001 + table.x[1000:].argmax()]
    _, network = fitted(table, time="step")
    rows = pd.concat([table[-5:], pd.DataFrame({"step": len(table) + np.array([0, 1, 4])})])
    ahead = np.array([1, 2, 5])
    expected = table.x.iloc[-1] * 0.9**ahead
    assert network.predict(rows, "x")[-3:].to_numpy() == pytest.approx(expected, rel=0.15)
    band = network.predict_interval(rows, "x")[-3:]
    widths = 2 * stats.norm.ppf(0.95) * np.sqrt((1 - 0.81**ahead) / 0.19)
    assert (band.high - band.low).to_numpy() == pytest.approx(widths, rel=0.12)


def test_a_random_walk_goes_on_from_where_it_stands():
    table = pd.DataFrame({"step": range(600), "x": drifting(1, 600), "z": noise(600, seed=1)})
    _, network = fitted(table, time="step")
    future = pd.DataFrame({"step": range(600, 609)}, range(600, 609))
    rows = pd.concat([table.assign(x=table.x + 500), future])
    assert network.predict(rows, "x").iloc[-1] == pytest.approx(table.x.iloc[-1] + 500, abs=1)
    band = network.predict_interval(rows, "x").iloc[-1]
    assert band.high - band.low == pytest.approx(3 * 3.29, rel=0.15)
    assert network.predict(future, "x").iloc[0] == pytest.approx(table.x.iloc[-1], abs=2)
    assert network.score_samples(table)[1:].mean() == pytest.approx(-2 * 1.419, abs=0.1)
    assert np.isfinite(network.predict(table[["z"]], "x")).all()


def test_growth_by_a_factor_is_carried_on():
    steps = np.arange(500)
    mean = np.exp(steps / 100 + 0.4 * (steps % 7 > 4))
    table = pd.DataFrame(
        {"step": steps, "x": mean * np.exp(noise(500) / 10), "z": noise(500, seed=1)}
    )
    _, network = fitted(table[:400], time="step")
    forecast = network.predict(pd.concat([table[:400], table[["step"]][400:]]), "x")
    assert forecast[400:].to_numpy() == pytest.approx(mean[400:], rel=0.08)
    truth = stats.lognorm.logpdf(table.x, 0.1, scale=mean)
    assert (network.score_samples(table[["step", "x"]]) - truth)[400:].mean() == pytest.approx(
        0, abs=0.05
    )


def forecast_of(values, steps):
    """The forecasts of a lone series, with their 90% intervals."""
    table = pd.DataFrame({"step": range(len(values)), "x": values})
    _, network = fitted(table, time="step")
    rows = pd.concat([table, pd.DataFrame({"step": len(table) + np.arange(steps)})])
    band = network.predict_interval(rows, "x")[-steps:]
    return band.assign(centre=network.predict(rows, "x")[-steps:].to_numpy())


def test_a_level_that_wanders_under_much_noise_is_followed():
    level = 0.3 * drifting(1, 600)
    forecast = forecast_of(level + noise(600, seed=1), steps=100)
    assert forecast.centre.iloc[0] == pytest.approx(level[-1], abs=1)
    widths = (forecast.high - forecast.low).to_numpy()
    # The Kalman filter leaves the level a variance of 0.26, and each step adds 0.09.
    expected = 3.29 * np.sqrt(1.26 + 0.09 * np.array([1, 100]))
    assert widths[[0, -1]] == pytest.approx(expected, rel=0.3)


def test_pure_noise_does_not_wander():
    forecast = forecast_of(noise(300), steps=100)
    assert forecast.centre.to_numpy() == pytest.approx(0, abs=0.2)
    assert (forecast.high - forecast.low).to_numpy() == pytest.approx(3.29, rel=0.2)


def test_a_few_yearly_totals_are_carried_on():
    totals = np.round(5000 + 300 * np.arange(15) + 10 * noise(15)).astype(int)
    forecast = forecast_of(totals, steps=3)
    assert forecast.centre.tolist() == pytest.approx([9500, 9800, 10_100], abs=200)


def test_a_total_that_rises_steadily_is_no_identifier():
    totals = np.round(8000 + (70 + 3 * noise(60)).cumsum()).astype(int)
    assert forecast_of(totals, steps=1).centre.iloc[0] == pytest.approx(totals[-1] + 70, abs=10)


def test_a_price_that_wanders_by_factors_is_forecast_by_its_geometric_mean():
    prices = 100 * np.exp(drifting(1, 1000, seed=2) / 10)
    last = forecast_of(prices, steps=400).iloc[-1]
    # The plain mean of such futures is over seven times their geometric mean.
    assert last.centre == pytest.approx(np.sqrt(last.low * last.high), rel=0.4)
    assert last.high / last.low > 100


def test_a_long_forecast_of_a_curved_series_stays_near_its_range():
    values = np.ones(400)
    for step, luck in enumerate(noise(399) / 10):
        values[step + 1] = values[step] * np.exp(2.3 * (1 - values[step]) + luck)
    forecast = forecast_of(values, steps=500)
    assert forecast.centre.between(values.min(), values.max()).all()
    assert forecast.high.max() < 2 * values.max()


def test_a_rate_that_often_stays_put_keeps_its_drift():
    rises = (noise(500) > 0) * (1 + noise(500, seed=1) / 4)
    values = rises.cumsum() - 100
    forecast = forecast_of(values, steps=40)
    assert forecast.centre.iloc[-1] - values[-1] == pytest.approx(40 * rises.mean(), rel=0.25)


@pytest.mark.parametrize("seed", [7, 32, 35])
def test_one_jump_does_not_make_a_walk_run_away(seed):
    changes = 0.3 + noise(40, seed=seed)
    changes[20] += 10
    values = changes.cumsum() - 5
    rise = forecast_of(values, steps=8).centre.iloc[-1] - values[-1]
    assert abs(rise) / 8 < 0.8


def test_years_have_no_seasons_whether_they_are_numbers_or_dates():
    # The firms share their shocks, which in so few years can look like any short cycle.
    output = (noise(18, 1) + noise(18, 8, seed=1) / 3).cumsum(axis=0)
    table = pd.DataFrame(output, index=range(2000, 2018)).rename_axis("year").reset_index()
    table = table.melt("year", var_name="firm", value_name="output")
    dated = table.assign(year=pd.to_datetime(table.year.astype(str)))
    predictions = [
        fitted(rows, time="year", groups="firm")[1].predict(rows, "output")
        for rows in (table, dated)
    ]
    pd.testing.assert_series_equal(*predictions)


def test_an_intervention_moves_a_column_that_wanders():
    ads = noise(800)
    table = pd.DataFrame({"step": range(800), "ads": ads})
    table["sales"] = 2 * ads + drifting(1, 800, seed=1) / 2
    _, network = fitted(table, "ads", "sales", time="step")
    more, less = (network.sample(30, past=table, do={"ads": value}) for value in (1.0, 0.0))
    assert (more.sales - less.sales).to_numpy() == pytest.approx(2, abs=0.6)


def test_the_season_of_a_category_is_predicted():
    day = pd.date_range("2022-01-01", periods=700)
    is_busy = (day.day_of_week > 4) ^ (noise(700) > 1.6)
    table = pd.DataFrame(
        {"day": day, "crowd": np.where(is_busy, "busy", "calm"), "z": noise(700, seed=1)}
    )
    _, network = fitted(table[:600], time="day")
    predicted = network.predict(pd.concat([table[:600], table[["day"]][600:]]), "crowd")[600:]
    assert ((predicted == "busy") == (day.day_of_week > 4)[600:]).all()


def test_a_memory_is_exponential_smoothing():
    values = drifting(0.9, 50)
    smoothing = SimpleExpSmoothing(values, initialization_method="known", initial_level=0)
    expected = smoothing.fit(0.3, optimized=False).resid
    memory = Memory(drift=0.3, persistence=1.0)
    assert surprises(memory, values[None], np.arange(50))[0] == pytest.approx(expected)


@pytest.mark.parametrize(("shops", "each"), [(60, 26), (500, 4)])
def test_each_unit_keeps_its_level(shops, each):
    table = chain_of_shops(shops, each)
    rows = table[-shops:]
    table = table[:-shops]
    result, network = fitted(table, "price", "sales", groups="shop")
    predicted = network.predict(rows, "sales")
    assert rms(predicted - rows.sales) < 1.15 * np.sqrt(1 + 1 / (each - 1))
    dearer = network.predict(rows.assign(price=rows.price + 1), "sales")
    assert (dearer - predicted).mean() == pytest.approx(-1, abs=0.1)
    band = network.predict_interval(rows, "sales")
    assert rows.sales.between(band.low, band.high).mean() == pytest.approx(0.9, abs=0.07)
    stranger = network.predict(
        pd.DataFrame({"shop": ["new"], "price": [table.price.mean()]}), "sales"
    )
    assert stranger[0] == pytest.approx(table.sales.mean(), abs=0.3)
    drawn = network.sample(3000).groupby("shop").sales.mean()
    assert drawn.corr(table.groupby("shop").sales.mean()) > 0.9

    within = table[["price", "sales"]] - table.groupby("shop").transform("mean")
    slope = smf.ols("sales ~ price", within).fit().params["price"]
    with pytest.warns(lowcit.LowcitWarning, match="level that each 'shop' has"):
        exports = [result.to_pgmpy(table), network.to_pgmpy()]
    assert [model.get_cpds("sales").beta[1] for model in exports] == pytest.approx([slope] * 2)


def panel_of(values):
    """From [unit, year]."""
    units, years = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"unit": units, "year": 1990 + years, "y": values.ravel()})


def forecast_errors(network, table, first_year):
    """For the rows from that year on: the errors, and whether the 90% interval holds the row."""
    is_future = table.year >= first_year
    rows = table.assign(y=table.y.mask(is_future))
    band = network.predict_interval(rows, "y")
    errors = network.predict(rows, "y") - table.y
    return errors[is_future], table.y.between(band.low, band.high)[is_future]


@pytest.mark.parametrize("memory", [0, 0.5])
def test_known_and_new_units_return_to_their_own_levels(memory):
    table = panel_of(10 * noise(60, 1) + lfilter([1], [1, -memory], noise(60, 50, seed=1)))
    _, network = fitted(table.query("unit < 40 and year < 2020"), time="year", groups="unit")
    for rows in (table[table.unit < 40], table[table.unit >= 40]):
        errors, is_held = forecast_errors(network, rows, 2020)
        assert rms(errors) == pytest.approx(1 / np.sqrt(1 - memory**2), rel=0.15)
        assert is_held.mean() == pytest.approx(0.9, abs=0.06)
    strangers = pd.DataFrame({"unit": range(100, 150), "year": 2019})
    drawn = network.sample(500, past=strangers).groupby("unit").y
    assert drawn.mean().std() > 5 and drawn.std().median() < 3


@pytest.mark.parametrize("years", [4, 6, 10])
def test_short_panels_of_random_walks_go_on_from_where_they_stand(years):
    table = panel_of(10 * noise(300, 1) + noise(300, years + 2, seed=1).cumsum(axis=1))
    _, network = fitted(table[table.year < 1990 + years], time="year", groups="unit")
    errors, is_held = forecast_errors(network, table, 1990 + years)
    assert rms(errors) == pytest.approx(np.sqrt(1.5), rel=0.1)
    assert is_held.mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_no_memory_feeds_on_itself(seed):
    values = noise(8, 12, seed=seed).cumsum(axis=1).cumsum(axis=1).cumsum(axis=1)
    _, network = fitted(panel_of(values), time="year", groups="unit")
    (baseline,) = network._dynamics.baselines
    echo, drift, persistence, *_ = baseline.memory
    # Without a season, a memory is invertible if this polynomial's roots lie within the circle.
    roots = np.roots([1, echo + drift - persistence, -echo * persistence])
    assert abs(roots).max() < 1.001


def test_what_never_changes_in_a_unit_is_read_from_its_earlier_rows():
    table = panel_of(noise(60, 8))
    table["sector"] = np.array(list("abc"))[table.unit % 3]
    table["area"] = noise(60, seed=1)[table.unit]
    _, network = fitted(table, time="year", groups="unit")
    later = table[table.year > 1990]
    assert network.predict(table, "sector")[later.index].tolist() == later.sector.tolist()
    assert network.predict_interval(table, "area").low[later.index].tolist() == later.area.tolist()
    assert network.predict(table, "area")[table.year == 1990].std() < 0.5


def test_a_series_may_turn_negative_after_the_fit():
    table = pd.DataFrame({"step": range(305), "x": 130 + (noise(305, seed=1) - 0.6).cumsum()})
    _, network = fitted(table[:80], time="step")
    assert network.predict(table, "x").iloc[-1] == pytest.approx(table.x.iloc[-1], abs=4)
    assert network.sample(1, past=table).x[0] == pytest.approx(table.x.iloc[-1], abs=5)
    _, network = fitted(table.assign(x=np.exp(table.x / 20)), time="step")
    with pytest.warns(lowcit.LowcitWarning, match="negative values in 'x'"):
        network.predict(table, "x")


def test_exported_tables_have_the_effects_within_units():
    table = chain_of_shops(60, 25)
    result, _ = fitted(table, "price", "sales", groups="shop")
    chances = result.to_pgmpy(table, binned=True).get_cpds("sales").values
    mean_bins = np.arange(len(chances)) @ chances
    assert mean_bins[-1] < mean_bins[0] - 0.5


def test_a_sample_continues_each_unit_of_a_panel():
    table = chain_of_shops(10, 40).assign(
        month=pd.period_range("2020-01", periods=40, freq="M").repeat(10)
    )
    table.loc[::17, "price"] = np.nan
    _, network = fitted(table, "price", "sales", groups="shop", time="month")
    drawn = network.sample(400, past=table, do={"price": 2.0})
    assert list(drawn) == list(table) and (drawn.price == 2).all()
    assert (
        drawn.month.tolist() == pd.period_range("2023-05", periods=40, freq="M").repeat(10).tolist()
    )
    expected = pd.Series(4 * noise(10) - 2, table.shop[:10])
    assert rms(drawn.groupby("shop").sales.mean() - expected) < 0.5


def test_samples_are_in_the_tables_units_and_obey_an_intervention():
    table = rents()
    _, network = fitted(table, "town", "size", "rent")
    drawn = network.sample(10_000)
    assert list(drawn) == list(table) and drawn.rent.std() == pytest.approx(
        table.rent.std(), rel=0.05
    )
    forced = network.sample(10_000, do={"size": 90})
    assert (forced.town == "south").mean() == pytest.approx(0.5, abs=0.03)
    assert forced.rent.mean() == pytest.approx(1000, abs=15)
    new = rents(5000)[3000:]
    for target in ("size", "rent"):
        band = network.predict_interval(new, target)
        assert new[target].between(band.low, band.high).mean() == pytest.approx(0.9, abs=0.03)
    for options, message in [
        ({"do": {"town": "west"}}, "sets 'town' to 'west'"),
        ({"do": {"floor": 1}}, "cannot set 'floor'"),
        ({"do": {"size": [1, 2]}}, "2 values for 'size'"),
        ({"past": table}, "needs a series"),
    ]:
        with pytest.raises(ValueError, match=message):
            network.sample(5, **options)
    with pytest.raises(ValueError, match="no order"):
        network.predict_interval(table, "town")
    with pytest.warns(lowcit.LowcitWarning, match="lack 'size', but have 'Size'"):
        network.predict(table.rename(columns={"size": "Size"}), "rent")


def test_lines_give_the_exact_interval_and_their_own_samples():
    x, error = noise(2, 4000)
    _, network = fitted(pd.DataFrame({"x": x, "y": x + error}), "x", "y")
    band = network.predict_interval(pd.DataFrame({"y": [2.0, np.nan]}), "x")
    means = np.array([1, 0])
    half = stats.norm.ppf(0.95) * np.array([0.5**0.5, 1])
    assert band.to_numpy() == pytest.approx(np.transpose([means - half, means + half]), abs=0.08)
    assert network.sample(20_000).cov().to_numpy() == pytest.approx(
        np.array([[1, 1], [1, 2]]), abs=0.1
    )


def test_counts_and_numbers_between_the_learned_ones():
    rng = np.random.default_rng(0)
    rooms = rng.choice([1, 2, 3, 4, 6, 8], 1000)
    table = pd.DataFrame({"rooms": rooms, "rent": 200 * rooms + 50 * noise(1000)})
    table["visits"] = rng.poisson(rooms * rng.gamma(1, 1, 1000)).clip(max=15)
    _, network = fitted(table, kinds={"rooms": "ordinal", "visits": "ordinal"})
    asked = pd.DataFrame({"rooms": [4.5, 7]})
    assert network.predict(asked, "rent").tolist() == pytest.approx([900, 1400], abs=40)
    assert network.predict(table, "visits").mean() == pytest.approx(table.visits.mean(), rel=0.05)
    band = network.predict_interval(table, "visits")
    assert table.visits.between(band.low, band.high).mean() == pytest.approx(0.92, abs=0.03)
    with pytest.warns(lowcit.LowcitWarning, match="beyond all the learned ones, in 'rooms'"):
        assert network.predict(pd.DataFrame({"rooms": [9]}), "rent")[0] == pytest.approx(
            1600, abs=40
        )


def test_each_value_of_a_measurement_may_have_an_effect_of_its_own():
    floor = np.tile(np.arange(60), 20)
    table = pd.DataFrame({"floor": floor, "rent": 3 * noise(60)[floor] + noise(1200, seed=1)})
    _, network = fitted(table, "floor", "rent", kinds={"floor": "continuous"}, groups=False, lags=0)
    means = table.groupby("floor").rent.transform("mean")
    assert rms(network.predict(table, "rent") - means) < 0.1


def test_a_predicted_time_keeps_its_zone():
    x, error = noise(2, 500)
    seen = pd.Timestamp("2024-05-01", tz="Asia/Tokyo") + pd.to_timedelta(9 * x + error, "h")
    table = pd.DataFrame({"x": x, "seen": seen})
    predicted = fitted(table)[1].predict(table, "seen")
    assert str(predicted.dt.tz) == "Asia/Tokyo"
    assert (predicted - table.seen).abs().mean() < pd.Timedelta("1h")


WORKDAYS = pd.bdate_range("2022-01-03", periods=300)
CALENDARS = {
    "clocks that change at midnight": pd.date_range(
        "2024-01-01 12:00", periods=300, tz="America/Santiago"
    ),
    "hours as the clocks change": pd.date_range(
        "2024-10-20", periods=300, freq="h", tz="Europe/Berlin"
    ),
    "mornings in Sydney": (WORKDAYS + pd.Timedelta("9h30min")).tz_localize("Australia/Sydney"),
    "offsets as text": WORKDAYS.tz_localize("Europe/Berlin").astype(str),
    "Sunday to Thursday": WORKDAYS - pd.Timedelta("1D"),
    "ends of months": pd.date_range("2000-01-31", periods=300, freq="ME"),
    "quarters as 19901": [10 * (1900 + at // 4) + at % 4 + 1 for at in range(300)],
}


@pytest.mark.parametrize("name", CALENDARS)
def test_steps_follow_the_local_calendar(name):
    table = pd.DataFrame({"t": CALENDARS[name]})
    timeline = Timeline.of(table[:100], "t", None)
    assert timeline.steps(table).tolist() == list(range(300))
    following = pd.DataFrame({"t": timeline.following(table.t[99], 200)})
    assert timeline.steps(following).tolist() == list(range(100, 300))
    if name != "offsets as text":
        assert following.t.tolist() == table.t[100:].tolist()


def test_an_index_of_dates_is_the_time_of_lags_that_are_asked_for():
    x, error = noise(2, 600)
    table = pd.DataFrame({"x": x}, pd.date_range("2022-01-01", periods=600))
    table["y"] = 2 * table.x.shift(2, fill_value=0) + error
    result, network = fitted(table, lags=2)
    assert result.lagged[["source", "target", "lag"]].values.tolist() == [["x", "y", 2]]
    assert rms((network.predict(table, "y") - table.y)[2:]) < 1.1
    past = pd.concat([table, network.sample(5, past=table)])
    assert len(network.sample(5, past=past)) == 5
    with pytest.raises(ValueError, match="needs to know each row's time"):
        lowcit.learn(table.reset_index(drop=True), lags=2)


def test_the_month_and_the_year_are_part_of_the_time():
    table = shop()
    table = table.assign(month=table.day.dt.month_name(), year=table.day.dt.year)
    result, network = fitted(table, time="day")
    assert not {"month", "year"} & {*result.lagged.source, *result.lagged.target, *network.dag}


def test_series_that_only_grow_alike_are_not_linked():
    steps = np.arange(730)
    shared = steps / 250 + 0.4 * (steps % 7 > 4)
    shops = {f"shop{seed}": np.exp(shared + 0.15 * drifting(0.5, 730, seed)) for seed in range(3)}
    result = lowcit.learn(pd.DataFrame(shops).assign(step=steps), time="step", show_progress=False)
    assert result.edges.empty and (result.lagged.source == result.lagged.target).all()
