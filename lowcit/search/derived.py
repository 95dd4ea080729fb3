"""Columns that other columns determine."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from lowcit.data import Dataset
from lowcit.data._layout import MISSING
from lowcit.data.columns import FEW_VALUES
from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.families import Features
from lowcit.graphs.dags import arrows_of, nearest_order, pairs_in, places_of
from lowcit.graphs.knowledge import Rules
from lowcit.independence.low_order import LowOrder
from lowcit.support.switches import Switch

_MAX_SUSPECTS = 12
"""The columns that are tried as the sources of one, which gives under 300 sets of them."""
_MAX_SOURCES = 3
"""Of a code for each combination of other columns, such as a cell of an experiment's design."""
_NEARLY_DETERMINED = 2.0
"""The information, in nats, of two features that correlate by 0.99."""
_ALL_OF_IT = 0.999
"""The share of a column's entropy that a column which determines it shows, but for rounding."""
_MOST_OF_IT = 0.7
"""The same where gaps, weights or repeats leave the two estimates on different rows."""

RECODINGS = Switch("recodings", "A copy or a recoding of other columns takes no other arrows.")
EXACT_SUMS = Switch("exact sums", "An exact sum of other columns is made their child.")


def is_function(dataset: Dataset, sources: list[int], node: int) -> bool:
    """Whether the sources' states determine the node's, on enough rows to be no accident."""
    if dataset.binned[[*sources, node]].any():
        return False
    codes = dataset.codes[[*sources, node]]
    mass = dataset.design.mass
    if codes.max(initial=0) == MISSING:
        complete = (codes != MISSING).all(axis=0)
        codes = codes.compress(complete, axis=1)
        mass = mass[complete]
    node_codes = codes[-1]
    cells, size = _joint_cells(codes[:-1], dataset.states[sources].tolist())
    state_of_cell = np.full(size, -1)
    state_of_cell[cells] = node_codes
    if (state_of_cell[cells] != node_codes).any():
        return False
    filled = (state_of_cell >= 0).sum()
    if filled < 2 or mass.sum() < MIN_ROWS_PER_STATE * filled:
        return False
    # Among the many cells of several columns, a few rows of the rarer states stand apart by luck.
    beyond_luck = mass @ (node_codes > 0) - (state_of_cell > 0).sum()
    return len(sources) == 1 or bool(beyond_luck >= MIN_ROWS_PER_STATE)


def _joint_cells(codes: np.ndarray, states: list[int]) -> tuple[np.ndarray, int]:
    """Each row's joint state of these columns, and a bound on those numbers."""
    cells = np.zeros(codes.shape[1], np.int64)
    size = 1
    for column, count in zip(codes, states, strict=True):
        cells = cells * count + column
        size *= count
        if size > len(cells):
            cells, seen = pd.factorize(cells)
            size = len(seen)
    return cells, size


def find_derived(features: Features, low_order: LowOrder, rules: Rules) -> dict[int, list[int]]:
    """The copies, the codes for each combination of a few columns, and the exact sums.

    No test or score can tell such a column from its sources, and it would take some of their
    arrows at random. So it becomes their child and a leaf, unless the knowledge treats it
    otherwise.
    """
    finder = _DerivedFinder(features, low_order, rules)
    finder.add_recodings()
    finder.add_sums()
    return finder.derived


def order_with_derived(
    order: list[int], parents: Sequence[list[int]], derived: Mapping[int, list[int]]
) -> list[int]:
    """The ordering with each derived column after its sources."""
    if not derived:
        return order
    arrows = arrows_of(derived.get(node, family) for node, family in enumerate(parents))
    others = [node for node in order if node not in derived]
    nearest = nearest_order([*others, *derived], arrows)
    assert nearest is not None, "a derived column closed a cycle"
    return nearest


