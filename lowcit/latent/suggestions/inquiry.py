"""The stages of one call of `suggest`, on numbered columns."""

import math

import networkx as nx
import numpy as np

from lowcit.latent.observations import Observations
from lowcit.latent.suggestions.candidates import Group, candidate_groups, surroundings
from lowcit.latent.suggestions.climbing import Climb
from lowcit.latent.suggestions.completion import complete
from lowcit.latent.suggestions.hypotheses import LEAST_CHILDREN, Hypothesis
from lowcit.latent.suggestions.rivals import Lead, judge
from lowcit.latent.suggestions.search import Search
from lowcit.learning import Result
from lowcit.support.progress import progress
from lowcit.support.warnings import warn

_TRIES_PER_PLACE = 3
_LONG_SHOTS = 3
_MOST_SHORTFALL = 0.25
"""As a share of what a hypothesis pays for its parameters."""


class Inquiry:
    """Completes the table and settles the observed DAG; `run` then looks for hidden nodes."""

    def __init__(
        self,
        table: Observations,
        learned: Result,
        given: nx.DiGraph | None,
        alpha: float,
        seed: int,
        show_progress: bool,
    ) -> None:
        self._alpha, self._show, self._rng = alpha, show_progress, np.random.default_rng(seed)
        nodes = range(len(table.columns))
        dags = [learned.dag] if given is None else [given, learned.dag]
        graphs = [*map(nx.Graph, dags), learned.prior_graph]
        union = nx.compose_all(graphs)
        # A copy or a function of other columns would draw a new hidden node towards itself.
        self._graphs = [nx.restricted_view(g, learned.functions, []) for g in (*graphs, union)]

        starts = [[frozenset(dag.pred[node]) for node in nodes] for dag in dags]
        near = [sorted(union[node]) for node in nodes]
        self.scores, starts[-1] = complete(table, starts[-1], near, self._rng)
        self._around = surroundings(self.scores, union)
        climbs = (Climb(start, self.scores, self._around.__getitem__) for start in starts)
        self.observed = max((climb.run(nodes) for climb in climbs), key=self.scores.total)
        self._search = Search(self.scores, self.observed, self._around, -math.log(alpha), self._rng)

    def run(self, max_candidates: int) -> list[tuple[Hypothesis, Lead]]:
        """The hypotheses that pass, one for each place in the graph, the greatest gain first."""
        groups = candidate_groups(self.scores, self._graphs, self._around, self._alpha)
        winners = []
        explained: set[int] = set()
        for hypothesis in self._polish(self._explore(groups, max_candidates)):
            children = hypothesis.district.children
            fresh = set(children) - explained
            if 2 * len(fresh) > len(children) and (
                lead := judge(
                    hypothesis, fresh, self.observed, self._around, self._alpha, self._rng
                )
            ):
                winners.append((hypothesis, lead))
                explained |= fresh
        return sorted(winners, key=lambda winner: -winner[1].gain)

    def _explore(self, groups: list[Group], max_candidates: int) -> list[Hypothesis]:
        found: list[Hypothesis] = []
        # The children of each hypothesis that is ahead, and the groups since tried among them.
        ahead: dict[Group, int] = {}
        tried = 0
        for group in progress(groups, label="Trying groups of columns", show=self._show):
            places = [children for children in ahead if len(group - children) <= 1]
            if any(ahead[place] >= _TRIES_PER_PLACE for place in places):
                continue
            for place in places:
                ahead[place] += 1
            if (tried := tried + 1) > max_candidates:
                warn(
                    f"Only the likeliest {max_candidates:,} of {len(groups):,} groups of columns "
                    "were tried, so a hidden variable may have been missed. Raise max_candidates."
                )
                break
            if (hypothesis := self._search.explore(group)) is None:
                continue
            district, shortfall = hypothesis.district, self._search.to_beat - hypothesis.score()
            within_reach = shortfall < _MOST_SHORTFALL * self.scores.price * district.parameters
            if within_reach and len(district.children) >= LEAST_CHILDREN:
                found.append(hypothesis)
                if shortfall < 0:
                    ahead.setdefault(frozenset(district.children), 0)
        return sorted(found, key=self._search.merit, reverse=True)

    def _polish(self, found: list[Hypothesis]) -> list[Hypothesis]:
        """Spend more on the best few at each place, and on a few that fell just short."""
        polished: list[Hypothesis] = []
        long_shots = _LONG_SHOTS
        for hypothesis in progress(found, label="Refining hidden variables", show=self._show):
            children = set(hypothesis.district.children)
            shared = (children.intersection(other.district.children) for other in polished)
            tries = sum(2 * len(both) >= len(children) for both in shared)
            if hypothesis.score() > self._search.to_beat:
                if tries >= _TRIES_PER_PLACE:
                    continue
            elif tries or (long_shots := long_shots - 1) < 0:
                continue
            polished.append(self._search.polish(hypothesis))
        return sorted(polished, key=self._search.merit, reverse=True)
