"""For each switch in `lowcit.families`, a table on which it changes the result."""

import numpy as np
import pandas as pd

import lowcit
from lowcit.pgmpy import standard_network
from tests.cases import mixed_table


def children_of(signal, rng):
    return pd.DataFrame({label: signal + rng.normal(size=len(signal)) for label in "abc"})


def counted_grades():
    rng = np.random.default_rng(7)
    labels = standard_network("child").sample(3_000, 0).astype("category")
    grade = 5 * labels.Disease.cat.codes + rng.poisson(0.5, 3_000)
    return labels.assign(grade=grade), {"kinds": {"grade": "continuous"}}


def ranks_among_all():
    data = mixed_table(2_000, 0)
    data.loc[(data.C.median() < data.C) & (np.arange(2_000) % 5 > 0), "D"] = np.nan
    return data, {}


def learned_steps():
    rng = np.random.default_rng(0)
    hour = rng.uniform(0, 24, 2_000)
    return children_of(2 * (hour > 17), rng).assign(hour=hour), {}


def clusters():
    rng = np.random.default_rng(7)
    group = rng.integers(2, size=10_000)
    level = 6 * group + rng.normal(size=10_000)
    return children_of(2 * group, rng).assign(group=group, level=level), {}


def mediating_curves():
    """A common cause of two columns whose squares matter, while its own does not."""
    rng = np.random.default_rng(0)
    middle = rng.normal(size=1_000)
    data = pd.DataFrame({"middle": middle})
    for label in "ab":
        data[label] = middle + 0.4 * rng.normal(size=1_000)
        data[f"{label}2"] = data[label] ** 2 - middle**2 + rng.normal(size=1_000)
    return data, {}


def nested_measurements():
    rng = np.random.default_rng(0)
    of_days = pd.DataFrame(rng.normal(size=(40, 5))).add_prefix("index")
    data = of_days.iloc[rng.integers(40, size=2_000)].reset_index(drop=True)
    return data.assign(x=rng.normal(size=2_000), y=rng.normal(size=2_000)), {}


def additive_causes():
    rng = np.random.default_rng(7)
    risks = pd.DataFrame(rng.integers(2, size=(3_000, 9))).add_prefix("risk")
    logits = 0.8 * risks.sum(axis=1)
    return risks.astype(str).assign(ill=rng.logistic(size=3_000) < logits - logits.mean()), {}


def dense_discount():
    rng = np.random.default_rng(0)
    slopes = np.triu(rng.uniform(-0.6, 0.6, (14, 14)), 1)
    return pd.DataFrame(rng.normal(size=(1_000, 14)) @ np.linalg.inv(np.eye(14) - slopes)), {}


def products_of_contexts():
    rng = np.random.default_rng(7)
    lamps = rng.uniform(size=(3, 6_000))
    context = rng.integers(6, size=6_000)
    data = pd.DataFrame(lamps.T).add_prefix("lamp").assign(context=context.astype(str))
    for sensor in range(5):
        light = rng.uniform(0.5, 1.5, 3) @ lamps + 0.05 * rng.normal(size=6_000)
        data[f"sensor{sensor}"] = light * np.where(context == sensor, 0.15, 1)
    return data, {"knowledge": lowcit.Knowledge(exogenous=["context"])}


def panel(with_constant):
    rng = np.random.default_rng(0)
    size, level = rng.normal(size=(2, 200))
    x, y = rng.normal(size=(2, 200))
    waves = []
    for wave in range(6):
        y = 0.5 * y + 0.4 * x + size + level + rng.normal(size=200)
        x = 0.5 * x + rng.normal(size=200)
        waves.append(pd.DataFrame({"unit": range(200), "wave": wave, "x": x, "y": y, "size": size}))
    data = pd.concat(waves, ignore_index=True)
    return data if with_constant else data.drop(columns="size"), {"groups": "unit", "time": "wave"}


CASES = {
    "counted grades": counted_grades,
    "ranks among all": ranks_among_all,
    "learned steps": learned_steps,
    "clusters are no steps": clusters,
    "mediating curves": mediating_curves,
    "nested measurements": nested_measurements,
    "additive causes": additive_causes,
    "dense discount": dense_discount,
    "no products of contexts": products_of_contexts,
    "short panels": lambda: panel(with_constant=False),
    "constants explain levels": lambda: panel(with_constant=True),
}
