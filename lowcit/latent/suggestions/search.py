"""Adding hidden nodes to the learned network, one at a time, by structural EM."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from lowcit.latent.suggestions import moves
from lowcit.latent.suggestions.candidates import MIN_CHILDREN, Group, communities
from lowcit.latent.suggestions.judging import (
    Verdict,
    compare,
    is_common_cause,
    lead_over,
    likenesses,
    stands,
)
from lowcit.latent.suggestions.networks import FINE, LatentDraft, LatentNetwork, Parents, best_of
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.latent.suggestions.table import SearchTable
from lowcit.support.progress import progress
from lowcit.support.warnings import warn
from lowcit.support.workers import Workers

Rng = np.random.Generator
Outcome = TypeVar("Outcome")

_MAX_ROUNDS = 12
_TRIES_PER_PLACE = 2
_REACH = 0.25
"""As a share of what a hidden node and its children pay for their parameters."""
_MIN_PROMISE = 0.2
"""The share of a new state's cost that the chi-square left must reach for a fit to be tried."""
_MAX_FILLED_SHARE = 0.1
"""Summing out gaps makes each fit several times dearer. Up to this share of any column, drawing
them instead weakens a pair's dependence by at most a fifth."""


class Start(NamedTuple):
    """A draft with a new hidden node, and whether its states grow before any arrow moves."""

    make: Callable[[], LatentDraft]
    states_first: bool


def best_observed(table: SearchTable, dags: list[Parents], rng: Rng) -> LatentNetwork:
    """The best network with no hidden node that structural EM reaches from these DAGs."""
    rngs = map(np.random.default_rng, rng.integers(2**63, size=len(dags)))
    if observed := best_of(map(partial(_observed_from, table), dags, rngs)):
        return observed
    raise ValueError(
        "The network of these columns is too large to search: a column has too many "
        "required parents, or rows miss too many linked cells. Select fewer columns."
    )


def _observed_from(table: SearchTable, dag: Parents, rng: Rng) -> LatentNetwork | None:
    codes = table.codes[:, table.row_of_draw].clip(0).astype(np.uint16, order="C")
    draft, columns = LatentDraft(table, dag, table.sizes, codes), range(table.width)
    if table.incomplete:
        plain = replace(draft, parents=tuple(map(frozenset, table.rules.required)))
        if (first := draft.fit(rng, FINE) or plain.fit(rng, FINE)) is None:
            return None
        draft = first.completed
    network = rewire(draft, rng, columns, thorough=True).fit(rng, FINE)
    for _ in range(2 * table.incomplete):
        if network:
            again = rewire(network.completed, rng, columns, thorough=True).fit(rng, FINE)
            network = best_of([network, again])
    return network


