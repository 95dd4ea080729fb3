"""Rows with unknown cells under a discrete network: probabilities, posteriors, draws and EM."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lowcit.networks._row_kernels import EliminationPlan, RowBatch, infer, new_scratch
from lowcit.networks.structure import Layout, Structure, Tables, TooLargeError
from lowcit.support.jit import new_seed
from lowcit.support.warnings import listed
from lowcit.support.workers import spans

Evidence = Mapping[int, np.ndarray]
"""For some nodes, a code in each row; -1 marks a missing cell."""

WORK_FOR_A_PASS = 2**26
"""So many products are allowed to a pass over all the rows, where many passes are to be made."""
_MAX_WORK_FOR_A_ROW = 2**22
"""No row may take more products than this, since each of them needs room in the scratch."""
_MAX_TRACKED_NEIGHBOURS = 30
"""Eliminating a node with more neighbours is not taken to join them. A row lacks only some of
those cells, so the fill of a huge clique says little."""
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
"""Their roots are in no rational relation, so as steps they fill a cube evenly."""


class _Pass(NamedTuple):
    """What one pass over the rows gives."""

    scores: np.ndarray
    """Each row's log-probability; NaN if it is out of reach."""
    counts: np.ndarray
    """The expected counts of all the rows, laid out like the tables."""
    posteriors: np.ndarray


