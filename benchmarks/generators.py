"""Random networks, and the tables drawn from them."""

import itertools
import zlib
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.pgmpy.networks import Network


def random_dag(nodes: int, degree: float, rng: np.random.Generator, most: int = 99) -> nx.DiGraph:
    """An Erdos-Renyi DAG of this mean degree, with at most `most` parents for a node.

    Its nodes are listed in a topological order, which their names do not give away.
    """
    names = [f"v{number}" for number in rng.permutation(nodes)]
    dag = nx.empty_graph(names, nx.DiGraph)
    for place, node in enumerate(names):
        parents = rng.permutation(np.flatnonzero(rng.random(place) < degree / (nodes - 1)))
        dag.add_edges_from((names[parent], node) for parent in parents[:most])
    return dag


def random_network(nodes: int, states: tuple[int, int], seed: int, most: int = 3) -> Network:
    """Mean degree 3 before the cap on parents; each row of a table is Dirichlet(0.5)."""
    rng = np.random.default_rng([nodes, *states, seed])
    dag = random_dag(nodes, 3, rng, most)
    size = dict(zip(dag, rng.integers(states[0], states[1] + 1, nodes), strict=True))
    tables = {v: rng.dirichlet([0.5] * size[v], [size[p] for p in dag.pred[v]]) for v in dag}
    return Network(dag, tables)


def linear_gaussian(
    nodes: int, degree: float, rows: int, seed: int
) -> tuple[nx.DiGraph, pd.DataFrame]:
    """Weights of 0.3 to 1 in size and of either sign; the columns are standardised and sorted."""
    rng = np.random.default_rng([nodes, rows, seed])
    dag, drawn = random_dag(nodes, degree, rng), {}
    for node in dag:
        terms = (rng.uniform(0.3, 1) * rng.choice([-1, 1]) * drawn[p] for p in dag.pred[node])
        drawn[node] = sum(itertools.chain(terms, [rng.normal(size=rows)]))
    frame = pd.DataFrame(drawn)[sorted(drawn)]
    return dag, frame / frame.std()


def mixed_table(
    family: str, rows: int, seed: int, nodes: int = 20, degree: float = 3.0
) -> tuple[nx.DiGraph, pd.DataFrame]:
    """A DAG and a table of one of `FAMILIES` or `MECHANISMS`. Only the table depends on `rows`.

    A column is standardised before it acts on its children and rescaled at random afterwards, so
    neither the variances nor the order of the columns give the ordering away.
    """
    rng = np.random.default_rng([zlib.crc32(family.encode()), seed, nodes])
    names = [f"v{number:03}" for number in rng.permutation(nodes)]
    joined = np.triu(rng.random((nodes, nodes)) < degree / (nodes - 1), 1)
    dag, acting, recorded = nx.empty_graph(names, nx.DiGraph), {}, {}
    dag.add_edges_from((names[tail], names[head]) for tail, head in np.argwhere(joined))
    for node, own in zip(names, rng.spawn(nodes), strict=True):
        mechanism = _Mechanism([acting[parent] for parent in dag.pred[node]], rows, *own.spawn(2))
        values, recorded[node] = (FAMILIES | MECHANISMS)[family](mechanism)
        acting[node] = values if _is_nominal(values) else _standardised(values)
    return dag, pd.DataFrame(recorded)[sorted(names)]


Drawn = tuple[np.ndarray, np.ndarray]
"""A column as it acts on its children (integers for a category), and as it is recorded."""


def _is_nominal(values: np.ndarray) -> bool:
    return values.dtype.kind == "i"


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