class HiddenSearch:
    """Holds the best network so far, starting from the best one with no hidden node."""

    def __init__(self, observed: LatentNetwork, groups: list[Group], rng: Rng) -> None:
        self._table, self._groups, self._rng = observed.draft.table, groups, rng
        workers, self._margin = self._table.workers, self._table.margin
        self._workers, self._show = Workers(workers.n_jobs), workers.show_progress
        self.network = self._observed = self._polished = observed
        self._hubs: set[int] = set()
        self._summaries: list[tuple[set[int], float]] = []
        """The surroundings and gain of each node that was no common cause. A poorer account of
        the same columns is none either."""
        self._verdicts: dict[int, Verdict] = {}

    def run(self, max_candidates: int) -> dict[int, Verdict]:
        """Grow `network`, and return the verdict on each hidden node that it ends with."""
        if 0 < self._table.missing_shares.max() <= _MAX_FILLED_SHARE:
            verdicts = self._run_on_filled_gaps(max_candidates)
            if verdicts is not None:
                return verdicts
        return self._add_nodes(max_candidates)

    def _run_on_filled_gaps(self, max_candidates: int) -> dict[int, Verdict] | None:
        """HiddenSearch with the gaps drawn once, then score the result with them summed out.

        They are drawn under the network with no hidden node, so they lend none support. None if
        the network found is too entangled for them to be summed out.
        """
        table, rng = self._table, self._rng
        observed = self._observed.refitted_to(table.filled(self._observed.completed.codes), rng)
        if observed is None:
            return None
        search = HiddenSearch(observed, self._groups, rng)
        if not (verdicts := search._add_nodes(max_candidates)):
            return {}
        if (network := search.network.refitted_to(table, rng)) is None:
            return None
        self.network = self._polished = network
        for node, verdict in verdicts.items():
            if baseline := verdict.baseline.refitted_to(table, rng):
                rescored = lead_over(network, best_of([self._observed, baseline]) or baseline)
                if rescored.gain >= self._margin:
                    self._verdicts[node] = rescored
        return self._settle()

    def _add_nodes(self, max_candidates: int) -> dict[int, Verdict]:
        seeds, tried = communities(self._table)[:max_candidates], list[Group]()
        self._seed_with(seeds)
        self._try_open(self._groups, tried, max_candidates - len(seeds))
        draft, verdicts = self.network.draft, self._settle()
        if len(verdicts) < len(draft.hidden) and len(seeds) + len(tried) < max_candidates:
            # A node that fell may have been a poor account of a true cause, and kept others from
            # its columns. Its neighbours there are likely children.
            free = set(np.flatnonzero(~self._table.rules.exogenous).tolist())
            around = [frozenset(draft.blanket(node) & free) for node in draft.hidden]
            groups = [group for group in (*around, *self._groups) if group not in tried]
            self._verdicts, self._polished = verdicts, self.network
            self._try_open(groups, tried, max_candidates - len(seeds))
            verdicts = self._settle()
        return verdicts

    def _try_open(self, groups: list[Group], tried: list[Group], limit: int) -> None:
        for group in progress(groups, label="Trying groups of columns", show=self._show):
            if not self._is_open(group, tried):
                continue
            if len(tried) >= limit:
                warn(
                    "Only the likeliest groups of columns were tried, so a hidden variable may "
                    "have been missed. Raise max_candidates."
                )
                break
            tried.append(group)
            self._try(group)

    def _each(self, tasks: Sequence[Callable[[Rng], Outcome]]) -> list[Outcome]:
        seeds = self._rng.integers(2**63, size=len(tasks))
        seeded = list(zip(tasks, map(np.random.default_rng, seeds), strict=True))
        return self._workers.map(lambda task: task[0](task[1]), seeded, "")

    def _is_open(self, group: Group, tried: list[Group]) -> bool:
        """Whether a group lacks hidden parents, and its like has seldom been tried."""
        draft = self.network.draft
        taken = [len(group.intersection(draft.children(node))) for node in draft.hidden]
        if 4 * max(taken, default=0) >= 3 * len(group) or sum(taken) >= len(group):
            return False
        alike = sum(4 * len(group & other) >= 3 * len(group | other) for other in tried)
        return alike < _TRIES_PER_PLACE

    def _seed_with(self, groups: list[Group]) -> None:
        """Give each group its node before any may take another's columns."""
        for group in progress(groups, label="Trying clusters of columns", show=self._show):
            draft = self.network.completed
            node = len(draft.sizes)
            starts = list(_starts(draft, group))
            region = {*group, *draft.hidden, node}
            best = best_of(self._each([partial(self._grow, start, region) for start in starts]))
            if best and self._is_promising(best, node) and self._lead(best, node) <= 0:
                best = self._polish(best, node)
            if (
                best
                and best.score() > self.network.score()
                and is_common_cause(best.completed, node)
            ):
                self.network = best
        self._polish_all()

    def _try(self, group: Group) -> None:
        draft = self.network.completed
        node, hub = len(draft.sizes), max(sorted(group), key=lambda n: len(draft.children(n)))
        starts = list(_starts(draft, group))
        if hub not in self._hubs and len(draft.children(hub)) >= MIN_CHILDREN - 1:
            self._hubs.add(hub)
            starts.append(Start(partial(moves.add_behind, draft, hub), states_first=False))
        grown = self._each([partial(self._grow, start, range(node + 1)) for start in starts])
        seen: list[set[int]] = []
        for network in sorted(filter(None, grown), key=LatentNetwork.score, reverse=True):
            children = set(network.draft.children(node))
            if any(2 * len(children & other) > len(children) for other in seen):
                continue
            seen.append(children)
            if not self._is_promising(network, node):
                continue
            polished = self._polish(network, node)
            if self._admit(polished, node):
                self._split(node)
                return
            if self._supersede(polished, node):
                return

    def _supersede(self, network: LatentNetwork, node: int) -> bool:
        """Take a network whose new node has drawn the children from earlier ones, without those."""
        draft = network.completed
        drained = [n for n in draft.hidden if n != node and len(draft.children(n)) < MIN_CHILDREN]
        if not drained or not is_common_cause(draft, node):
            return False
        for other in reversed(drained):
            draft = moves.drop_node(draft, other)
        smaller = rewire(draft, self._rng, range(len(draft.sizes))).fit(self._rng, FINE)
        if smaller is None or smaller.score() <= self.network.score():
            return False
        self.network, self._verdicts = smaller, {}
        return True

    def _is_promising(self, network: LatentNetwork, node: int) -> bool:
        return len(network.draft.children(node)) >= MIN_CHILDREN and self._lead(network, node) > -1

    def _lead(self, network: LatentNetwork, node: int) -> float:
        """The lead over the best network so far, in units of what polishing tends to gain."""
        parameters = network.draft.parameters([node, *network.draft.below(node)])
        reach = _REACH * self._table.penalty * parameters
        return (network.score() - self.network.score()) / reach

    def _admit(self, network: LatentNetwork, node: int) -> bool:
        """Take a network with one more node, or else any better one that judging it turns up."""
        draft, gain = network.completed, network.score() - self.network.score()
        children = set(draft.children(node))
        if network.bic - draft.structure_cost < self.network.score():
            return False
        if not is_common_cause(draft, node):
            self._summaries.append((draft.blanket(node), gain))
            return False
        if any(len(draft.children(other)) < MIN_CHILDREN for other in draft.hidden) or any(
            better > gain and 4 * len(children & surroundings) > 3 * len(children)
            for surroundings, better in self._summaries
        ):
            return False
        verdict = compare(network, node, self.network, self._rng)
        if stands(network, node, verdict, self._rng):
            self.network, self._verdicts = network, {node: verdict}
        elif verdict.baseline is not self.network:
            self.network, self._verdicts = verdict.baseline, {}
        return self.network is network

    def _polish_all(self) -> None:
        self._verdicts = {}
        for node in self.network.draft.hidden:
            self.network = self._polish(self.network, node)
        for node in self.network.draft.hidden:
            self._split(node)
        self._polished = self.network

    def _split(self, node: int) -> None:
        """Try a hidden node as two, and each of those as two again."""
        start, new = moves.split_node(self.network.completed, node), len(self.network.draft.sizes)
        network = start and self._develop(start.fit(self._rng), [node, new], self._rng)
        # The whole node has been polished already, so its halves have little left to gain.
        if network and self._is_promising(network, new) and self._lead(network, new) > 0:
            network = self._polish(self._polish(network, new), node)
            if self._admit(network, new):
                self._split(node)
                self._split(new)

    def _settle(self) -> dict[int, Verdict]:
        """Judge each hidden node beside all the later ones, and drop those that then fail."""
        if len(self.network.draft.hidden) > 1 and self.network is not self._polished:
            self._polish_all()
        while hidden := self.network.draft.hidden:
            network, nodes = self.network, [node for node in hidden if node not in self._verdicts]
            found = self._each([partial(compare, network, node, self._observed) for node in nodes])
            verdicts = self._verdicts | dict(zip(nodes, found, strict=True))
            weakest_first = sorted(hidden, key=lambda node: verdicts[node].gain)
            due = (node for node in weakest_first if node in nodes)
            failed = (node for node in due if not stands(network, node, verdicts[node], self._rng))
            if (node := next(failed, None)) is None:
                return verdicts
            self.network, self._verdicts = verdicts[node].baseline, {}
        return {}

    def _grow(self, start: Start, region: Collection[int], rng: Rng) -> LatentNetwork | None:
        draft = start.make()
        network, nodes = draft.fit(rng), [len(draft.sizes) - 1]
        if network and not start.states_first:
            network = _rewired(network, rng, region)
        return self._develop(network, nodes, rng, region)

    def _develop(
        self,
        network: LatentNetwork | None,
        nodes: list[int],
        rng: Rng,
        region: Collection[int] = (),
    ) -> LatentNetwork | None:
        """Change these hidden nodes' states and the arrows in turn, while that may lead ahead."""
        for turn in range(_MAX_ROUNDS):
            if network is None:
                return None
            before = network.score()
            for node in nodes:
                while larger := _with_another_state(network, node, rng):
                    network = larger
            grown, network = network, _rewired(network, rng, region)
            if network is None or network is grown:
                break
            gained = network.score() - before
            if gained < self._margin or (
                turn and network.score() + 3 * gained < self.network.score()
            ):
                break
        return network

    def _polish(self, network: LatentNetwork, node: int) -> LatentNetwork:
        """Try larger changes around a hidden node until none gains enough to count as evidence."""
        for _ in range(_MAX_ROUNDS):
            # A close call is worth following each escape to its end.
            close = node not in self.network.draft.hidden and self._lead(network, node) < 1
            tasks = [
                partial(self._escape, start, [node] * close)
                for start in _escapes(network.completed, node)
            ]
            if node == network.draft.hidden[-1]:
                region = range(node + 1)
                tasks += [
                    partial(self._grow, s, region) for s in _respellings(network.completed, node)
                ]
            found = list(filter(None, self._each(tasks)))
            best = best_of(found)
            if best is None or best.score() < network.score() + self._margin:
                # Among near ties, a direct arrow is no reason to give up a child.
                children = set(network.draft.children(node))
                as_wide = (near for near in found if children.issubset(near.draft.children(node)))
                network = best_of([network, *as_wide]) or network
                break
            network = self._develop(best, [node], self._rng) or best
        blanket = {node, *network.draft.blanket(node)}
        network = (_rewired(network, self._rng, blanket, thorough=True) or network).refined(
            self._rng
        )
        return best_of([network, self._with_parents(network, node)]) or network

    def _with_parents(self, network: LatentNetwork, node: int) -> LatentNetwork | None:
        """With two children as parents, and without the states that only spelled them out."""
        start = moves.lift_parents(network.completed, node)
        best = start.fit(self._rng, FINE) if start else None
        while best and best.draft.sizes[node] > 2:
            smaller = moves.drop_state(best.completed, node).fit(self._rng, FINE)
            if smaller is None or smaller.score() <= best.score():
                break
            best = smaller
        return best

    def _escape(self, start: LatentDraft, growing: list[int], rng: Rng) -> LatentNetwork | None:
        if (network := start.fit(rng)) is None:
            return None
        rewired = _rewired(network, rng) or network
        return (growing and self._develop(rewired, growing, rng)) or rewired


