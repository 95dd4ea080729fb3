"""Makes the files that every later release must open, each beside the answers that it gave.

    python tests/stored/make.py files      # saved files, into the folder of this release's format
    python tests/stored/make.py pickles    # pickles, into the folder of the installed release

The tables are simulated. Once a release is out, its folders are never made again.
"""

import enum
import inspect
import json
import pickle
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lowcit

FOLDER = Path(__file__).parent
ROWS = 400
ASKED_ROWS = 12
"""The first rows of each table are kept, since a later NumPy may draw others from the same seed."""


def shop(rng):
    """Cells as people write them, with a curve, a pile at zero, and gaps."""
    size, *noise = rng.normal(size=(5, ROWS))
    town = rng.choice(["north", "south", "North"], ROWS, p=[0.45, 0.5, 0.05])
    table = pd.DataFrame({"town": town, "size": size.round(3)})
    table["full"] = [f"{share:.0f}%" for share in 50 + 10 * size + 4 * noise[0]]
    table["opened"] = pd.Timestamp("2020") + pd.to_timedelta(300 * size + 200 * noise[1], "D")
    table["opened"] = table.opened.dt.strftime("%Y-%m-%d")
    table["debt"] = np.maximum(size + noise[2], 0).round(3)
    table["y"] = (size**2 + 2 * (town == "south") + noise[3] / 2).round(3)
    table.loc[ASKED_ROWS::15, "size"] = -999
    return table, {"knowledge": lowcit.Knowledge(tiers=[["town", "size"], ["y"]])}


def survey(rng):
    """States alone, with weights."""
    a, b = rng.integers(2, size=(2, ROWS))
    c = np.where(rng.random(ROWS) < 0.8, a + b, rng.integers(3, size=ROWS))
    y = np.where(rng.random(ROWS) < 0.1 + 0.4 * c, "yes", "no")
    table = pd.DataFrame({"a": a, "b": b, "c": c, "y": y, "w": rng.integers(2, 5, ROWS) / 2})
    return table, {"weights": "w"}


def trial(rng):
    """Straight lines, with an experiment."""
    a, b, noise = rng.normal(size=(3, ROWS))
    is_set = pd.DataFrame({"b": np.arange(ROWS) % 3 == 0})
    b += a * ~is_set.b.to_numpy()
    return pd.DataFrame({"a": a, "b": b, "y": b + noise}).round(3), {"interventions": is_set}


def series(rng):
    """A lag, a trend and a weekly season."""
    shocks, noise = rng.normal(size=(2, ROWS))
    day = np.arange(ROWS)
    ads = lfilter([1], [1, -0.6], shocks)
    y = np.roll(ads, 2) + day / 50 + 2 * np.sin(2 * np.pi * day / 7) + noise
    return pd.DataFrame({"day": day, "ads": ads, "y": y}).round(3), {"time": "day"}


def panel(rng):
    """Firms with levels of their own."""
    firm, year = np.divmod(np.arange(ROWS), 20)
    x, noise = rng.normal(size=(2, ROWS))
    y = x + 3 * rng.normal(size=20)[firm] + noise
    table = pd.DataFrame({"firm": [f"f{at}" for at in firm], "year": 2000 + year, "x": x, "y": y})
    return table.round(3), {"time": "year", "groups": "firm"}


def prices(rng):
    """A price that wanders, by months that are written as text."""
    rate, shocks = rng.normal(size=(2, ROWS))
    months = pd.date_range("1985", periods=ROWS, freq="MS").strftime("%b-%y")
    table = pd.DataFrame({"month": months, "rate": rate, "y": 100 + (rate + shocks).cumsum()})
    return table.round(3), {"time": "month"}


def sensors(rng):
    """A chain of causes that are each measured with noise."""
    exact = lfilter([1], [1, -0.9], rng.normal(size=(10 * ROWS, 12)))
    measured = exact + 0.6 * rng.normal(size=exact.shape)
    return pd.DataFrame(measured, columns=list("abcdefghijky")).round(3), {}


