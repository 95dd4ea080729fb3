"""How often the 95% interval of `estimate_effect` holds a known effect, by kind of study.

python benchmarks/effects.py [seeds, by default 100] [studies, by default all]
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from timing import learn, timed  # isort: skip

import numpy as np
import pandas as pd
import report
from scipy.special import expit

import lowcit

ROWS = 1_000


class Study(NamedTuple):
    """The treatment is x, the outcome y and a mediator m. All other columns come first."""

    table: pd.DataFrame
    effect: float
    options: dict[str, Any] = {}  # noqa: RUF012
    contrast: tuple[Any, Any] | None = None


def _chosen(log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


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


STUDIES: list[Callable[[np.random.Generator, int], Study]] = [
    *(weak_confounders, curves, thresholds, varying_effect, curved_dose, three_arms),
    *(survey_weights, gaps, dropouts, scattered_gaps, within_units, between_units),
]


def measure(study: Study) -> tuple[bool, float, float, float]:
    """Whether the interval holds the effect, the error, the width, and the seconds."""
    table, named = study.table, ["x", "m", "y", *study.options.values()]
    tiers = [table.columns.difference(named), *([c] for c in "xmy" if c in table)]
    result = learn(table, knowledge=lowcit.Knowledge(tiers=tiers), **study.options)
    effect, seconds = timed(
        lowcit.estimate_effect, result, table, "x", "y", contrast=study.contrast
    )
    low, high = effect.interval
    return low <= study.effect <= high, effect.estimate - study.effect, high - low, seconds


def main(seeds: int, names: list[str]) -> None:
    rows = []
    for make in (make for make in STUDIES if make.__name__ in names or not names):
        runs = [measure(make(np.random.default_rng(seed), ROWS)) for seed in range(seeds)]
        held, errors, widths, seconds = np.transpose(runs)
        figures = held.mean(), errors.mean(), np.sqrt((errors**2).mean()), widths.mean()
        rows.append([make.__name__, *(f"{f:.3f}" for f in figures), np.median(seconds)])
    print(report.markdown(["Study", "Coverage", "Bias", "RMSE", "Width", "Seconds"], rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100, sys.argv[2:])
