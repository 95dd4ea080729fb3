"""Effects in series, in panels, under staggered adoption, and with many declared confounders."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter

from lowcit import LowcitWarning, estimate_effect, find_adjustment_set
from lowcit.analysis.effects.levels import Levels
from lowcit.support.warnings import silenced
from tests.analysis.test_effects import holds, learn

PANEL = {"groups": "unit", "time": "t"}


def drifting(rng, memory, *shape):
    return lfilter([1], [1, -memory], rng.normal(size=shape))


def in_tiers(table, first=(), **options):
    return learn(table, [list(first), ["x"], ["y"]], **options)


def text_of(effect):
    return " ".join(str(effect).split())


def trending(rng):
    """A trend and a weekend move both, and the treatment does nothing."""
    day = np.arange(400)
    x, y = day / 70 + 2 * (day % 7 > 4) + drifting(rng, 0.7, 2, 400)
    return pd.DataFrame({"t": pd.date_range("2022-01-03", periods=400), "x": x, "y": y})


def wandering(rng):
    return pd.DataFrame(drifting(rng, 0.9, 2, 400).T, columns=["x", "y"])


def law(rng, growth=0.0):
    unit, t = np.divmod(np.arange(30 * 12), 12)
    since = t - rng.integers(3, 16, 30)[unit]
    z = rng.normal(size=len(t))
    y = rng.normal(size=30)[unit] + 0.3 * t + z + drifting(rng, 0.7, 30, 12).ravel()
    gain = growth * np.maximum(since + 1, 0)
    return pd.DataFrame({"unit": unit, "t": 2000 + t, "z": z, "x": since >= 0, "y": y + gain})


def shared_price(rng):
    """All units get one treatment in each period, and one shock."""
    unit, t = np.divmod(np.arange(25 * 24), 24)
    price, shock = rng.normal(size=(2, 24))
    y = rng.normal(size=25)[unit] + shock[t] + rng.normal(size=len(t))
    return pd.DataFrame({"unit": unit, "t": t, "x": price[t], "y": y})


def treated_as_wholes(rng):
    """The units differ in a measurement, from which a fine curve could tell their treatment."""
    unit = np.arange(600) % 30
    size, level = rng.normal(size=(2, 30))
    y = size[unit] + level[unit] + rng.normal(size=600)
    return pd.DataFrame({"unit": unit, "z": size[unit], "x": unit % 2, "y": y})


def weakly_confounded(rng):
    z = pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("z")
    x, y = 0.12 * z.sum(axis=1).to_numpy() + rng.normal(size=(2, 300))
    return z.assign(x=x, y=y)


@pytest.mark.parametrize(
    ("make", "first", "options", "widest"),
    [
        (trending, ["t"], {}, 0.4),
        (trending, [], {"time": "t"}, 0.4),
        (wandering, [], {}, 0.4),
        (law, ["z"], PANEL, 2),
        (law, ["z", "t"], {"groups": "unit"}, 2),
        (shared_price, [], PANEL, 2),
        (treated_as_wholes, ["z"], {"groups": "unit"}, 2),
        (weakly_confounded, [f"z{at}" for at in range(20)], {}, 0.3),
    ],
)
def test_what_does_nothing_has_no_effect(make, first, options, widest):
    rng = np.random.default_rng(0)
    result = in_tiers(make(rng), first, **options)
    with silenced():
        effects = [estimate_effect(result, make(rng), "x", "y") for _ in range(25)]
    assert sum(holds(effect, 0) for effect in effects) >= 21  # fails 1% of true 95% intervals
    assert np.median([np.ptp(effect.interval) for effect in effects]) < widest


def test_a_series_says_what_was_adjusted_for_and_assumed():
    table = trending(np.random.default_rng(0))
    result = in_tiers(table, time="t")
    effect = estimate_effect(result, table, "x", "y")
    assert effect.adjustment == find_adjustment_set(result, "x", "y") >= {"x[t-1]", "y[t-1]"}
    assert "A trend in 't' and its seasons" in text_of(effect)
    assert "the rows are independent" not in effect.assumptions
    shuffled = estimate_effect(result, table.sample(frac=1, random_state=0), "x", "y")
    assert shuffled.interval == pytest.approx(effect.interval)
    with pytest.raises(ValueError, match="lacks the column 't'"):
        estimate_effect(result, table.drop(columns="t"), "x", "y")


def test_an_effect_some_steps_later():
    x, noise = np.random.default_rng(0).normal(size=(2, 3_000))
    y = lfilter([0, 0, 0.6], [1, -0.5], x) + lfilter([1], [1, -0.5], noise)
    table = pd.DataFrame({"t": range(3_000), "x": x, "y": y})
    result = in_tiers(table, time="t")
    found = [estimate_effect(result, table, "x", "y", lag=lag) for lag in range(4)]
    assert [effect.estimate for effect in found] == pytest.approx([0, 0, 0.6, 0.3], abs=0.07)
    assert "2 steps later" in text_of(found[2])
    with pytest.raises(ValueError, match="too short"):
        estimate_effect(result, table, "x", "y", lag=3_000)


def test_the_present_outcome_may_confound_a_later_one():
    rng = np.random.default_rng(0)
    y = drifting(rng, 0.7, 1_500)
    table = pd.DataFrame({"t": range(1_500), "x": y + rng.normal(size=1_500), "y": y})
    effect = estimate_effect(learn(table, [["y"], ["x"]], time="t"), table, "x", "y", lag=1)
    assert "y" in effect.adjustment and abs(effect.estimate) < 0.07


def test_a_short_panel_does_not_shrink_a_later_effect():
    """Levels for the units alone give about 0.3."""
    x, noise = np.random.default_rng(0).normal(size=(2, 500, 10))
    y = lfilter([1], [1, -0.5], x + noise) + np.linspace(-3, 3, 500)[:, None]
    unit, t = np.divmod(np.arange(5_000), 10)
    table = pd.DataFrame({"unit": unit, "t": t, "x": x.ravel(), "y": y.ravel()})
    effect = estimate_effect(in_tiers(table, **PANEL), table, "x", "y", lag=1)
    assert effect.estimate == pytest.approx(0.5, abs=0.1)


@pytest.fixture(scope="module")
def growing():
    table = law(np.random.default_rng(1), growth=0.5).drop(columns="z")
    return in_tiers(table, **PANEL), table


def test_treated_rows_are_compared_with_what_untreated_ones_predict(growing):
    result, table = growing
    fit = smf.ols("y ~ C(unit) + C(t)", table[~table.x]).fit()
    gains = (table.y - fit.predict(table))[table.x]
    since = table.groupby("unit").x.cumsum()[table.x] - 1
    effect = estimate_effect(result, table, "x", "y")
    assert effect.estimate == pytest.approx(gains.mean())
    assert effect.means[1] == pytest.approx(table.y[table.x].mean())
    assert effect.among == "treated" and "in parallel" in text_of(effect)
    later = estimate_effect(result, table, "x", "y", lag=2)
    assert later.estimate == pytest.approx(gains[since == 2].mean())
    reverse = estimate_effect(result, table, "x", "y", contrast=(True, False))
    assert reverse.estimate == pytest.approx(-effect.estimate)


def test_adoption_needs_rows_that_are_not_yet_treated(growing):
    result, table = growing
    with pytest.raises(ValueError, match="starts at one time for all"):
        estimate_effect(result, table.assign(x=table.t > 2005), "x", "y")
    with pytest.warns(LowcitWarning, match="no untreated row"):
        assert (
            estimate_effect(result, table.assign(x=table.x | (table.unit < 3)), "x", "y").overlap
            < 1
        )


def test_levels_of_units_and_periods_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(5, size=90), "b": rng.integers(8, size=90)})
    table = table.assign(y=rng.normal(size=90), w=rng.random(90))
    levels = Levels(table.w.to_numpy(), table.a.to_numpy(), table.b.to_numpy())
    fit = smf.wls("y ~ C(a) + C(b)", table, weights=table.w).fit()
    assert levels.fitted(table.y.to_numpy()) == pytest.approx(fit.fittedvalues.to_numpy())
    assert levels.count == 12


def test_declared_columns_are_used_however_they_were_read():
    rng = np.random.default_rng(0)
    rank = rng.permutation(400)
    x, y = rank / 130 + rng.normal(size=(2, 400))
    names = [f"person {at}" for at in range(400)]
    table = pd.DataFrame({"rank": rank, "name": names, "same": 1, "off": x + y, "x": x, "y": y})
    result = in_tiers(table, ["rank", "name", "same", "off"], kinds={"off": "ignored"})
    effect = estimate_effect(result, table, "x", "y")
    assert effect.adjustment == find_adjustment_set(result, "x", "y") == {"rank"}
    assert holds(effect, 0)
    assert all(f"{label!r} (" in text_of(effect) for label in ("name", "same", "off"))


def test_a_repeated_name_is_the_unit_and_further_thousands_of_states_are_allowed_for():
    rng = np.random.default_rng(0)
    person, shop = rng.integers(2_100, size=(2, 12_000))
    x, y = (
        rng.normal(size=2_100)[person] + rng.normal(size=2_100)[shop] + rng.normal(size=(2, 12_000))
    )
    table = pd.DataFrame({"person": person, "shop": shop}).astype(str).radd("n").assign(x=x, y=y)
    effect = estimate_effect(in_tiers(table, ["person", "shop"]), table, "x", "y")
    assert holds(effect, 0) and "within the units" in text_of(effect)
    assert effect.standard_error == pytest.approx((12_000 - 4_200) ** -0.5, rel=0.15)


def test_more_columns_than_rows_are_shrunk_with_a_warning():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=60)
    z = pd.DataFrame(hidden[:, None] + rng.normal(size=(60, 70))).add_prefix("z")
    table = z.assign(x=2 * hidden + rng.normal(size=60), y=2 * hidden + rng.normal(size=60))
    with pytest.warns(LowcitWarning, match="shrunk|hidden driver"):
        effect = estimate_effect(in_tiers(table[["x", "y", *z]], z), table, "x", "y")
    assert any("shrunk" in note for note in effect.notes)
    assert abs(effect.estimate) < 0.35  # It is 0.8 with no adjustment.


def test_gaps_in_columns_without_arrows_do_not_cost_all_the_rows():
    rng = np.random.default_rng(0)
    idle = (
        pd.DataFrame(rng.normal(size=(400, 12))).add_prefix("z").mask(rng.random((400, 12)) < 0.5)
    )
    x = rng.normal(size=400)
    table = idle.assign(unit=np.arange(400) % 40, x=x, y=x + rng.normal(size=400))
    effect = estimate_effect(in_tiers(table, idle, groups="unit"), table, "x", "y")
    assert holds(effect, 1) and effect.standard_error < 0.1
    assert "only where they were seen" in text_of(effect)