TABLES = {make.__name__: make for make in (shop, survey, trial, series, panel, prices, sensors)}


def answers_of(kept, rows):
    """What no later release may change. The wording of its sentences is free to."""
    if isinstance(kept, lowcit.Network):
        return {
            "predicted": kept.predict(rows, "y").tolist(),
            "scores": kept.score_samples(rows).tolist(),
        }
    if isinstance(kept, lowcit.Result | lowcit.PAG):
        names = ["source", "target", "p_value", "strength", "sign"]
        answers = kept.edges[[*names, "edge" if isinstance(kept, lowcit.PAG) else "compelled"]]
        answers = answers.to_dict("list") | {"kinds": list(kept.kinds.values())}
        if isinstance(kept, lowcit.Result):
            answers["lagged"] = [f"{a} {b} {lag}" for a, b, lag, *_ in kept.lagged.values]
        return answers
    tables = [cpd.beta if hasattr(cpd, "beta") else cpd.values for cpd in kept.cpds]
    return {"valid": [kept.check_model()], "numbers": np.concatenate(tables, axis=None).tolist()}


def examples(with_pgmpy):
    """Each thing to keep, by its name, with the rows that it is asked about."""
    for name, make in TABLES.items():
        table, options = make(np.random.default_rng(0))
        rows = table.head(ASKED_ROWS)
        result = lowcit.learn(table, **options)
        yield f"{name}-result", result, rows
        yield f"{name}-network", result.fit(table), rows
        if name in ("shop", "survey"):
            yield f"{name}-pag", lowcit.learn_pag(table, **options), rows
        if with_pgmpy and name in ("survey", "trial"):
            yield f"{name}-pgmpy", result.to_pgmpy(table), rows
        if with_pgmpy and name == "trial":
            yield "trial-pgmpy-binned", result.to_pgmpy(table, binned=True), rows
            scaled = table.assign(y=1e6 * table.y)
            yield "trial-pgmpy-scaled", result.to_pgmpy(scaled), rows
        if with_pgmpy and name == "survey":
            hooked = result.to_pgmpy(table)
            cells = table.drop(columns="w").astype("category")
            cells["y"] = cells.y.cat.set_categories(pd.Index(["no", "yes"], dtype=object))
            lowcit.pgmpy.register_validation_hook(hooked, cells)
            yield "survey-pgmpy-hooked", hooked, rows
        if not with_pgmpy and name == "survey":
            yield "survey-drawn", lowcit.from_graph("b -> a -> c -> y", table, **options), rows


def layout():
    """The parameters of every stored class, or an Enum's members."""
    from lowcit.saving.classes import STORED, stored_class

    def names_in(stored):
        is_enum = issubclass(stored, enum.Enum)
        return list(stored.__members__ if is_enum else inspect.signature(stored).parameters)

    return {name: names_in(stored_class(name)) for name in STORED}


def main(what):
    as_pickles = {"files": False, "pickles": True}[what]
    name = f"release-{lowcit.__version__}" if as_pickles else f"format-{lowcit.saving.files.FORMAT}"
    folder = FOLDER / name
    folder.mkdir(exist_ok=True)
    index = {}
    for name, kept, rows in examples(with_pgmpy=as_pickles):
        path = folder / f"{name}.{'pickle' if as_pickles else 'json'}"
        if as_pickles:
            path.write_bytes(pickle.dumps(kept, protocol=4))
        else:
            kept.save(path)
        index[path.name] = {"rows": rows.to_dict("list"), "answers": answers_of(kept, rows)}
    (folder / "answers.json").write_text(json.dumps(index) + "\n")
    if not as_pickles:
        (folder / "layout.json").write_text(json.dumps(layout()) + "\n")
        lowcit.saving.save(runpy.run_path(FOLDER / "values.py")["VALUES"], folder / "values.json")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lowcit.LowcitWarning)
    main(*sys.argv[1:])
