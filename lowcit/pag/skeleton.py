"""Which pairs stay adjacent once common causes may be hidden, and what separates the others.

A DAG on the observed columns mimics ``x -> a <-> b`` by ``x -> a -> b`` and an extra arrow
``x -> b``. Such an arrow passes every test that the DAG suggests, since they are all given a.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from lowcit.evidence import Evidence
from lowcit.graphs.dags import places_of
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.protocol import Outcome, Query, as_array
from lowcit.learning.draft import Draft
from lowcit.support.progress import progress
from lowcit.support.warnings import abridged, warn

MAX_SETS_PER_EDGE = 20_000
"""With an oracle. It is every subset of 14 columns, and each further column doubles the work."""
_MAX_GUESSES = 63
"""Of which parents are colliders instead, for each arrow: every subset of six, the small first."""


class _Guess(NamedTuple):
    """A set that would separate two adjacent nodes, were some of their parents colliders."""

    a: int
    b: int
    given: tuple[int, ...]
    colliders: tuple[int, ...]


class Skeleton:
    """The learned graph's edges among the columns that may be tested."""

    def __init__(self, draft: Draft, learned: Evidence) -> None:
        self.setting = setting = draft.prior
        self.learned = learned
        # A screening takes no account of survey weights, and is trusted only beside a score.
        self._may_screen = draft.is_scored and not draft.dataset.design.weighted
        self.neighbours: list[set[int]] = [set() for _ in learned.labels]
        self.removed: dict[tuple[int, int], Decision] = {}
        self._arrows = np.array(learned.arrows, np.int64).reshape(-1, 2)
        self.allowed = setting.rules.allowed
        """[tail, head], by the knowledge and by an ordering that was given."""
        if setting.rules.order is not None:
            place = places_of(setting.rules.order)
            self.allowed = self.allowed & (place[:, None] < place)
        for tail, head in learned.arrows:
            if setting.active[tail] and setting.active[head]:
                self._join(tail, head)

    def screen(self, queries: list[Query]) -> list[Outcome]:
        """Quick answers, which may find a dependence that the full test would not."""
        tests = self.setting.tests
        if not (queries and self._may_screen):
            return tests.ask_all(queries)
        return [Outcome(*fields) for fields in tests.screen(as_array(queries)).tolist()]

    def tested_separator(self, a: int, b: int) -> tuple[int, ...] | None:
        decision = self.removed.get(pair(a, b))
        return self.learned.separating_set(a, b) if decision is None else decision.given

    def separator(self, a: int, b: int) -> tuple[int, ...]:
        """The best set for a pair that is not adjacent.

        A score's graph is a better guide than the first test of low order that happened to accept.
        """
        if pair(a, b) in self.removed or self.learned.losses is None:
            given = self.tested_separator(a, b)
            if given is not None:
                return given
        return self._minimum_separator(a, b)

    def prune_triangles(self) -> None:
        """Test each arrow given minimum separators, as if parents of both ends were colliders."""
        setting = self.setting
        guesses = [guess for a, b in self._optional_edges() for guess in self._guesses(a, b)]
        outcomes = self.screen([(*guess.given, guess.a, guess.b) for guess in guesses])
        accepted = {
            guess: outcome
            for guess, outcome in zip(guesses, outcomes, strict=True)
            if outcome.independent
        }
        for guess in sorted(accepted, key=lambda guess: -accepted[guess].p_value):
            a, b, given, colliders = guess
            common = self.neighbours[a] & self.neighbours[b]
            if b not in self.neighbours[a] or not common.issuperset(colliders):
                continue
            # A test that merely lacks power would accept given the collider too.
            opened = [(*given, node, a, b) for node in colliders if len(given) < setting.max_order]
            if not any(outcome.independent for outcome in setting.tests.ask_all(opened)):
                self._remove(a, b, Decision(Reason.INDEPENDENT, given, accepted[guess]))

    def _guesses(self, a: int, b: int) -> Iterator[_Guess]:
        parents = self.learned.parents
        common = self.neighbours[a] & self.neighbours[b]
        suspects = sorted(common.intersection(parents[a] + parents[b]))
        for colliders in itertools.islice(_subsets(suspects, 1, len(suspects)), _MAX_GUESSES):
            given = self._minimum_separator(a, b, colliders)
            if len(given) <= self.setting.max_order and set(colliders).isdisjoint(given):
                yield _Guess(a, b, given, colliders)

    def prune_exhaustively(self) -> None:
        """With a test that is never wrong, keep just the pairs that no set separates."""
        setting = self.setting
        allowed = self.allowed
        required = {pair(*arrow) for arrow in setting.rules.required_arrows}
        for a, b in itertools.combinations(setting.active.nonzero()[0].tolist(), 2):
            given = None if (a, b) in required else self.tested_separator(a, b)
            if given is None and (allowed[a, b] or allowed[b, a]):
                self._join(a, b)
            elif given is not None and b in self.neighbours[a]:
                self._remove(a, b, Decision(Reason.INDEPENDENT, given))
        edges = self._optional_edges()
        unfinished = []
        show = setting.tests.workers.show_progress
        for a, b in progress(edges, label="Separating", show=show, total=len(edges)):
            if not self._search(a, b):
                unfinished.append(f"{self.learned.labels[a]!r} and {self.learned.labels[b]!r}")
        if unfinished:
            warn(
                f"These pairs stay adjacent after {MAX_SETS_PER_EDGE:,} tests each, though a "
                f"larger set may separate them: {abridged(unfinished, '; ')}."
            )

    def _search(self, a: int, b: int) -> bool:
        """Remove the edge if some set separates its ends; whether that could be settled."""
        pool = self._narrowed(a, b, min(self._reach(a, b), self._reach(b, a), key=len))
        sets = _subsets(pool, 0, int(min(len(pool), self.setting.max_order)))
        for given in itertools.islice(sets, MAX_SETS_PER_EDGE):
            outcome = self.setting.tests.ask(a, b, given)
            if outcome.independent:
                self._remove(a, b, Decision(Reason.INDEPENDENT, given, outcome))
                return True
        return next(sets, None) is None

    def _reach(self, start: int, other: int) -> list[int]:
        """Possible-D-SEP: the ends of the paths from `start` whose inner nodes may be colliders."""
        steps = [(start, node) for node in self.neighbours[start] - {other}]
        seen = set(steps)
        while steps:
            before, node = steps.pop()
            for after in self.neighbours[node] - {start, before}:
                if (node, after) not in seen and self._may_collide(before, node, after):
                    seen.add((node, after))
                    steps.append((node, after))
        return sorted({node for _, node in seen} - {other})

    def _may_collide(self, a: int, middle: int, b: int) -> bool:
        return b in self.neighbours[a] or middle not in (self.tested_separator(a, b) or ())

    def _narrowed(self, a: int, b: int, pool: list[int]) -> list[int]:
        """The part of the pool that is in the Markov blankets of both ends, within that part.

        If a set separates two nodes, so does a subset of the blanket of either.
        """
        ask = self.setting.tests.ask
        while len(pool) <= self.setting.max_order:
            kept = list(pool)
            for node in pool:
                others = [other for other in kept if other != node]
                if ask(a, node, [*others, b]).independent or ask(b, node, [*others, a]).independent:
                    kept = others
            if kept == pool:
                break
            pool = kept
        return pool

    def _minimum_separator(self, a: int, b: int, left_out: Collection[int] = ()) -> tuple[int, ...]:
        """In the learned DAG, without the pair's edge and the arrows into it from `left_out`."""
        arrows = self._arrows
        if left_out or self.learned.adjacent(a, b):
            tails, heads = arrows.T
            cut_off = np.zeros(len(self.neighbours), bool)
            cut_off[[a, b, *left_out]] = True
            arrows = arrows[~(cut_off[tails] & ((heads == a) | (heads == b)))]
        return self.setting.minimum_separator(arrows, a, b)

    def _optional_edges(self) -> list[tuple[int, int]]:
        required = self.setting.rules.required
        return [
            (a, b)
            for a, near in enumerate(self.neighbours)
            for b in sorted(near)
            if a < b and a not in required[b] and b not in required[a]
        ]

    def _join(self, a: int, b: int) -> None:
        self.neighbours[a].add(b)
        self.neighbours[b].add(a)

    def _remove(self, a: int, b: int, decision: Decision) -> None:
        self.neighbours[a].remove(b)
        self.neighbours[b].remove(a)
        self.removed[pair(a, b)] = decision


def _subsets(nodes: list[int], smallest: int, largest: int) -> Iterator[tuple[int, ...]]:
    for size in range(smallest, largest + 1):
        yield from itertools.combinations(nodes, size)
