"""Columns that other columns determine."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import entr

from lowcit.data import Dataset
from lowcit.data._layout import MISSING
from lowcit.data.columns import FEW_VALUES
from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.families import Features
from lowcit.graphs.dags import arrows_of, nearest_order, pairs_in, places_of
from lowcit.graphs.knowledge import Rules
from lowcit.independence.low_order import LowOrder

_MAX_PARTS = 12
_NEARLY_DETERMINED = 2.0
"""The information, in nats, of two features that correlate by 0.99."""


def is_function(dataset: Dataset, sources: list[int], node: int) -> bool:
    """Whether the sources' states determine the node's, on enough rows to be no accident."""
    if dataset.binned[[*sources, node]].any():
        return False
    codes, mass = dataset.codes[[*sources, node]], dataset.design.mass
    if codes.max(initial=0) == MISSING:
        complete = (codes != MISSING).all(axis=0)
        codes, mass = codes.compress(complete, axis=1), mass[complete]
    cells, size = np.zeros(len(mass), np.int64), 1
    for states, column in zip(dataset.states[sources].tolist(), codes, strict=False):
        cells, size = cells * states + column, size * states
        if size > len(mass):
            cells, seen = pd.factorize(cells)
            size = len(seen)
    state_of = np.full(size, -1)
    state_of[cells] = codes[-1]
    if (state_of[cells] != codes[-1]).any():
        return False
    filled = (state_of >= 0).sum()
    enough = mass.sum() >= MIN_ROWS_PER_STATE * filled
    if len(sources) > 1:  # among the many cells of several columns, a few rows stand apart by luck
        enough &= mass @ (codes[-1] > 0) - (state_of > 0).sum() >= MIN_ROWS_PER_STATE
    return bool(enough and filled > 1)


def find_derived(families: Features, low_order: LowOrder, rules: Rules) -> dict[int, list[int]]:
    """The copies, the codes for each combination of a few columns, and the exact sums.

    No test or score can tell such a column from its sources, and it would take some of their
    arrows at random. So it hangs from them as a leaf, unless the knowledge treats it otherwise.
    """
    finder = _Finder(families, low_order, rules)
    finder.add_recodings()
    finder.add_sums()
    return finder.derived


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
        spare = set(parents[node]).intersection(parts) - set(rules.required[node])
        if len(spare) < 2 or not rules.allowed[total, node]:
            continue
        others = set(parents[node]) - spare | {total}
        rivals = [parents[node], sorted(others), *(sorted(others | {part}) for part in spare)]
        changed = parents.copy()
        changed[node] = max(rivals, key=partial(score, node))
        if nearest_order(range(len(parents)), arrows_of(changed)):
            parents = changed
    return parents


class _Finder:
    def __init__(self, families: Features, low_order: LowOrder, rules: Rules) -> None:
        self.dataset, self.low_order, self.rules = families.dataset, low_order, rules
        self.counted = families.counted
        self.derived: dict[int, list[int]] = {}
        self.place = None if rules.order is None else places_of(rules.order)
        self.in_required = set(itertools.chain.from_iterable(rules.required_arrows))

    def add_recodings(self) -> None:
        may_determine, states = defaultdict(list), self.dataset.states
        for node, part in self._may_determine():
            may_determine[node].append(part)
        for node in sorted(may_determine, key=lambda node: (states[node], self._seniority(node))):
            parts = [part for part in may_determine[node] if part not in self.derived]
            parts = sorted(parts, key=self._seniority)[:_MAX_PARTS]
            choices = (list(c) for size in (1, 2, 3) for c in itertools.combinations(parts, size))
            if found := next((own for own in choices if self._recodes(node, own)), None):
                self.derived[node] = found

    def add_sums(self) -> None:
        for relation in self.dataset.linear_relations:
            copies = {node: own[0] for node, own in self.derived.items() if len(own) == 1}
            terms = {copies.get(node, node): weight for node, weight in relation.items()}
            positive = sum(weight > 0 for weight in terms.values())
            alone = [n for n in terms if (positive if terms[n] > 0 else len(terms) - positive) == 1]
            juniors = sorted(terms, key=self._seniority, reverse=True)
            # A total is the one term whose sign differs from all the others'.
            for node in [*alone, *juniors] if self.place is None else juniors[:1]:
                sources = sorted(terms.keys() - {node})
                if len(sources) > 1 and node not in self.derived and self._may_hang(node, sources):
                    families = self.derived | {node: sources}
                    arrows = [(source, head) for head in families for source in families[head]]
                    if nearest_order(range(len(self.dataset.kinds)), arrows):
                        self.derived[node] = sources
                        break

    def _may_determine(self) -> Iterable[tuple[int, int]]:
        """The pairs (a, b) in which a says about as much of b as there is to say."""
        dataset, found = self.dataset, self.low_order
        needed = np.full(len(dataset.kinds), _NEARLY_DETERMINED)
        plain, margins = dataset.source.design.plain, []
        for node in (nodes := (self.counted & dataset.active).nonzero()[0].tolist()):
            if plain and node in dataset.source.columns:
                margins.append(dataset.source.columns[node].counts)
            else:
                margin = np.bincount(dataset.codes[node], dataset.design.mass)
                margins.append(margin[: dataset.states[node]])
        if nodes:
            owners, cases = np.repeat(nodes, list(map(len, margins))), np.concatenate(margins)
            shares = cases / np.maximum(np.bincount(owners, cases), 1e-300)[owners]
            needed[nodes] = np.bincount(owners, entr(shares))[nodes]
        # Missing cells and repeats leave the two estimates on different rows.
        rough = (
            dataset.counts.incomplete[: len(needed)]
            | (dataset.design.repeats > 1)
            | (dataset.design.weighted)
        )
        a, b = pairs_in(found.adjacent)
        enough = found.strength[a, b] >= np.where(rough[a] | rough[b], 0.7, 0.999) * needed[b]
        return zip(a[enough].tolist(), b[enough].tolist(), strict=True)

    def _seniority(self, node: int) -> tuple[Hashable, ...]:
        """Which of two copies is the source.

        It is the earlier in a given ordering; else the one that knowledge names, that is not mostly
        missing, or that has more values or the shorter label.
        """
        if self.place is not None:
            return (self.place[node],)
        rules, dataset = self.rules, self.dataset
        known = node not in self.in_required, rules.tier[node] if (rules.tier >= 0).all() else 0
        absent = (
            2 * dataset.design.counts @ (dataset.codes[node] == MISSING)
            > dataset.design.counts.sum()
        )
        values = (
            dataset.measurements[node].distinct if dataset.binned[node] else dataset.states[node]
        )
        return (
            *known,
            not rules.exogenous[node],
            absent,
            -values,
            len(str(dataset.labels[node])),
            node,
        )

    def _may_hang(self, node: int, sources: list[int]) -> bool:
        """Whether the knowledge lets the sources take over every arrow that the node could have."""
        allowed, outside = self.rules.allowed, np.ones(len(self.rules.allowed), bool)
        outside[[node, *sources]] = False
        if node in self.in_required or self.dataset.filter_of[node] >= 0:
            return False
        effects = [source for source in sources if not self.rules.exogenous[source]]
        outgoing = allowed[sources] >= allowed[node]
        incoming = allowed.T[effects] >= allowed.T[node]
        taken_over = outgoing[:, outside].all() and incoming[:, outside].all()
        return bool(taken_over and allowed[sources, node].all())

    def _recodes(self, node: int, sources: list[int]) -> bool:
        dataset = self.dataset
        binned = dataset.binned[[node, *sources]]
        if binned.any() and not (len(sources) == 1 and binned.all()):
            return False
        if not binned.any() and math.prod(dataset.states[sources].tolist()) != dataset.states[node]:
            return False
        if (len(sources) == 1 or self.place is not None) and any(
            self._seniority(source) > self._seniority(node) for source in sources
        ):
            return False
        present = dataset.design.mass @ (dataset.codes[node] != MISSING)
        if (
            not self._may_hang(node, sources)
            or (2 * self.low_order.rows[sources, node] < present).any()
        ):
            return False
        if binned.any():
            return self._is_monotone(sources[0], node)
        determines = all(is_function(dataset, [node], source) for source in sources)
        return determines and is_function(dataset, sources, node)

    def _is_monotone(self, source: int, node: int) -> bool:
        """Whether one measurement is the other in other units, however curved or rounded."""
        first, second = self.dataset.measurements[source], self.dataset.measurements[node]
        shared = ~np.isnan(first.ranks + second.ranks)
        if shared.sum() < FEW_VALUES or second.distinct < min(FEW_VALUES, first.distinct):
            return False
        ours, theirs = first.ranks[shared], second.ranks[shared]
        # Rounding ties some rows in either column, but puts no two in opposite orders.
        return any((np.diff(own[np.lexsort([own, ours])]) >= 0).all() for own in (theirs, -theirs))
