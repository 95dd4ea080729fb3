"""The standard networks that ship inside pgmpy's package, for examples and benchmarks."""

import gzip
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.readwrite import BIFReader

from lowcit.support.arguments import RandomState, check_choice, generator


@dataclass(frozen=True)
class Network:
    """A discrete network to draw tables from, as `standard_network` returns it.

    Attributes
    ----------
    dag : networkx.DiGraph
        Its nodes are in a topological order.
    tables : dict
        Each node's probabilities; the axes are its parents, as `dag` lists them, then itself.
    """

    dag: nx.DiGraph
    tables: dict[Hashable, np.ndarray]

    @property
    def order(self) -> list[Hashable]:
        """The nodes, causes before effects."""
        return list(self.dag)

    def sample(self, rows: int, random_state: RandomState = 0) -> pd.DataFrame:
        """Draw a table.

        Parameters
        ----------
        rows : int
            How many cases to draw.
        random_state : int, Generator or None
            Seeds the draw.

        Returns
        -------
        DataFrame
            Integer codes, the columns shuffled so that they do not give the ordering away.
        """
        rng = generator(random_state)
        drawn: dict[Hashable, np.ndarray] = {}
        for node in self.dag:
            cumulative = self.tables[node].cumsum(axis=-1)
            cumulative /= cumulative[..., -1:]
            parent_states = tuple(drawn[parent] for parent in self.dag.pred[node])
            bounds = cumulative[parent_states]
            drawn[node] = (rng.random((rows, 1)) >= bounds).sum(axis=-1)
        return pd.DataFrame(drawn).iloc[:, rng.permutation(len(drawn))]


@cache
def standard_network(name: str) -> Network:
    """Read a network of the bnlearn repository from pgmpy's package, with no download.

    Parameters
    ----------
    name : str
        A discrete network, such as "asia", "alarm" or "hailfinder".

    Returns
    -------
    Network
        With `dag`, `order` and ``sample(rows, random_state)``.
    """
    folder = files("pgmpy") / "utils" / "example_models"
    shipped = {
        file.name.removesuffix(".bif.gz"): file
        for file in folder.iterdir()
        if file.name.endswith(".bif.gz")
    }
    archive = shipped[check_choice(name, "name", sorted(shipped))]
    text = gzip.decompress(archive.read_bytes()).decode()
    model = BIFReader(string=text).get_model()
    dag = nx.DiGraph()
    tables = {}
    for node in nx.lexicographical_topological_sort(model):
        cpd = model.get_cpds(node)
        dag.add_node(node)
        dag.add_edges_from((parent, node) for parent in cpd.variables[1:])
        tables[node] = np.moveaxis(cpd.values, 0, -1)
    return Network(nx.freeze(dag), tables)