class Inference:
    """Exact, wherever a row's unknown cells can be summed out within its share of the work.

    The product of the tables of `nodes` is summed. Any other parent is taken as set by hand, like
    the cells in `is_set`. `work` is the products allowed for one pass over all the rows.

    The kernels number the nodes by their place in `variables`. After those, each node that is
    `asked` about gets a child of one state, whose expected counts are its posterior.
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
        self.model = model
        self.layout = Layout(model, nodes, math.inf)
        parents = {parent for node in nodes for parent in model.parents[node]}
        self._given = sorted(parents.difference(nodes))
        self.variables = self._given + [node for node in model.order if node in self.layout.start]
        self._asked = asked
        self._states = [*model.shape(self.variables), *[1] * len(asked)]
        self.codes, self.is_set = self._arrange_rows(evidence, is_set or {})
        families = self._list_families()
        self._plan = self._make_plan(families)
        self._budget = self._budget_for_a_row(families, work)
        self._scratch = new_scratch(self._plan, self._budget)

    def log_likelihoods(self, tables: Tables) -> np.ndarray:
        """Of each row's cells that are known and not set; NaN if out of reach."""
        return self._run(tables, np.zeros(len(self.codes))).scores

    def marginals(self, tables: Tables, strict: bool = True) -> np.ndarray:
        """For each row, the distributions of the nodes that were asked about, side by side.

        A row that is out of reach raises an error if `strict`, and is else NaN.
        """
        return self._posteriors(tables, sum(self.model.shape(self._asked)), strict)

    def families(self, tables: Tables) -> np.ndarray:
        """For each row, its expected counts, laid out like the tables."""
        return self._posteriors(tables, self.layout.size, strict=True)

    def draw(
        self, tables: Tables, copies: np.ndarray, rng: np.random.Generator, start: Evidence
    ) -> dict[int, np.ndarray]:
        """So many copies of each row, filled from its posterior.

        A row that is out of reach takes a step of Gibbs sampling from its first copy in `start`.
        """
        drawn = np.stack([start[node] for node in self.variables], axis=1, dtype=np.int32)
        self._run(tables, np.zeros(len(copies)), copies=copies, drawn=drawn, rng=rng)
        return dict(zip(self.variables, drawn.T, strict=True))

    def em(
        self, tables: Tables, mass: np.ndarray, refit: Callable[[Tables, bool], Tables]
    ) -> Iterator[tuple[Tables, float]]:
        """The tables after each step, and the log-likelihood before it.

        `refit` gets the expected counts, and whether some rows were out of reach and so sampled.
        """
        rng = np.random.default_rng(0)
        # Gibbs sampling starts from other rows' cells. The added 0 serves a column that has none.
        drawn = self.codes.copy()
        for cells in drawn.T:
            missing = cells < 0
            cells[missing] = rng.choice(np.append(cells[~missing], 0), missing.sum())
        copies = np.ones(len(mass), int)
        while True:
            scores, counts, _ = self._run(tables, mass, copies=copies, drawn=drawn, rng=rng)
            tables = refit(self.layout.tables(counts), bool(np.isnan(scores).any()))
            yield tables, float(scores @ mass)

    def _arrange_rows(self, evidence: Evidence, is_set: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The codes, and which of them were set, as [row, place]."""
        row_count = len(next(iter(evidence.values())))
        codes = np.zeros((row_count, len(self._states)), np.int32)
        set_cells = np.zeros(codes.shape, bool)
        for place, node in enumerate(self.variables):
            codes[:, place] = evidence.get(node, -1)
            set_cells[:, place] = is_set.get(node, False)
        set_cells[:, : len(self._given)] = True
        return codes, set_cells

    def _list_families(self) -> list[list[int]]:
        """For each place, the places of its parents and then its own."""
        place_of = {node: place for place, node in enumerate(self.variables)}
        families = [[place_of[node]] for node in self._given]
        for node in self.variables[len(self._given) :]:
            families.append([place_of[member] for member in self.model.family(node)])
        for place, node in enumerate(self._asked, len(self.variables)):
            families.append([place_of[node], place])
        return families

    def _make_plan(self, families: list[list[int]]) -> EliminationPlan:
        strides = []
        for family in families:
            shape = [self._states[member] for member in family]
            strides += [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        # A node that is given has no table, and so any start will do.
        table_starts = [self.layout.start.get(node, 0) for node in self.variables]
        asked_bounds = self.layout.size + np.cumsum([0, *self.model.shape(self._asked)])
        has_gaps = self.codes.min(axis=0, initial=0) < 0
        order = _elimination_order(families, self._states, has_gaps)
        return EliminationPlan(
            states=np.array(self._states),
            bounds=np.cumsum([0, *map(len, families)]),
            members=np.concatenate(families),
            strides=np.array(strides),
            starts=np.array([*table_starts, *asked_bounds]),
            order=order,
            rank=np.argsort(order),
            lattice_steps=_lattice_steps(len(families)),
        )

    def _budget_for_a_row(self, families: list[list[int]], work: float) -> int:
        """A row's share of the work, in products."""
        # Any one cell can always be summed out, and so can a chain of them all.
        least = 0
        for family in families:
            shape = [self._states[member] for member in family]
            least += 4 * sum(shape) * max(shape)
        share = work // max(len(self.codes), 1)
        return int(min(max(share, least), _MAX_WORK_FOR_A_ROW))

    def _posteriors(self, tables: Tables, width: int, strict: bool) -> np.ndarray:
        """For each row, its expected counts in the last `width` entries of the tables."""
        scores, _, posteriors = self._run(tables, np.ones(len(self.codes)), posterior_width=width)
        out_of_reach = np.isnan(scores)
        posteriors[out_of_reach] = np.nan
        if strict and out_of_reach.any():
            example = self.codes[out_of_reach.argmax(), : len(self.variables)]
            unknown = np.array(self.variables)[example < 0]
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
        *,
        copies: np.ndarray | None = None,
        drawn: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
        posterior_width: int = 0,
    ) -> _Pass:
        """Pass over the rows once. Given `copies`, so many draws of each row go into `drawn`."""
        messages_start = self._plan.starts[-1]
        values = np.empty(messages_start + self._budget)
        self.layout.flatten(tables, out=values[: self.layout.size])
        values[self.layout.size : messages_start] = 1  # These are the asked nodes' children.
        flows = np.zeros(len(values))
        scores = np.empty(len(mass))
        posteriors = np.empty((len(mass), posterior_width))
        if copies is None or drawn is None or rng is None:
            draw_bounds = np.zeros(len(mass) + 1, int)
            drawn = np.empty((0, 0), np.int32)
            seed = np.zeros(1, np.uint64)
        else:
            draw_bounds = np.append(0, copies.cumsum())
            seed = new_seed(rng)
        seconds_for_a_row = 2e-10 * self._budget
        for start, stop in spans(len(mass), seconds_for_a_row):
            batch = RowBatch(
                codes=self.codes[start:stop],
                is_set=self.is_set[start:stop],
                mass=mass[start:stop],
                draw_bounds=draw_bounds[start : stop + 1],
                scores=scores[start:stop],
                posteriors=posteriors[start:stop],
            )
            infer(self._plan, self._scratch, values, flows, batch, drawn, seed)
        return _Pass(scores, flows[: self.layout.size], posteriors)


def _lattice_steps(count: int) -> np.ndarray:
    """An irrational step for each node. Each time that the primes run out, pi is added."""
    rounds = np.arange(count) // len(_PRIMES)
    return np.sqrt(np.resize(_PRIMES, count)) + rounds * np.pi


def _elimination_order(
    families: Sequence[Sequence[int]], states: Sequence[int], has_gaps: np.ndarray
) -> np.ndarray:
    """The complete columns; then the others, each time the one that leaves the smallest table."""
    neighbours: dict[int, set[int]] = {node: set() for node in np.flatnonzero(has_gaps).tolist()}
    for family in families:
        members = neighbours.keys() & family
        for member in members:
            neighbours[member] |= members - {member}

    def message_size(node: int) -> int:
        return math.prod(states[other] for other in neighbours[node])

    order = np.flatnonzero(~has_gaps).tolist()
    sizes = {node: message_size(node) for node in neighbours}
    while sizes:
        node = min(sizes, key=sizes.__getitem__)
        order.append(node)
        del sizes[node]
        for other in neighbours[node]:
            if len(neighbours[node]) <= _MAX_TRACKED_NEIGHBOURS:
                neighbours[other] |= neighbours[node]
            neighbours[other] -= {node, other}
            sizes[other] = message_size(other)
    return np.array(order)
