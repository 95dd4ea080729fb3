"""Tables on which the rules about units, series and repeats act."""

import numpy as np
import pandas as pd


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def drifting(rows, columns, memory, seed=0):
    values = noise(rows, columns, seed)
    for row in range(1, rows):
        values[row] += memory * values[row - 1]
    return values


def linked(values):
    """With one true arrow, whose evidence changes with the design."""
    table = pd.DataFrame(values).add_prefix("x")
    return table.assign(x1=table.x1 + 0.5 * table.x0)


def visits(patients, each):
    patient = np.arange(patients).repeat(each)
    levels = noise(patients, 4, seed=1) + noise(patients, 1, seed=2)
    table = linked(2 * levels[patient] + noise(len(patient), 4))
    table["patient"] = [f"p{number}" for number in patient]
    return table.sample(frac=1, random_state=0)


def ages():
    age = np.random.default_rng(1).integers(20, 60, 600)
    return linked(noise(600, 3) + age[:, None] / 10).assign(age=age), {}


def timed(values, **options):
    return linked(values).assign(step=range(len(values))), {"time": "step", **options}


def shuffled_days():
    table = linked(drifting(300, 3, 0.9)).assign(day=pd.date_range("2020-01-01", periods=300))
    return table.sample(frac=1, random_state=0), {}


def weekly_days():
    week = np.sin(2 * np.pi * np.arange(700) / 7)
    table = linked(noise(700, 5) + np.outer(week, [0, 0, 0, 1, 1]))
    return table.assign(day=pd.date_range("2020-01-01", periods=700)), {}


def league():
    table = linked(noise(300, 2))
    return table.assign(points=np.exp(table.x0)).sort_values("x0"), {}


def households():
    household = np.arange(200).repeat(4)
    table = linked(noise(200, 3)[household])
    return table.assign(x3=noise(800, 1, seed=1)), {}


def neighbourhoods():
    """Cases that lie side by side are a little alike."""
    return linked(drifting(1000, 3, 0.8) + 1.8 * noise(1000, 3, seed=1)), {}


def wide_panel():
    year = np.tile(range(6), 40)
    table = linked(noise(240, 3) + 2 * noise(6, 1, seed=1)[year])
    return table.assign(year=year, firm=np.arange(40).repeat(6)), {"time": "year", "groups": "firm"}


def with_clock():
    table, options = timed(noise(200, 3), lags=1)
    return table.assign(clock=0.37 * table.step), options


def with_month():
    days = pd.date_range("2020-01-01", periods=400)
    return linked(noise(400, 3)).assign(day=days, month=days.month), {"time": "day"}


def late_effect():
    values = noise(300, 3)
    values[12:, 2] += values[:-12, 0]
    return timed(values)


def latent_classes():
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(20, 20))[rng.integers(20, size=3000)]
    return pd.DataFrame(answers ^ (rng.random(answers.shape) < 0.01)), {}


def with_total():
    table = pd.DataFrame(noise(300, 4), columns=["a", "b", "c", "effect"])
    table["total"] = table.a + table.b + table.c
    return table.assign(effect=table.effect + table.total), {}


STEPS = np.arange(200)[:, None]
CASES = {
    "found unit": lambda: (visits(120, 5), {}),
    "unit as category": lambda: (visits(15, 30), {}),
    "amount is no unit": ages,
    "found series": lambda: (linked(drifting(300, 3, 0.9)), {}),
    "found dates": shuffled_days,
    "shared season": weekly_days,
    "sort keys": league,
    "fading memory": neighbourhoods,
    "clustered rows": households,
    "wandering pair": lambda: (linked(np.hstack([drifting(300, 2, 0.9), noise(300, 4, 1)])), {}),
    "trend": lambda: timed(noise(200, 3) + STEPS / 30, lags=1),
    "seasons": lambda: timed(noise(200, 3) + 2 * np.sin(2 * np.pi * STEPS / 7), lags=1),
    "period levels": wide_panel,
    "fixed by time": with_clock,
    "growth": lambda: timed(np.exp(STEPS / 50 + noise(200, 3) / 5), lags=1),
    "date parts": with_month,
    "longer lags": late_effect,
    "repeats": lambda: (pd.concat([linked(noise(200, 3))] * 2), {}),
    "isolated rows": latent_classes,
    "linear relations": with_total,
}