class _Mechanism:
    """Draws one column from its causes. `shape` picks the parameters, and `noise` the rows."""

    def __init__(
        self,
        causes: list[np.ndarray],
        rows: int,
        shape: np.random.Generator,
        noise: np.random.Generator,
    ) -> None:
        self.causes, self.rows, self.shape, self.noise = causes, rows, shape, noise

    def linear(self) -> Drawn:
        """Linear, with skewed, flat, normal or heavy-tailed noise."""
        noise, pull = self.noise, self._pull()
        laws = noise.exponential, noise.uniform, noise.normal, partial(noise.standard_t, 4)
        return self._measured(pull + _standardised(laws[self.shape.integers(4)](size=self.rows)))

    def skewed(self) -> Drawn:
        """Linear Gaussian, recorded through an increasing curve or as whole numbers."""
        x = _standardised(self._pull() + self._normal())
        curves = [x, np.exp(x), np.sinh(1.5 * x), 100 / (1 + np.exp(-x)), np.exp(4 + x)]
        if (curve := self.shape.integers(5)) > 2:
            return x, curves[curve].round().astype(int)
        return x, curves[curve] * 10 ** self.shape.uniform(-1, 2)

    def additive(self) -> Drawn:
        """A sum of curves, some of them not monotone."""
        curves = np.positive, np.tanh, np.abs, lambda x: np.sin(1.5 * x), partial(np.maximum, 0)
        x = self._normal()
        for cause in self.causes:
            slope, curve = self._slope(), curves[self.shape.integers(5)]
            x += slope * _standardised(curve(cause + self.shape.uniform(-0.5, 0.5)))
        return self._measured(x)

    def interacting(self) -> Drawn:
        """A small random neural network, with the noise as one more input."""
        x = self._normal()
        if self.causes:
            inputs = np.array([*self.causes, x])
            units = np.tanh(self._slope((6, len(inputs))) @ inputs + self.shape.normal(size=(6, 1)))
            x = _standardised(self.shape.normal(size=6) @ units) + 0.5 * self._normal()
        return self._measured(x)

    def conditional(self) -> Drawn:
        """A category, or a measurement whose mean and slopes depend on the categories."""
        if self.shape.random() < 0.5:
            return self._category(max_states=4)
        x = self._pull() + self._normal()
        for group in filter(_is_nominal, self.causes):
            for amount in itertools.filterfalse(_is_nominal, self.causes):
                x += self.shape.normal(0, 0.3, 8)[group] * amount
        return self._measured(x)

    def survey(self) -> Drawn:
        """Yes or no, a rating, a count, an age, an income or a category."""
        shape, kinds = self.shape, ["yes", "rating", "count", "age", "income", "category"]
        if (kind := shape.choice(kinds, p=[0.25] * 2 + [0.125] * 4)) == "category":
            return self._category(max_states=6)
        pull = self._pull()
        x = _standardised(pull + self._normal())
        if kind == "income":
            return x, np.exp(10.3 + 0.7 * x).round(-2).astype(int)
        if kind == "yes":
            yes = x > shape.uniform(-1, 1)
            return yes.astype(float), np.where(yes, "yes", "no")
        if kind == "rating":
            cuts = np.linspace(-1.3, 1.3, shape.choice([4, 6, 10])) + shape.uniform(-0.5, 0.5)
            whole = 1 + np.digitize(x, cuts)
        elif kind == "count":
            whole = self.noise.poisson(np.exp(shape.uniform(0, 1.5) + 0.5 * pull.clip(-4, 4)))
        else:
            whole = (47 + 14 * x).round().clip(18, 90).astype(int)
        return whole.astype(float), whole

    def thresholds(self) -> Drawn:
        """Each cause acts beyond a cut-off, within a narrow window, or along a line."""
        x = self._normal()
        for cause in self.causes:
            offset = cause - self.shape.uniform(-0.8, 0.8)
            curve = [offset > 0, np.exp(-((offset / 0.3) ** 2)), cause][self.shape.integers(3)]
            x += self._slope() * _standardised(curve)
        return self._measured(x)

    def products(self) -> Drawn:
        """The slope of one cause follows another, and any further causes add up."""
        if not self.causes and self.shape.random() < 0.5:
            treated = self.noise.integers(2, size=self.rows)
            return treated.astype(float), treated
        x = self._normal() + sum(self._slope() * cause for cause in self.causes[2:])
        if len(self.causes) > 1:
            x += self._slope() * _standardised(self.causes[0] * self.causes[1].clip(-2, 2))
        if self.causes:
            x += self._slope() * self.causes[0] * (len(self.causes) == 1 or self.shape.integers(2))
        return self._measured(x)

    def logistic(self) -> Drawn:
        """Yes or no, with log-odds that add up over the causes."""
        yes = 0.8 * self._pull() + self.noise.logistic(size=self.rows) > self.shape.uniform(0, 1)
        return yes.astype(float), np.where(yes, "yes", "no")

    def sites(self) -> Drawn:
        """A category of 30 to 300 states if it has no causes, and else a linear measurement."""
        if not self.causes:
            codes = self.noise.integers(self.shape.choice([30, 100, 300]), size=self.rows)
            return codes, np.char.add("site", codes.astype(str))
        return self._measured(self._pull(states=300) + self._normal())

    def _normal(self) -> np.ndarray:
        return self.noise.normal(size=self.rows)

    def _slope(self, size: tuple[int, int] | None = None) -> np.ndarray:
        return self.shape.uniform(0.3, 0.9, size) * self.shape.choice([-1, 1], size)

    def _pull(self, states: int = 8) -> np.ndarray:
        """A random linear function of the causes, in which each state has an effect of its own."""
        total = np.zeros(self.rows)
        for cause in self.causes:
            slope, nominal = self._slope(), _is_nominal(cause)
            effects = _standardised(self.shape.normal(size=states)[cause]) if nominal else cause
            total += slope * effects
        return total

    def _measured(self, x: np.ndarray) -> Drawn:
        return x, (_standardised(x) + self.shape.normal(0, 3)) * 10 ** self.shape.uniform(-1, 2)

    def _category(self, max_states: int) -> Drawn:
        """A multinomial logit, recorded as letters in no meaningful order."""
        states = self.shape.integers(2, max_states + 1)
        logits = np.array([1.3 * self._pull() + self.shape.normal(0, 0.4) for _ in range(states)])
        logits[0] = 0
        codes = (logits + self.noise.gumbel(size=logits.shape)).argmax(axis=0)
        return codes, self.shape.permutation(list("abcdefgh"))[codes]


FAMILIES: dict[str, Callable[[_Mechanism], Drawn]] = {
    name: getattr(_Mechanism, name)
    for name in "linear skewed additive interacting conditional survey".split()
}
MECHANISMS: dict[str, Callable[[_Mechanism], Drawn]] = {
    name: getattr(_Mechanism, name) for name in "thresholds products logistic sites".split()
}
"""Those that neither a table nor a sum of smooth curves fits well."""