def _with_another_state(network: LatentNetwork, node: int, rng: Rng) -> LatentNetwork | None:
    """None unless it pays."""
    draft, left = moves.cut_state(network.completed, node)
    family = [node, *draft.below(node)]
    cost = draft.table.penalty * (draft.parameters(family) - network.draft.parameters(family))
    # The chi-square is of squared products of two columns, each diluted by its missing cells.
    present = 1 - draft.table.missing_shares[draft.children(node)].max(initial=0)
    if left < _MIN_PROMISE * cost * present**4:
        return None
    larger = draft.fit(rng, to_beat=network.score())
    return larger if larger and larger.score() > network.score() else None


def _rewired(
    network: LatentNetwork, rng: Rng, region: Collection[int] = (), thorough: bool = False
) -> LatentNetwork | None:
    """One step of structural EM, if it helps; None if it dissolves a hidden node."""
    draft = rewire(
        network.completed, rng, region or range(len(network.draft.sizes)), thorough=thorough
    )
    if draft.parents == network.draft.parents:
        return network
    if any(len(draft.below(node)) < 2 for node in draft.hidden):
        return None
    return best_of([network, draft.fit(rng, to_beat=network.score())])


def _starts(draft: LatentDraft, group: Group) -> Iterator[Start]:
    """Ways to put a new node above a group, which fail in different ways."""
    yield Start(partial(moves.add_node, draft, group), states_first=True)
    yield Start(partial(moves.add_node, draft, group, alone=True), states_first=False)
    # A member may be a second cause of the others.
    hub = max(sorted(group), key=lambda member: len(group.intersection(draft.children(member))))
    if len(group) > MIN_CHILDREN and len(group.intersection(draft.children(hub))) >= MIN_CHILDREN:
        yield Start(partial(moves.add_node, draft, group - {hub}), states_first=True)


