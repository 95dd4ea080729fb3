"""How often the 95% interval of `estimate_effect` holds a known effect, and a race with AIPW.

python benchmarks/effects.py [coverage] [race]
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from timing import learn, timed  # isort: skip

import numpy as np
import pandas as pd
import report
from scipy.signal import lfilter
from scipy.special import expit

import lowcit

ROWS = 1_000
SEEDS = 100


class Study(NamedTuple):
    """The treatment is x, the outcome y and a mediator m. All other columns come first."""

    table: pd.DataFrame
    effect: float
    options: dict[str, Any] = {}  # noqa: RUF012
    contrast: tuple[Any, Any] | None = None
    lag: int | None = None


def _chosen(log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def _drifting(rng: np.random.Generator, memory: float, *shape: int) -> np.ndarray:
    """Series along the last axis, each step keeping `memory` of the one before."""
    return lfilter([1], [1, -memory], rng.normal(size=shape))


def weak_confounders(rng: np.random.Generator, rows: int) -> Study:
    """Ten columns act strongly on the treatment or on the outcome, and weakly on the other."""
    z, slopes = rng.normal(size=(rows, 10)), np.repeat([0.4, 0.06], 5)
    x = _chosen(z @ slopes, rng)
    y = 0.5 * x + z @ slopes[::-1] + rng.normal(size=rows)
    return Study(pd.DataFrame(z).add_prefix("z").assign(x=x, y=y), 0.5)


def curves(rng: np.random.Generator, rows: int) -> Study:
    a, b, u, v = rng.normal(size=(4, rows))
    x = a**2 + np.sin(2 * b) + u
    y = 0.5 * x + 2 * np.abs(a) + 2 * np.sin(2 * b) + v
    return Study(pd.DataFrame({"a": a, "b": b, "x": x, "y": y}), 0.5)


def thresholds(rng: np.random.Generator, rows: int) -> Study:
    a, b, v = rng.normal(size=(3, rows))
    risk = (a > 0.3) * 1.0 + (a > -0.5) * (b > 0)
    x = _chosen(1.2 * risk - 1, rng)
    return Study(pd.DataFrame({"a": a, "b": b, "x": x, "y": 0.5 * x + 2 * risk + v}), 0.5)


def varying_effect(rng: np.random.Generator, rows: int) -> Study:
    z, v = rng.normal(size=(2, rows))
    x = _chosen(z - 1, rng)
    return Study(pd.DataFrame({"z": z, "x": x, "y": x * (0.5 + 0.3 * z) + z + v}), 0.5)


def curved_dose(rng: np.random.Generator, rows: int) -> Study:
    z, u, v = rng.normal(size=(3, rows))
    table = pd.DataFrame({"z": z, "x": z + u, "y": np.tanh(z + u) + z + v})
    return Study(table, 2 * np.tanh(1), contrast=(-1, 1))


def three_arms(rng: np.random.Generator, rows: int) -> Study:
    """With a yes/no outcome."""
    z = rng.uniform(-1, 1, rows)
    arm = (np.outer(z, [-1, 0, 1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    y = rng.random(rows) < 0.2 + 0.15 * z + 0.3 * z**2 + np.array([0, 0.3, 0.1])[arm]
    table = pd.DataFrame({"z": z, "x": np.array(["a", "b", "c"])[arm], "y": y})
    return Study(table, 0.1, contrast=("a", "c"))


def survey_weights(rng: np.random.Generator, rows: int) -> Study:
    """People in whom the effect is larger are drawn four times as often, and no column says who."""
    z, v = rng.normal(size=(2, rows))
    x, keen = _chosen(z, rng), rng.random(rows) < 0.8
    table = pd.DataFrame({"z": z, "x": x, "y": x * keen + z + v, "w": np.where(keen, 1, 4)})
    return Study(table, 0.5, {"weights": "w"})


def gaps(rng: np.random.Generator, rows: int) -> Study:
    """A curved confounder is more often missing where the outcome is high."""
    table = curves(rng, rows).table
    return Study(table.assign(a=table.a.mask(_chosen(0.4 * table.y - 2, rng) > 0)), 0.5)


def dropouts(rng: np.random.Generator, rows: int) -> Study:
    """The outcome is more often missing where the mediator is high."""
    z, u, v = rng.normal(size=(3, rows))
    x = _chosen(z, rng)
    y = pd.Series(x + u + z + v).mask(_chosen(x + u - 1.5, rng) > 0)
    return Study(pd.DataFrame({"z": z, "x": x, "m": x + u, "y": y}), 1)


def scattered_gaps(rng: np.random.Generator, rows: int) -> Study:
    """Each of ten confounders lacks a fifth of its cells, so few rows are complete."""
    table = weak_confounders(rng, rows).table
    holes = (rng.random(table.shape) < 0.2) & ~table.columns.isin(["x", "y"])
    return Study(table.mask(holes), 0.5)


def within_units(rng: np.random.Generator, rows: int) -> Study:
    """Each of 50 units has a level that moves the treatment too, and an effect of its own."""
    unit, (level, slope) = rng.integers(50, size=rows), rng.normal(size=(2, 50))
    z, v = rng.normal(size=(2, rows))
    x = _chosen(level[unit] + z / 2, rng)
    y = x * (0.5 + 0.4 * slope[unit]) + 2 * level[unit] + z + v
    return Study(pd.DataFrame({"unit": unit, "z": z, "x": x, "y": y}), 0.5, {"groups": "unit"})


def between_units(rng: np.random.Generator, rows: int) -> Study:
    """Half of 20 units are treated as a whole."""
    unit, (z, v) = rng.integers(20, size=rows), rng.normal(size=(2, rows))
    y = 0.5 * (unit % 2) + rng.normal(size=20)[unit] / 2 + z + v
    table = pd.DataFrame({"unit": unit, "z": z, "x": unit % 2, "y": y})
    return Study(table, 0.5, {"groups": "unit"})


def many_weak_confounders(rng: np.random.Generator, rows: int) -> Study:
    """Sixty columns are each too weak for an arrow."""
    z, (u, v) = rng.normal(size=(rows, 60)), rng.normal(size=(2, rows))
    shared = 0.07 * z.sum(axis=1)
    table = pd.DataFrame(z).add_prefix("z").assign(x=shared + u, y=0.5 * (shared + u) + shared + v)
    return Study(table, 0.5)


def series(rng: np.random.Generator, rows: int) -> Study:
    """The two share a trend, a weekly season and a drifting cause, and each has a memory."""
    day = np.arange(rows)
    z, u, v = _drifting(rng, 0.8, 3, rows)
    shared = 4 * day / rows + 1.5 * (day % 7 >= 5) + z / 2
    table = pd.DataFrame(
        {"day": day, "z": z, "x": shared + u, "y": 0.5 * (shared + u) + shared + v}
    )
    return Study(table, 0.5, {"time": "day"})


def series_not_named(rng: np.random.Generator, rows: int) -> Study:
    """The same with no column for the time."""
    return Study(series(rng, rows).table.drop(columns="day"), 0.5)


def _with_feedback(rng: np.random.Generator, units: int, steps: int) -> pd.DataFrame:
    """The outcome keeps half of itself, and moves the next treatment. Units have their levels."""
    level, shock = rng.normal(size=units), rng.normal(size=steps + 20) * (units > 1)
    x, y = np.zeros((2, steps + 20, units))
    for step in range(1, steps + 20):
        u, v = rng.normal(size=(2, units))
        x[step] = 0.3 * x[step - 1] + 0.2 * y[step - 1] + level + shock[step] + u
        y[step] = 0.5 * y[step - 1] + 0.5 * x[step] + level + shock[step] + v
    step, unit = np.divmod(np.arange(steps * units), units)
    return pd.DataFrame({"unit": unit, "step": step, "x": x[20:].ravel(), "y": y[20:].ravel()})


_NEXT_STEP = 0.5 * 0.5 + 0.5 * (0.3 + 0.2 * 0.5)
"""The effect one step later under feedback: through the outcome, and through the next treatment."""


def series_one_step_later(rng: np.random.Generator, rows: int) -> Study:
    table = _with_feedback(rng, 1, rows).drop(columns="unit")
    return Study(table, _NEXT_STEP, {"time": "step"}, lag=1)


def panel(rng: np.random.Generator, rows: int) -> Study:
    """Units of 20 steps each, with shocks that they all share."""
    return Study(_with_feedback(rng, rows // 20, 20), 0.5, {"time": "step", "groups": "unit"})


def panel_one_step_later(rng: np.random.Generator, rows: int) -> Study:
    return panel(rng, rows)._replace(effect=_NEXT_STEP, lag=1)


def staggered_adoption(rng: np.random.Generator, rows: int) -> Study:
    """Units with higher levels adopt earlier, a fifth never do, and the effect grows each step."""
    units = rows // 20
    unit, step = np.divmod(np.arange(rows), 20)
    level = rng.normal(size=units)
    start = 4 + 20 * (rng.normal(size=units) - level).argsort().argsort() // units
    gain = 0.1 * np.maximum(step - start[unit] + 1, 0)
    z, noise = _drifting(rng, 0.7, 2, units, 20).reshape(2, rows)
    y = level[unit] + 0.2 * step + z / 2 + gain + noise
    table = pd.DataFrame({"unit": unit, "step": step, "z": z, "x": gain > 0, "y": y})
    return Study(table, gain[gain > 0].mean(), {"time": "step", "groups": "unit"})


STUDIES: list[Callable[[np.random.Generator, int], Study]] = [
    *(weak_confounders, many_weak_confounders, curves, thresholds, varying_effect, curved_dose),
    *(three_arms, survey_weights, gaps, dropouts, scattered_gaps, within_units, between_units),
    *(series, series_not_named, series_one_step_later, panel, panel_one_step_later),
    staggered_adoption,
]


def measure(study: Study) -> tuple[bool, float, float, float]:
    """Whether the interval holds the effect, the error, the width, and the seconds."""
    table, named = study.table, ["x", "m", "y", *study.options.values()]
    tiers = [table.columns.difference(named), *([c] for c in "xmy" if c in table)]
    result = learn(table, knowledge=lowcit.Knowledge(tiers=tiers), **study.options)
    effect, seconds = timed(
        lowcit.estimate_effect, result, table, "x", "y", contrast=study.contrast, lag=study.lag
    )
    low, high = effect.interval
    return low <= study.effect <= high, effect.estimate - study.effect, high - low, seconds


def coverage(studies: Sequence[Callable[..., Study]] = STUDIES, seeds: int = SEEDS) -> str:
    rows = []
    for make in studies:
        runs = [measure(make(np.random.default_rng(seed), ROWS)) for seed in range(seeds)]
        held, errors, widths, seconds = np.transpose(runs)
        figures = errors.mean(), np.sqrt((errors**2).mean()), widths.mean()
        rows.append(
            [make.__name__, held.mean(), *(f"{f:.3f}" for f in figures), np.median(seconds)]
        )
    return report.markdown(["Study", "Coverage", "Bias", "RMSE", "Width", "Seconds"], rows)


def boosted_aipw(table: pd.DataFrame) -> float:
    """The peer: augmented inverse-probability weighting, on five folds of boosted trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.model_selection import StratifiedKFold

    z, x, y = table.drop(columns=["x", "y"]).to_numpy(), table.x.to_numpy(), table.y.to_numpy()
    chance, means = np.zeros(len(x)), np.zeros((2, len(x)))
    settings = {"max_depth": 3, "early_stopping": False, "random_state": 0}
    for training, held in StratifiedKFold(5, shuffle=True, random_state=0).split(z, x):
        model = HistGradientBoostingClassifier(max_iter=50, **settings).fit(
            z[training], x[training]
        )
        chance[held] = model.predict_proba(z[held])[:, 1].clip(0.025, 0.975)
        for arm in (0, 1):
            rows = training[x[training] == arm]
            model = HistGradientBoostingRegressor(**settings).fit(z[rows], y[rows])
            means[arm, held] = model.predict(z[held])
    residuals = y - np.where(x, means[1], means[0])
    return float(np.mean(means[1] - means[0] + residuals / (chance - (1 - x))))


