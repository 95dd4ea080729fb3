"""The published networks that pgmpy ships or downloads."""

import json
from functools import cache, partial
from importlib.resources import files

import networkx as nx
import numpy as np
import pandas as pd
from cache import FOLDER, cached
from pgmpy.example_models import load_model
from pgmpy.readwrite import BIFReader

from lowcit.pgmpy import standard_network
from lowcit.pgmpy.networks import Network

BNREP = """accidents arcticwaters blacksea charleston curacao1 dragline drainage fingermarks1
gonorrhoeae income inverters liquidity nuisancegrowth pilot polymorphic project softwarelogs2
student1 tbm urinary""".split()
STANDARD = "asia sachs child insurance water alarm hailfinder hepar2 win95pts".split()
GAUSSIAN = "ecoli70 magic-niab magic-irri arth150".split()


@cache
def discrete_network(name: str) -> Network:
    """One of `BNREP`, or a network of the bnlearn repository."""
    read = _read_bnrep if name in BNREP else standard_network
    return cached(f"networks/{name}", partial(read, name))


def _read_bnrep(name: str) -> Network:
    """pgmpy downloads these, unless the cache folder has `bnrep/NAME.bif`."""
    file = FOLDER / "bnrep" / f"{name}.bif"
    model = BIFReader(str(file)).get_model() if file.exists() else load_model(f"bnrep/{name}")
    order = list(nx.lexicographical_topological_sort(model))
    dag, cpds = nx.empty_graph(order, nx.DiGraph), list(map(model.get_cpds, order))
    dag.add_edges_from((parent, cpd.variable) for cpd in cpds for parent in cpd.variables[1:])
    return Network(dag, {cpd.variable: np.moveaxis(cpd.values, 0, -1) for cpd in cpds})


def gaussian_table(name: str, rows: int, seed: int) -> tuple[nx.DiGraph, pd.DataFrame]:
    """Rows of one of `GAUSSIAN`, standardised so that no variance gives the ordering away."""
    model = json.loads((files("pgmpy") / "utils" / "example_models" / f"{name}.json").read_text())
    dag, rng, drawn = nx.empty_graph(model["nodes"], nx.DiGraph), np.random.default_rng(seed), {}
    dag.add_edges_from(model["arcs"])
    for node in nx.lexicographical_topological_sort(dag):
        line = model["cpds"][node]
        mean = sum(line["coefficients"][parent][0] * drawn[parent] for parent in dag.pred[node])
        drawn[node] = rng.normal(mean, np.sqrt(line["variance"][0]), rows)
    frame = pd.DataFrame(drawn)
    return dag, frame / frame.std()
