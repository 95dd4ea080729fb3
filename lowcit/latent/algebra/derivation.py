"""Deriving a model's constraints from its graph: all of them if it is small, else local ones."""

import itertools
import math
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from lowcit.graphs.separators import SINK, SOURCE, cheapest_cut
from lowcit.latent.algebra.constraint import Constraint, InstrumentalInequality, RankConstraint
from lowcit.latent.algebra.margins import MarginSearch
from lowcit.latent.algebra.separation import CutGraph, mask_of, members, union
from lowcit.latent.model import LatentModel, as_model
from lowcit.support.arguments import check_count

MAX_CONSTRAINTS = 2_000
_WIDEST_MARGIN = 8
_MIN_MARGIN = 4
_MAX_WHOLE_CELLS = 1_024


class Derivation(NamedTuple):
    constraints: tuple[Constraint, ...]
    exhaustive: bool


def constraints(model: Any, *, max_constraints: int = MAX_CONSTRAINTS) -> list[Constraint]:
    """The constraints that a model's graph puts on its observed table.

    Each has a `kind` ("independence", "rank", "verma" or "inequality"), prints in words, and
    gives its `polynomials()`. They need not define the model; see `coverage`.

    With up to 4 observed variables, or up to 8 and 1,024 cells, the list holds every constraint
    of these kinds that no other plainly implies. A larger model gets independences between pairs,
    nearest first, and the other kinds on small groups within each district, up to
    `max_constraints` in all.

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    max_constraints : int
        The most that are derived.

    Returns
    -------
    list of RankConstraint and InstrumentalInequality
        The equations first.

    Examples
    --------
    >>> constraints(LatentModel.naive_bayes(2, {"A": 3, "B": 3}))
    [the table of A against B has rank at most 2]
    """
    limit = check_count(max_constraints, "max_constraints")
    return list(derive(as_model(model), limit).constraints)


def is_small(model: LatentModel) -> bool:
    """Whether all the constraints are searched for, rather than local ones."""
    observed = len(model.visible)
    return observed <= _MIN_MARGIN or (
        observed <= _WIDEST_MARGIN and model.cells(model.visible) <= _MAX_WHOLE_CELLS
    )