def tangled(rng: np.random.Generator, rows: int, columns: int) -> Study:
    """Curves, a threshold and a product confound an effect that varies. Some columns are yes/no."""
    z = rng.normal(size=(rows, columns))
    z[:, 2::3] = z[:, 2::3] > 0
    a, b, c, d, e = z[:, :5].T
    shared = np.sin(2 * a) + (b > 0.5) + c * d / 2 + z[:, 5:].sum(axis=1) / columns**0.5 / 2
    x = _chosen(0.6 * shared - 0.5, rng)
    gain = 1 + np.tanh(a) / 2 + (e > 0) / 2
    y = shared + np.abs(e) + x * gain + rng.normal(size=rows)
    return Study(pd.DataFrame(z).add_prefix("z").assign(x=x, y=y), gain.mean())


def race() -> str:
    """The mean absolute error and the median CPU time of each, on the same tables."""
    found = []
    sizes = [(1_000, 10, 10), (1_000, 50, 5), (5_000, 50, 3), (20_000, 10, 3)]
    for rows, columns, tables in [*sizes, (100_000, 10, 2), (100_000, 50, 1)]:
        runs = []
        for seed in range(tables):
            study = tangled(np.random.default_rng(seed), rows, columns)
            _, error, _, seconds = measure(study)
            peer, peer_seconds = timed(boosted_aipw, study.table)
            runs.append([abs(error), abs(peer - study.effect), seconds, peer_seconds])
        errors = [f"{error:.3f}" for error in np.mean(runs, axis=0)[:2]]
        found.append([rows, columns, tables, *errors, *np.median(runs, axis=0)[2:]])
    header = ["Rows", "Confounders", "Tables", "Error", "AIPW's error", "Seconds", "AIPW's seconds"]
    return report.markdown(header, found)


PARTS = report.by_name(coverage, race)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
