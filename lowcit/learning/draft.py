"""The two values that pass between the stages of `learn`: the `Prior`, and then the `Draft`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Counts
from lowcit.families import Features
from lowcit.graphs.knowledge import Knowledge
from lowcit.independence.decisions import Leak
from lowcit.independence.refinement import Setting, TestedGraph, as_parents
from lowcit.learning.options import Options
from lowcit.learning.run import Run

Losses = Mapping[tuple[int, int], tuple[float, float]]
"""For each arrow (tail, head), the nats of score lost without its edge, and with it reversed."""


@dataclass(frozen=True)
class Prior(Setting):
    """A table after the tests of order 0 and 1, with all else that is known before an ordering.

    Only two of its parts ever change: `tests` keeps and counts its answers, and `run.rng` moves on.
    """

    run: Run
    features: Features
    knowledge: Knowledge
    derived: Mapping[int, list[int]]
    """The columns that others determine, each with those sources. They are not active."""
    totals: tuple[int, ...]
    """The derived columns that may be causes, since a sum can act where no part of it does."""

    @property
    def dataset(self) -> Dataset:
        return self.features.dataset

    @property
    def options(self) -> Options:
        return self.run.options

    @property
    def has_p_values(self) -> bool:
        """False for a test that only says yes or no."""
        return not np.isnan(self.low_order.p_value).all()

    def with_features(self, features: Features) -> "Prior":
        """With features that have other products or moments, which the tests then use too."""
        return replace(self, features=features, tests=self.tests.with_features(features))

    def with_only(self, possible: np.ndarray) -> "Prior":
        """For a search that may draw only these arrows, which are [tail, head]."""
        return replace(self, rules=replace(self.rules, allowed=self.rules.allowed & possible))

    def with_causal_totals(self, parents: Sequence[Sequence[int]]) -> "Prior":
        """With each total active if, in this graph, it has a child that is not derived."""
        if not self.totals:
            return self
        active = self.active.copy()
        for child, family in enumerate(parents):
            if child not in self.derived:
                active[[parent for parent in family if parent in self.totals]] = True
        return replace(self, active=active)


@dataclass(frozen=True)
class ScoreInputs:
    """What the built-in score settled on during a search, so that a later one scores alike."""

    counts: Counts
    """Of all the rows, with their missing cells filled."""
    causes: Mapping[int, list[int]]
    """The counted columns that may follow a sum of causes, each with those."""


@dataclass(frozen=True)
class Draft(TestedGraph):
    """A learned graph on numbered columns. A refinement returns a new one, which keeps these true:

    - `order` is a topological order of `parents`.
    - Every arrow has an entry in `decisions`. So has a pair that lost its arrow, to say why.
    - If there was a score, every arrow has `losses`, unless its head is derived.
    """

    prior: Prior
    history: tuple[float, ...] = ()
    """The search's best fitness at its start and after each generation."""
    losses: Losses = field(default_factory=dict)
    """Empty if there was no score."""
    cut_short: bool = False
    """Whether the search ran out of effort while it was still gaining."""
    score_inputs: ScoreInputs | None = None
    """None unless the score is the built-in one."""
    leaks: tuple[Leak, ...] = ()
    """The dependences that are no edges. They have no entry in `decisions`."""

    @property
    def measured(self) -> TestedGraph:
        """The graph with an arrow for each leak too, which holds all that the rows depend on."""
        if not self.leaks:
            return self
        parents = [list(family) for family in self.parents]
        for leak in self.leaks:
            parents[leak.head].append(leak.tail)
        return TestedGraph(self.order, as_parents(parents), self.decisions)

    @property
    def dataset(self) -> Dataset:
        return self.prior.dataset

    @property
    def is_scored(self) -> bool:
        """Whether a score proposed the arrows. If not, tests alone decided."""
        return self.prior.options.score is not None