def _escapes(draft: LatentDraft, node: int) -> Iterator[LatentDraft]:
    """Starts near a draft, each aimed at one way in which structural EM gets stuck."""
    table, children = draft.table, draft.children(node)
    # States and arrows may stand in for one another.
    yield moves.add_state(draft, node)
    yield moves.add_state(draft, node, choice=1)
    if draft.sizes[node] > 2:
        yield moves.drop_state(draft, node)
    # The node may have grown into a copy of a column, which then keeps it from the others.
    nearest = likenesses(draft, node)[:1]
    if len(children) > MIN_CHILDREN and set(nearest) <= set(children):
        yield moves.release(draft, node, *nearest)
    # A child can be missed when another passes on its evidence, and arrows among the children or
    # to their neighbours may stand in for the node.
    bare = {n for n in range(table.width) if draft.parents[n].isdisjoint(draft.hidden)}
    near = bare.intersection(n for child in children for n in table.associates[child][:3])
    around = bare.intersection(draft.blanket(node)) | draft.parents[node].difference(draft.hidden)
    groups = [set(children), near.union(children), around.union(children)]
    seen = {draft.parents}
    for group in groups:
        plain = moves.gather(draft, node, group)
        if plain.parents not in seen and plain.workable:
            seen.add(plain.parents)
            yield plain
            if group == groups[0]:
                yield moves.add_state(plain, node)


def _respellings(draft: LatentDraft, node: int) -> Iterator[Start]:
    """The states may spell out columns that belong among the node's parents, or its children's."""
    children, states = set(draft.children(node)), draft.sizes[node]
    if states > 2:
        afresh = partial(moves.add_node, moves.drop_node(draft, node), children)
        yield Start(afresh, states_first=False)
        for column in likenesses(draft, node)[: min(states // 2, 3)]:
            if (start := moves.drop_node(draft, node, column)).workable:
                yield Start(partial(moves.add_node, start, children - {column}), states_first=True)
