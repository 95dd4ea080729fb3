"""The tables of pin.py, real and simulated, and what is asked of each.

A name says what the table is, and then what is asked. The tables are cached, so the generators
are imported only when one is made.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

Table = tuple[pd.DataFrame, dict[str, Any]]
"""The rows, and the options of `learn`."""
CASES: dict[str, Callable[[], dict[str, Any]]] = {}

_MAX_REAL_ROWS = 1_500
"""Keeps the whole pin to about two minutes."""
CROSS_SECTIONS = """AER/Affairs AER/CPS1985 AER/HMDA AER/CreditCard AER/DoctorVisits AER/Journals
AER/PSID1976 AER/TeachingRatings carData/Chile carData/TitanicSurvival carData/Davis
datasets/airquality datasets/iris datasets/mtcars datasets/quakes ggplot2/mpg ggplot2/diamonds
ISLR/Auto ISLR/Wage ISLR/Carseats MASS/Boston MASS/birthwt MASS/survey modeldata/credit_data
palmerpenguins/penguins survival/lung survival/pbc openintro/ncbirths psych/sat.act
wooldridge/wage1 wooldridge/bwght DAAG/possum""".split()
SERIES_AND_PANELS = """AER/USMacroG AER/Guns AER/Grunfeld datasets/Seatbelts datasets/ChickWeight
datasets/EuStockMarkets mosaicData/Births78 plm/Cigar plm/Produc lme4/sleepstudy
ggplot2/economics mlmRev/Exam""".split()
_FAMILIES = "linear skewed additive interacting conditional survey".split()
_MECHANISMS = "thresholds products logistic sites".split()


def _add(name: str, make: Callable[[], Table], questions: str) -> None:
    def case() -> dict[str, Any]:
        data, options = make()
        return {"data": data, "options": options, "questions": questions.split()}

    CASES[f"{name}: {questions}"] = case


def _real(name: str, columns: str = "", **options: Any) -> Table:
    table = importlib.import_module("held_out").as_published(name)[:_MAX_REAL_ROWS]
    return table[columns.split()] if columns else table, options


def _discrete(name: str, rows: int, **options: Any) -> Table:
    return importlib.import_module("networks").discrete_network(name).sample(rows, 1), options


def _linear(nodes: int, degree: int, rows: int, **options: Any) -> Table:
    return importlib.import_module("generators").linear_gaussian(nodes, degree, rows, 1)[1], options


def _mixed(family: str, rows: int, seed: int = 1, **options: Any) -> Table:
    return importlib.import_module("generators").mixed_table(family, rows, seed, 12)[1], options


def _series(family: str, steps: int, units: int = 1, **options: Any) -> Table:
    table = importlib.import_module("series").simulate(family, steps, 1, units, columns=5)[0]
    return table.drop(columns=["unit"] if units == 1 else []), options


def _study(design: str) -> Table:
    network = importlib.import_module("networks").discrete_network("child")
    study = getattr(importlib.import_module("studies"), design)(network, np.random.default_rng(1))
    return study.frame, study.options


def _gapped(make: Callable[[], Table]) -> Table:
    table, options = make()
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.1), options


def _counted() -> Table:
    return _discrete("asia", 5_000)[0].value_counts().reset_index(), {"counts": "count"}


def _doubled() -> Table:
    return pd.concat([_mixed("survey", 400)[0]] * 2, ignore_index=True), {}


def _with_total() -> Table:
    table = _linear(8, 2, 1_000)[0]
    table["total"] = table.v0 + table.v1 + table.v2
    table["effect"] = table.total + np.random.default_rng(1).normal(size=len(table))
    table["copy"] = np.exp(table.v3)
    return table, {}


def _as_typed() -> Table:
    table = _real("AER/CPS1985")[0]
    rows = np.arange(len(table))
    table["wage"] = table.wage.map("${:,.2f}".format)
    table["age"] = table.age.mask(rows % 17 == 0, -999)
    table["union"] = table.union.mask(rows % 5 == 0, table.union.str.upper())
    table["education"] = table.education.map("{} years".format).mask(rows % 23 == 0, "?")
    table["hired"] = pd.date_range("2001-01-01", periods=len(table))[rows * 7 % 500].astype(str)
    return table, {}


def _with_hidden_cause() -> Table:
    return _discrete("child", 2_000)[0].drop(columns="Disease").iloc[:, :12], {}


for name in CROSS_SECTIONS[::2]:
    _add(f"real {name}", partial(_real, name), "graph fit")
for name in CROSS_SECTIONS[1::2]:
    _add(f"real {name}", partial(_real, name), "graph pag")
for name in SERIES_AND_PANELS:
    _add(f"real series {name}", partial(_real, name), "graph")
for name in "asia sachs child insurance alarm hailfinder hepar2 win95pts".split():
    _add(f"discrete {name}", partial(_discrete, name, 1_000), "graph fit pgmpy")
for family in _FAMILIES + _MECHANISMS:
    _add(f"mixed {family}", partial(_mixed, family, 2_000), "graph fit")
for family in ("linear", "drifting", "skewed", "discrete", "mixed"):
    _add(f"series {family}", partial(_series, family, 400, time="time"), "graph fit refit")
for family in ("linear", "mixed"):
    panel = partial(_series, family, 6, 100, time="time", groups="unit")
    _add(f"series panel {family}", panel, "graph fit stability")
    _add(f"series untold {family}", partial(_series, family, 20, 40), "graph fit")
    _add(f"gaps {family}", partial(_gapped, partial(_series, family, 400)), "graph fit")
for design in ("with_gaps", "with_weights", "with_experiments"):
    _add(f"study {design}", partial(_study, design), "graph fit refit pgmpy")

_WAGES = [["age", "gender", "ethnicity"], ["education"], ["wage"]]
_BIRTHS = [["mage", "fage", "whitemom", "marital"], ["habit"], ["weight"]]
_VOTES = [["age", "education", "region"], ["sex"], ["statusquo"]]
_ITEMS = "A1 A2 A3 A4 A5"
_add("linear sparse", partial(_linear, 30, 2, 1_000), "graph fit pgmpy pag stability page")
_add("linear dense", partial(_linear, 25, 10, 2_000), "graph")
_add("linear wide", partial(_linear, 200, 2, 500), "graph")
_add("linear gaussian", partial(_linear, 10, 2, 500, score="gaussian", test="fisherz"), "graph")
_add("discrete wide", partial(_discrete, "andes", 2_000), "graph")
_add("discrete tall", partial(_discrete, "insurance", 60_000), "graph")
_add("discrete no score", partial(_discrete, "child", 1_000, score=None), "graph pag")
_add("discrete paper", partial(_discrete, "child", 1_000, variant="paper"), "graph pag")
_add("discrete host test", partial(_discrete, "asia", 500, test="g_sq"), "graph")
_add("discrete host score", partial(_discrete, "asia", 500, score="bic-d"), "graph")
_add("discrete counts", _counted, "graph fit refit pgmpy stability")
_add("mixed tall", partial(_mixed, "conditional", 40_000), "graph")
_add("mixed products again", partial(_mixed, "products", 5_000, 2), "graph pag")
_add("mixed doubled", _doubled, "graph fit refit")
_add("mixed total", _with_total, "graph fit pag page")
_add("gaps mixed table", partial(_gapped, partial(_mixed, "conditional", 800)), "graph fit pgmpy")
_add("gaps gaussian", partial(_gapped, partial(_linear, 10, 2, 800)), "graph fit pgmpy")
_add("real as typed", _as_typed, "graph fit refit pgmpy page")
_add("real wages", partial(_real, "AER/CPS1985", tiers=_WAGES), "graph effect page")
_add("real births", partial(_real, "openintro/ncbirths", tiers=_BIRTHS), "graph effect")
_add("real votes", partial(_real, "carData/Chile", tiers=_VOTES), "graph effect")
_add("real series cigar", partial(_real, "plm/Cigar", time="year", groups="state"), "graph pgmpy")
_add("latent items", partial(_real, "psych/bfi", _ITEMS), "classes suggest")
_add("latent child", _with_hidden_cause, "suggest")
