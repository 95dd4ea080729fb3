"""Adding hidden nodes to the learned network, one at a time.

The search first seeds each community of columns with a node, and then tries the other candidate
groups. `climbing` improves each new node, and `judging` says whether it may stay. At the end every
node is judged again, beside all the others.
"""

from functools import partial

import numpy as np

from lowcit.latent.suggestions import moves, starts
from lowcit.latent.suggestions.candidates import MIN_CHILDREN, Group, communities
from lowcit.latent.suggestions.climbing import Climber
from lowcit.latent.suggestions.judging import Verdict, compare, is_common_cause, lead_over, stands
from lowcit.latent.suggestions.networks import FINE, LatentNetwork, best_of
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.support.progress import progress
from lowcit.support.warnings import warn
from lowcit.support.workers import Workers

_SAME_GROUP = 0.75
"""Two sets of columns that overlap by this share are taken to point to the same cause."""
_TRIES_PER_GROUP = 2
"""Groups that count as the same are tried this many times, since one start can fail by chance."""
_MAX_FILLED_SHARE = 0.1
"""Summing out gaps makes each fit several times dearer. Up to this share of any column, drawing
them instead weakens a pair's dependence by at most a fifth."""


class HiddenSearch:
    """Holds the best network so far, starting from the best one with no hidden node."""

    def __init__(
        self, observed: LatentNetwork, groups: list[Group], rng: np.random.Generator
    ) -> None:
        self.network = observed
        self._observed = observed
        self._table = observed.draft.table
        self._groups = groups
        self._rng = rng
        # The search shows its own bars, so its workers show none.
        self._workers = Workers(self._table.workers.n_jobs)
        self._show_progress = self._table.workers.show_progress
        self._verdicts: dict[int, Verdict] = {}
        """The verdicts on those hidden nodes that have stood in `network` as it now is."""
        self._polished = observed
        """The latest network in which every hidden node was polished."""
        self._tried_groups: list[Group] = []
        self._tried_hubs: set[int] = set()
        """The columns behind which a hidden node has been tried."""
        self._non_causes: list[tuple[set[int], float]] = []
        """The Markov blanket and the gain of each node that proved to be no common cause."""

    def run(self, max_candidates: int) -> dict[int, Verdict]:
        """Grow `network`, and return the verdict on each hidden node that it ends with."""
        if 0 < self._table.missing_shares.max() <= _MAX_FILLED_SHARE:
            verdicts = self._run_on_filled_gaps(max_candidates)
            if verdicts is not None:
                return verdicts
        return self._add_nodes(max_candidates)

    @property
    def _climber(self) -> Climber:
        """A climber against `network` as it now is."""
        return Climber(incumbent=self.network, rng=self._rng, workers=self._workers)

    def _take(self, network: LatentNetwork) -> None:
        """Go on from another network, in which no hidden node has been judged."""
        self.network = network
        self._verdicts = {}

    def _run_on_filled_gaps(self, max_candidates: int) -> dict[int, Verdict] | None:
        """Search with the gaps drawn once, then score the result with them summed out.

        They are drawn under the network with no hidden node, so they lend none support. None if
        the network found is too entangled for them to be summed out.
        """
        filled_table = self._table.filled(self._observed.completed.codes)
        observed = self._observed.refitted_to(filled_table, self._rng)
        if observed is None:
            return None
        filled_search = HiddenSearch(observed, self._groups, self._rng)
        verdicts = filled_search._add_nodes(max_candidates)
        if not verdicts:
            return {}
        network = filled_search.network.refitted_to(self._table, self._rng)
        if network is None:
            return None
        self._take(network)
        self._polished = network
        for node, verdict in verdicts.items():
            baseline = verdict.baseline.refitted_to(self._table, self._rng)
            if baseline is None:
                continue
            rescored = lead_over(network, self._observed.or_better(baseline))
            if rescored.gain >= self._table.margin:
                self._verdicts[node] = rescored
        return self._settle()

    def _add_nodes(self, max_candidates: int) -> dict[int, Verdict]:
        """Try the communities and then the groups; and try again around any node that fails."""
        seeds = communities(self._table)[:max_candidates]
        max_groups = max_candidates - len(seeds)
        self._seed_with(seeds)
        self._try_groups(self._groups, max_groups)
        unsettled = self.network.draft
        verdicts = self._settle()
        if len(verdicts) >= len(unsettled.hidden) or len(self._tried_groups) >= max_groups:
            return verdicts

        # A node that fell may have been a poor account of a true cause, and kept others from its
        # columns. Its neighbours there are likely children.
        endogenous = set(np.flatnonzero(~self._table.rules.exogenous).tolist())
        blankets = [frozenset(unsettled.blanket(node) & endogenous) for node in unsettled.hidden]
        untried = [group for group in blankets + self._groups if group not in self._tried_groups]
        self._verdicts = verdicts
        self._polished = self.network
        self._try_groups(untried, max_groups)
        return self._settle()

    def _seed_with(self, groups: list[Group]) -> None:
        """Give each group its node before any may take another's columns."""
        for group in progress(groups, label="Trying clusters of columns", show=self._show_progress):
            climber = self._climber
            draft = self.network.completed
            node = len(draft.nodes)
            region = {*group, *draft.hidden, node}
            best = best_of(climber.grow_each(starts.above_group(draft, group), region))
            if best is None:
                continue
            if climber.is_promising(best, node) and climber.lead(best, node) <= 0:
                best = climber.polish(best, node)
            if best.score() > self.network.score() and is_common_cause(best.completed, node):
                self._take(best)
        self._polish_all()

    def _try_groups(self, groups: list[Group], max_groups: int) -> None:
        """Try each group that is worth it, until `max_groups` have been tried in all."""
        for group in progress(groups, label="Trying groups of columns", show=self._show_progress):
            if not self._is_worth_trying(group):
                continue
            if len(self._tried_groups) >= max_groups:
                warn(
                    "Only the likeliest groups of columns were tried, so a hidden variable may "
                    "have been missed. Raise max_candidates."
                )
                break
            self._tried_groups.append(group)
            self._try_group(group)

    def _is_worth_trying(self, group: Group) -> bool:
        """Whether a group lacks hidden parents, and its like has seldom been tried."""
        draft = self.network.draft
        claimed = [len(group.intersection(draft.children(node))) for node in draft.hidden]
        if max(claimed, default=0) >= _SAME_GROUP * len(group) or sum(claimed) >= len(group):
            return False
        tries = sum(
            len(group & tried) >= _SAME_GROUP * len(group | tried) for tried in self._tried_groups
        )
        return tries < _TRIES_PER_GROUP

    def _try_group(self, group: Group) -> None:
        """Grow a new node above a group from several starts, and take the best that passes."""
        draft = self.network.completed
        node = len(draft.nodes)
        new_nodes = starts.above_group(draft, group)
        hub = max(sorted(group), key=lambda member: len(draft.children(member)))
        # The hub itself would be one more child of a node behind it.
        if hub not in self._tried_hubs and len(draft.children(hub)) + 1 >= MIN_CHILDREN:
            self._tried_hubs.add(hub)
            new_nodes.append(starts.behind_column(draft, hub))
        grown = self._climber.grow_each(new_nodes, range(node + 1))

        seen: list[set[int]] = []
        for network in sorted(grown, key=LatentNetwork.score, reverse=True):
            children = set(network.draft.children(node))
            # A better network has already had most of these children.
            if any(len(children & other) > len(children) / 2 for other in seen):
                continue
            seen.append(children)
            if not self._climber.is_promising(network, node):
                continue
            polished = self._climber.polish(network, node)
            if self._admit(polished, node):
                self._split(node)
                return
            if self._supersede(polished, node):
                return

    def _admit(self, network: LatentNetwork, node: int) -> bool:
        """Take a network with one more node if that node stands, and say whether it did.

        If it does not, take any better network that judging it turns up.
        """
        draft = network.completed
        gain = network.score() - self.network.score()
        if network.bic - draft.structure_cost < self.network.score():
            return False
        if not is_common_cause(draft, node):
            self._non_causes.append((draft.blanket(node), gain))
            return False
        if any(len(draft.children(hidden)) < MIN_CHILDREN for hidden in draft.hidden):
            return False
        if self._trails_a_non_cause(set(draft.children(node)), gain):
            return False
        verdict = compare(network, node, self.network, self._rng)
        if stands(network, node, verdict, self._rng):
            self._take(network)
            self._verdicts[node] = verdict
            return True
        if verdict.baseline is not self.network:
            self._take(verdict.baseline)
        return False

    def _trails_a_non_cause(self, children: set[int], gain: float) -> bool:
        """Whether a better account of the same columns was no common cause. Then nor is this."""
        return any(
            other_gain > gain and len(children & blanket) > _SAME_GROUP * len(children)
            for blanket, other_gain in self._non_causes
        )

    def _supersede(self, network: LatentNetwork, node: int) -> bool:
        """Take a network whose new node has drawn the children from earlier ones, without those."""
        draft = network.completed
        drained = [
            other
            for other in draft.hidden
            if other != node and len(draft.children(other)) < MIN_CHILDREN
        ]
        if not drained or not is_common_cause(draft, node):
            return False
        for other in reversed(drained):
            draft = moves.drop_node(draft, other)
        smaller = rewire(draft, self._rng, draft.nodes).fit(self._rng, FINE)
        if smaller is None or smaller.score() <= self.network.score():
            return False
        self._take(smaller)
        return True

    def _polish_all(self) -> None:
        """Polish each hidden node beside the others, and then try each as two."""
        for node in self.network.draft.hidden:
            self._take(self._climber.polish(self.network, node))
        for node in self.network.draft.hidden:
            self._split(node)
        self._polished = self.network

    def _split(self, node: int) -> None:
        """Try a hidden node as two, and each of those as two again."""
        draft = moves.split_node(self.network.completed, node)
        if draft is None:
            return
        climber = self._climber
        twin = draft.hidden[-1]
        network = draft.fit(self._rng)
        if network:
            network = climber.climb(network, [node, twin], self._rng)
        if network is None or not climber.is_promising(network, twin):
            return
        # The whole node has been polished already, so its halves have little left to gain.
        if climber.lead(network, twin) <= 0:
            return
        network = climber.polish(network, twin)
        network = climber.polish(network, node)
        if self._admit(network, twin):
            self._split(node)
            self._split(twin)

    def _settle(self) -> dict[int, Verdict]:
        """Judge each hidden node beside all the later ones, and drop those that then fail."""
        if len(self.network.draft.hidden) > 1 and self.network is not self._polished:
            self._polish_all()
        while self.network.draft.hidden:
            new_verdicts = self._compare_unjudged()
            failed = self._weakest_failure(new_verdicts)
            if failed is None:
                return self._verdicts | new_verdicts
            self._take(failed.baseline)
        return {}

    def _compare_unjudged(self) -> dict[int, Verdict]:
        """The verdicts on the hidden nodes that have none yet."""
        nodes = [node for node in self.network.draft.hidden if node not in self._verdicts]
        tasks = [partial(compare, self.network, node, self._observed) for node in nodes]
        return dict(zip(nodes, self._climber.run_each(tasks), strict=True))

    def _weakest_failure(self, verdicts: dict[int, Verdict]) -> Verdict | None:
        """The verdict of least gain whose node does not stand; None if all stand."""
        for node in sorted(verdicts, key=lambda node: verdicts[node].gain):
            if not stands(self.network, node, verdicts[node], self._rng):
                return verdicts[node]
        return None
