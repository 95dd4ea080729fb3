"""Rows with unknown cells under a discrete network: probabilities, posteriors, draws and EM."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from lowcit.networks._row_kernels import Plan, Rows, infer, new_scratch
from lowcit.networks.structure import Layout, Structure, Tables, TooLargeError
from lowcit.support.jit import new_seed
from lowcit.support.warnings import listed
from lowcit.support.workers import spans

Evidence = Mapping[int, np.ndarray]
"""For some nodes, a code in each row; -1 marks a missing cell."""

WORK_FOR_A_PASS = 2**26
_MAX_WORK_FOR_A_ROW = 2**22
_MAX_TRACKED_NEIGHBOURS = 30
_NO_DRAWS, _NO_SEED = np.empty((0, 0), np.int32), np.zeros(1, np.uint64)
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
"""Their roots are in no rational relation, so as steps they fill a cube evenly."""


class Inference:
    """Exact, wherever a row's unknown cells can be summed out within its share of the work.

    The product of the tables of `nodes` is summed. Any other parent is taken as set by hand, like
    the cells in `is_set`. `work` is the products allowed for one pass over all the rows.
    """

    def __init__(
        self,
        model: Structure,
        nodes: Sequence[int],
        evidence: Evidence,
        is_set: Evidence | None = None,
        *,
        asked: Sequence[int] = (),
        work: float = 2**36,
    ) -> None:
        self.model, self.layout = model, Layout(model, nodes, math.inf)
        given = sorted({p for node in nodes for p in model.parents[node]}.difference(nodes))
        self.variables = [*given, *(node for node in model.order if node in self.layout.start)]
        place = {node: at for at, node in enumerate(self.variables)}
        families = [[place[n] for n in model.family(v)] for v in self.variables[len(given) :]]
        # A node that is asked about gets a child of one state, whose counts are its posterior.
        families += [[place[node], len(place) + at] for at, node in enumerate(asked)]
        families = [[at] for at in range(len(given))] + families
        states = [*model.shape(self.variables), *[1] * len(asked)]
        shapes = [[states[member] for member in family] for family in families]

        count = len(next(iter(evidence.values())))
        self.codes = np.zeros((count, len(states)), np.int32)
        self.is_set = np.zeros(self.codes.shape, bool)
        for node, at in place.items():
            self.codes[:, at] = evidence.get(node, -1)
            self.is_set[:, at] = at < len(given) or (is_set or {}).get(node, False)
        order = _elimination_order(families, states, self.codes.min(axis=0, initial=0) < 0)
        self._asked = sum(model.shape(asked))
        self._plan = Plan(
            np.array(states),
            np.cumsum([0, *map(len, families)]),
            np.concatenate(families),
            np.array([math.prod(shape[at + 1 :]) for shape in shapes for at in range(len(shape))]),
            np.array(
                [
                    *(self.layout.start.get(node, 0) for node in self.variables),
                    *(self.layout.size + np.cumsum([0, *model.shape(asked)])),
                ]
            ),
            order,
            np.argsort(order),
            np.sqrt(np.resize(_PRIMES, len(states))) + np.arange(len(states)) // 8 * np.pi,
        )
        # Any one cell can always be summed out, and so can a chain of them all.
        least = 4 * sum(size * max(shape) for shape in shapes for size in shape)
        self._budget = int(min(max(work // max(count, 1), least), _MAX_WORK_FOR_A_ROW))
        self._scratch = new_scratch(self._plan, self._budget)

    def log_likelihoods(self, tables: Tables) -> np.ndarray:
        """Of each row's cells that are known and not set; NaN if out of reach."""
        return self._run(tables, np.zeros(len(self.codes)))[0]

    def marginals(self, tables: Tables, strict: bool = True) -> np.ndarray:
        """For each row, the distributions of the nodes that were asked about, side by side.

        A row that is out of reach raises an error if `strict`, and is else NaN.
        """
        return self._posteriors(tables, self._asked, strict)

    def families(self, tables: Tables) -> np.ndarray:
        """For each row, its expected counts, laid out like the tables."""
        return self._posteriors(tables, self.layout.size)

    def draw(
        self, tables: Tables, copies: np.ndarray, rng: np.random.Generator, start: Evidence
    ) -> dict[int, np.ndarray]:
        """So many copies of each row, filled from its posterior.

        A row that is out of reach takes a step of Gibbs sampling from its first copy in `start`.
        """
        drawn = np.stack([start[node] for node in self.variables], axis=1, dtype=np.int32)
        self._run(tables, np.zeros(len(copies)), copies, drawn, new_seed(rng))
        return dict(zip(self.variables, drawn.T, strict=True))

    def em(
        self, tables: Tables, mass: np.ndarray, refit: Callable[[Tables, bool], Tables]
    ) -> Iterator[tuple[Tables, float]]:
        """The tables after each step, and the log-likelihood before it.

        `refit` gets the expected counts, and whether some rows were out of reach and so sampled.
        """
        rng, drawn = np.random.default_rng(0), self.codes.copy()
        for cells in drawn.T:
            cells[cells < 0] = rng.choice(np.append(cells[cells >= 0], 0), (cells < 0).sum())
        while True:
            scores, flows, _ = self._run(
                tables, mass, np.ones(len(mass), int), drawn, new_seed(rng)
            )
            tables = refit(self.layout.tables(flows), bool(np.isnan(scores).any()))
            yield tables, float(scores @ mass)

    def _posteriors(self, tables: Tables, width: int, strict: bool = True) -> np.ndarray:
        scores, _, posteriors = self._run(tables, np.ones(len(self.codes)), width=width)
        posteriors[np.isnan(scores)] = np.nan
        if strict and np.isnan(scores).any():
            unknown = np.array(self.variables)[
                (self.codes[np.isnan(scores).argmax()] < 0)[: len(self.variables)]
            ]
            raise TooLargeError(
                f"The model is too large for exact inference on {len(scores):,} rows: summing "
                f"over {listed(self.model.labels(unknown))} takes over {self._budget:,} products "
                "in each. Use fewer rows, or fewer parents or states."
            )
        return posteriors

    def _run(
        self,
        tables: Tables,
        mass: np.ndarray,
        copies: np.ndarray | None = None,
        drawn: np.ndarray = _NO_DRAWS,
        seed: np.ndarray = _NO_SEED,
        width: int = 0,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = np.empty(self._plan.starts[-1] + self._budget)
        values[: self.layout.size] = self.layout.flatten(tables)
        values[self.layout.size : self._plan.starts[-1]] = 1
        flows, scores, posteriors = (
            np.zeros(len(values)),
            np.empty(len(mass)),
            np.empty((len(mass), width)),
        )
        ends = np.zeros(len(mass) + 1, int) if copies is None else np.append(0, copies.cumsum())
        for start, stop in spans(len(mass), 2e-10 * self._budget):
            at = slice(start, stop)
            rows = Rows(
                self.codes[at],
                self.is_set[at],
                mass[at],
                ends[start : stop + 1],
                scores[at],
                posteriors[at],
            )
            infer(self._plan, self._scratch, values, flows, rows, drawn, seed)
        return scores, flows[: self.layout.size], posteriors


def _elimination_order(
    families: Sequence[Sequence[int]], states: Sequence[int], missing: np.ndarray
) -> np.ndarray:
    """The columns with missing cells, each time the one that leaves the smallest table."""
    near: dict[int, set[int]] = {node: set() for node in np.flatnonzero(missing).tolist()}
    for family in families:
        for member in (members := near.keys() & family):
            near[member] |= members - {member}

    def size(node: int) -> int:
        return math.prod(states[other] for other in near[node])

    order, sizes = np.flatnonzero(~missing).tolist(), {node: size(node) for node in near}
    while sizes:
        order.append(node := min(sizes, key=sizes.__getitem__))
        del sizes[node]
        for other in near[node]:
            # A row lacks only some of these cells, so the fill of a huge clique says little.
            if len(near[node]) <= _MAX_TRACKED_NEIGHBOURS:
                near[other] |= near[node]
            near[other] -= {node, other}
            sizes[other] = size(other)
    return np.array(order)