@lru_cache(maxsize=32)
def derive(model: LatentModel, limit: int) -> Derivation:
    search, graph = MarginSearch(model), Projection(model)
    inequalities = list(itertools.islice(graph.instruments(limit), -(-limit // 10)))
    if is_small(model):
        found: tuple[Constraint, ...] = (*search.constraints(list(model.visible)), *inequalities)
        return Derivation(found[:limit], len(found) <= limit and not search.cut_short)

    # Pairs get the room that is left, and no less than half of it if they need that much.
    pairs = list(itertools.islice(graph.independences(2 * limit), limit))
    room = limit - len(inequalities)
    local: dict[Constraint, None] = {}
    for margin in _interleave([graph.margins(district) for district in model.districts()]):
        if search.spent or len(local) >= room - min(len(pairs), room // 2):
            break
        local |= {c: None for c in search.constraints(margin) if c.kind != "independence"}
    ranks = list(local)[:room]
    return Derivation((*pairs[: room - len(ranks)], *ranks, *inequalities), exhaustive=False)


def _interleave(streams: list[Iterator[list[int]]]) -> Iterator[list[int]]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))


class Projection:
    """The graph as its observed nodes see it, through the hidden ones."""

    def __init__(self, model: LatentModel) -> None:
        self._model, self._graph = model, CutGraph.around(model, model.visible)
        self._place = {node: at for at, node in enumerate(model.order)}
        arrows = [(self._place[p], self._place[n]) for n in model.order for p in model.parents[n]]
        self._arrows = np.array(arrows, np.int64).reshape(-1, 2)
        self._cost = np.full(len(model.nodes), np.inf)
        for node in model.visible:
            self._cost[self._place[node]] = math.log(model.sizes[node] + 0.01)

        visible, sources = self._graph.margin, self._graph.sources
        reaches = dict.fromkeys(sources, 0)
        for node in model.visible:
            for source in members(sources[node]):
                reaches[source] |= 1 << node
        self._siblings = {n: union(reaches, sources[n] & ~visible) for n in model.visible}
        self._adjacent = {
            n: sources[n] & visible | reaches[n] | self._siblings[n] | 1 << n for n in model.visible
        }

    def independences(self, attempts: int) -> Iterator[RankConstraint]:
        """Pairs, each given the separator with the fewest joint states."""
        pairs = itertools.islice(self._distant_pairs(), attempts)
        return filter(None, itertools.starmap(self.independence, pairs))

    def independence(self, x: int, y: int) -> RankConstraint | None:
        if not self.may_be_separated(x, y) or (given := self._separator(x, y)) is None:
            return None
        labels = self._model.labels
        return RankConstraint(self._model, labels([x]), labels([y]), labels(given))

    def may_be_separated(self, x: int, y: int) -> bool:
        return not self._adjacent[x] >> y & 1

    def instruments(self, attempts: int) -> Iterator[InstrumentalInequality]:
        """Pairs that nothing separates until the arrows out of a treatment are cut."""
        for z, x, y in itertools.islice(self._triples(), attempts):
            affected = self._graph.descendants(x) | 1 << x
            if affected >> z & 1 or self._separator(z, y) is not None:
                continue
            if (given := self._separator(z, y, cut=x, barred=list(members(affected)))) is not None:
                labels = self._model.labels
                instrument, treatment, outcome = labels([z, x, y])
                yield InstrumentalInequality(
                    self._model, instrument, treatment, outcome, labels(given)
                )

    def margins(self, district: list[int]) -> Iterator[list[int]]:
        """Small groups of a district's observed nodes, until every two have been in one."""
        skeleton = nx.Graph((p, n) for n in district for p in self._model.parents[n])
        walk = nx.dfs_preorder_nodes(skeleton, district[0]) if len(district) > 1 else []
        inside = mask_of(district) & self._graph.margin
        ring = [node for node in walk if inside >> node & 1]
        hidden = members(mask_of(district) & ~inside)
        states = min(self._model.shape(hidden), default=1)
        met = dict.fromkeys(ring, 0)
        for gap in range(1, len(ring) // 2 + 1):
            for at, node in enumerate(ring):
                if not met[node] >> ring[(at + gap) % len(ring)] & 1:
                    steps = [k * stride for stride in (gap, 1) for k in range(_WIDEST_MARGIN)]
                    order = list(dict.fromkeys(ring[(at + step) % len(ring)] for step in steps))
                    if margin := self._margin(order, states):
                        for member in members(margin & inside):
                            met[member] |= margin
                        yield list(members(margin))

    def _margin(self, candidates: list[int], states: int) -> int:
        """Enough of the candidates for a rank above `states`, with the parents that they need."""
        visible, sources = self._graph.margin, self._graph.sources
        margin = 0
        for count in range(2, len(candidates) + 1):
            group = candidates[:count]
            wider = mask_of(group) | union(sources, mask_of(group)) & visible
            if wider.bit_count() > _WIDEST_MARGIN:
                break
            margin = wider
            narrowest = min(self._model.cells(group[::2]), self._model.cells(group[1::2]))
            if margin.bit_count() >= _MIN_MARGIN and narrowest > states:
                break
        # A parent that lies between two members is fixed given its own parents.
        between = mask_of(n for n in members(margin) if self._graph.ancestors(sources[n]) & margin)
        wider = margin | union(sources, between) & visible
        return wider if wider.bit_count() < _WIDEST_MARGIN else margin

    def _distant_pairs(self) -> Iterator[tuple[int, int]]:
        """Pairs that are not adjacent, nearest first, and last those that nothing connects."""
        reached, frontier = dict(self._adjacent), dict(self._adjacent)
        visible = self._graph.margin
        while unfinished := [node for node, mask in reached.items() if mask != visible]:
            for x in unfinished:
                frontier[x] = union(self._adjacent, frontier[x]) & ~reached[x]
            stuck = not any(frontier[x] for x in unfinished)
            for x in unfinished:
                fresh = visible & ~reached[x] if stuck else frontier[x]
                reached[x] |= fresh
                yield from ((x, y) for y in members(fresh >> x << x))

    def _triples(self) -> Iterator[tuple[int, int, int]]:
        """A treatment and an outcome with a hidden common cause, and a neighbour of the first."""
        for y in self._model.visible:
            for x in members(self._siblings[y] & self._graph.ancestors(1 << y) & ~(1 << y)):
                yield from ((z, x, y) for z in members(self._adjacent[x] & ~self._adjacent[y]))

    def _separator(
        self, x: int, y: int, cut: int | None = None, barred: Collection[int] = ()
    ) -> list[int] | None:
        """The cheapest observed separator, ignoring the arrows out of `cut`."""
        roles, cost = np.zeros(len(self._cost), np.int8), self._cost.copy()
        roles[self._place[x]], roles[self._place[y]] = SOURCE, SINK
        cost[[self._place[node] for node in (x, y, *barred)]] = np.inf
        arrows = (
            self._arrows if cut is None else self._arrows[self._arrows[:, 0] != self._place[cut]]
        )
        found = cheapest_cut(arrows, roles, cost)
        return None if found is None else sorted(self._model.order[at] for at in found)