def with_totals_for_parts(
    parents: list[list[int]],
    totals: dict[int, list[int]],
    rules: Rules,
    score: Callable[[int, list[int]], int],
) -> list[list[int]]:
    """The graph with a total in place of its parts, or all but one, wherever that scores higher.

    Beside its parts a total gains nothing, so no single step of a search would get there.
    """
    parents = list(parents)
    for (total, parts), node in itertools.product(totals.items(), range(len(parents))):
        replaceable = set(parents[node]).intersection(parts) - set(rules.required[node])
        if len(replaceable) < 2 or not rules.allowed[total, node]:
            continue
        with_total = (set(parents[node]) - replaceable) | {total}
        rivals = [parents[node], sorted(with_total)]
        rivals += [sorted(with_total | {part}) for part in replaceable]
        changed = parents.copy()
        changed[node] = max(rivals, key=partial(score, node))
        if nearest_order(range(len(parents)), arrows_of(changed)):
            parents = changed
    return parents


class _DerivedFinder:
    """Gathers the derived columns one by one, since a source may not be derived itself."""

    def __init__(self, features: Features, low_order: LowOrder, rules: Rules) -> None:
        self.dataset = features.dataset
        self.counted = features.counted
        self.low_order = low_order
        self.rules = rules
        self.derived: dict[int, list[int]] = {}
        self.place = None if rules.order is None else places_of(rules.order)
        self.in_required = set(itertools.chain.from_iterable(rules.required_arrows))

    def add_recodings(self) -> None:
        determined_by = defaultdict(list)
        for node, other in self._may_determine():
            determined_by[node].append(other)
        states = self.dataset.states
        for node in sorted(determined_by, key=lambda node: (states[node], self._seniority(node))):
            suspects = [other for other in determined_by[node] if other not in self.derived]
            suspects = sorted(suspects, key=self._seniority)[:_MAX_SUSPECTS]
            sources = next(filter(partial(self._recodes, node), _small_sets(suspects)), None)
            if sources and RECODINGS.is_on():
                self.derived[node] = sources

    def add_sums(self) -> None:
        for relation in self.dataset.linear_relations:
            originals = {
                node: sources[0] for node, sources in self.derived.items() if len(sources) == 1
            }
            terms = {originals.get(node, node): weight for node, weight in relation.items()}
            for node in self._possible_totals(terms):
                parts = sorted(terms.keys() - {node})
                if self._may_be_total(node, parts) and EXACT_SUMS.is_on():
                    self.derived[node] = parts
                    break

    def _possible_totals(self, terms: dict[int, float]) -> list[int]:
        """The likeliest first: a total is the one term whose sign differs from all the others'."""
        juniors = sorted(terms, key=self._seniority, reverse=True)
        if self.place is not None:
            return juniors[:1]
        signs = [weight > 0 for weight in terms.values()]
        odd_ones = [node for node, weight in terms.items() if signs.count(weight > 0) == 1]
        return odd_ones + juniors

    def _may_be_total(self, node: int, parts: list[int]) -> bool:
        if len(parts) < 2 or node in self.derived or not self._may_be_leaf(node, parts):
            return False
        families = self.derived | {node: parts}
        arrows = [(source, head) for head, sources in families.items() for source in sources]
        return bool(nearest_order(range(len(self.dataset.kinds)), arrows))

    def _may_determine(self) -> Iterable[tuple[int, int]]:
        """The pairs (a, b) in which a says about as much of b as there is to say."""
        dataset = self.dataset
        entropies = self._entropies()
        inexact_rows = dataset.design.repeated or dataset.design.weighted
        inexact = dataset.counts.incomplete[: len(entropies)] | inexact_rows
        a, b = pairs_in(self.low_order.adjacent)
        share = np.where(inexact[a] | inexact[b], _MOST_OF_IT, _ALL_OF_IT)
        enough = self.low_order.strength[a, b] >= share * entropies[b]
        return zip(a[enough].tolist(), b[enough].tolist(), strict=True)

    def _entropies(self) -> np.ndarray:
        """What there is to say of each column, in nats."""
        entropies = np.full(len(self.dataset.kinds), _NEARLY_DETERMINED)
        nodes = np.flatnonzero(self.counted & self.dataset.active).tolist()
        entropies[nodes] = self.dataset.entropies(nodes)
        return entropies

    def _seniority(self, node: int) -> tuple[Hashable, ...]:
        """Of two copies, the one with the lower key is the source.

        It is the earlier in a given ordering; else the one that knowledge names, that is not mostly
        missing, or that has more values or the shorter label.
        """
        if self.place is not None:
            return (self.place[node],)
        rules = self.rules
        dataset = self.dataset
        cases = dataset.design.counts
        tier = rules.tier[node] if (rules.tier >= 0).all() else 0
        mostly_missing = 2 * cases @ (dataset.codes[node] == MISSING) > cases.sum()
        distinct = dataset.states[node]
        if dataset.binned[node]:
            distinct = dataset.measurements[node].distinct
        return (
            node not in self.in_required,
            tier,
            not rules.exogenous[node],
            mostly_missing,
            -distinct,
            len(str(dataset.labels[node])),
            node,
        )

    def _may_be_leaf(self, node: int, sources: list[int]) -> bool:
        """Whether the knowledge lets the sources take over every arrow that the node could have."""
        if node in self.in_required or self.dataset.filter_of[node] >= 0:
            return False
        allowed = self.rules.allowed
        outside = np.ones(len(allowed), bool)
        outside[[node, *sources]] = False
        with_causes = [source for source in sources if not self.rules.exogenous[source]]
        take_outgoing = allowed[sources] >= allowed[node]
        take_incoming = allowed.T[with_causes] >= allowed.T[node]
        taken_over = take_outgoing[:, outside].all() and take_incoming[:, outside].all()
        return bool(taken_over and allowed[sources, node].all())

    def _recodes(self, node: int, sources: list[int]) -> bool:
        """Whether the node and the sources determine each other, and it may be made their leaf."""
        dataset = self.dataset
        binned = dataset.binned[[node, *sources]]
        if binned.any():
            possible = len(sources) == 1 and binned.all()
        else:
            possible = math.prod(dataset.states[sources].tolist()) == dataset.states[node]
        if not possible or self._outranks(node, sources) or not self._may_be_leaf(node, sources):
            return False
        present = dataset.design.mass @ (dataset.codes[node] != MISSING)
        if (2 * self.low_order.rows[sources, node] < present).any():
            return False
        if binned.any():
            return self._is_monotone(sources[0], node)
        determines = all(is_function(dataset, [node], source) for source in sources)
        return determines and is_function(dataset, sources, node)

    def _outranks(self, node: int, sources: list[int]) -> bool:
        """Whether the node should be the source. Only a given ordering puts it before several."""
        if len(sources) > 1 and self.place is None:
            return False
        return any(self._seniority(source) > self._seniority(node) for source in sources)

    def _is_monotone(self, source: int, node: int) -> bool:
        """Whether one measurement is the other in other units, however curved or rounded."""
        original = self.dataset.measurements[source]
        copy = self.dataset.measurements[node]
        shared = ~np.isnan(original.ranks + copy.ranks)
        if shared.sum() < FEW_VALUES or copy.distinct < min(FEW_VALUES, original.distinct):
            return False
        ranks = original.ranks[shared]
        return _never_falls(ranks, copy.ranks[shared]) or _never_falls(ranks, -copy.ranks[shared])


def _never_falls(along: np.ndarray, values: np.ndarray) -> bool:
    """Rounding ties some rows in either column, but puts no two in opposite orders."""
    return bool((np.diff(values[np.lexsort([values, along])]) >= 0).all())


def _small_sets(nodes: list[int]) -> Iterator[list[int]]:
    for size in range(1, _MAX_SOURCES + 1):
        yield from map(list, itertools.combinations(nodes, size))
