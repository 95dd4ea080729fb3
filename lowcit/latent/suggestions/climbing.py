"""Structural EM around one hidden node: its states and the arrows change in turn."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from lowcit.latent.suggestions import moves, starts
from lowcit.latent.suggestions.candidates import MIN_CHILDREN
from lowcit.latent.suggestions.networks import FINE, LatentDraft, LatentNetwork, best_of, spawn
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.latent.suggestions.starts import Start
from lowcit.support.workers import Workers

Outcome = TypeVar("Outcome")

_MAX_ROUNDS = 12
"""A climb or a polish ends after this many rounds, to limit its cost."""
_ROUNDS_TO_CATCH_UP = 3
"""A climb ends if this many more rounds at its last gain would leave it behind the incumbent."""
_POLISHING_GAIN = 0.25
"""Polishing tends to gain this share of what a hidden node and its children pay for parameters."""
_MIN_PROMISE = 0.2
"""A new state is fitted only if the chi-square that it could remove is this share of its cost."""


@dataclass(frozen=True)
class Climber:
    """Improves networks that are to beat `incumbent`, the best one so far.

    A method that takes its own `rng` may run on a worker thread.
    """

    incumbent: LatentNetwork
    rng: np.random.Generator
    workers: Workers

    def run_each(self, tasks: Sequence[Callable[[np.random.Generator], Outcome]]) -> list[Outcome]:
        """Run tasks side by side. Each has its own generator, so threads change no result."""
        generators = spawn(self.rng, len(tasks))
        seeded = [partial(task, rng) for task, rng in zip(tasks, generators, strict=True)]
        return self.workers.map(lambda task: task(), seeded, "")

    def lead(self, network: LatentNetwork, node: int) -> float:
        """The lead over the incumbent, in units of what polishing this node tends to gain."""
        draft = network.draft
        parameters = draft.parameters([node, *draft.below(node)])
        likely_gain = _POLISHING_GAIN * draft.table.penalty * parameters
        return (network.score() - self.incumbent.score()) / likely_gain

    def is_promising(self, network: LatentNetwork, node: int) -> bool:
        """Whether a new node has enough children, and may come ahead once it is polished."""
        return len(network.draft.children(node)) >= MIN_CHILDREN and self.lead(network, node) > -1

    def grow_each(self, new_nodes: list[Start], region: Collection[int]) -> list[LatentNetwork]:
        """The networks that grow from these starts, less those that dissolve or pass a limit."""
        grown = self.run_each([partial(self._grow, start, region) for start in new_nodes])
        return [network for network in grown if network]

    def _grow(
        self, start: Start, region: Collection[int], rng: np.random.Generator
    ) -> LatentNetwork | None:
        draft = start.make()
        network = draft.fit(rng)
        if network and not start.states_first:
            network = _rewired(network, rng, region)
        if network is None:
            return None
        return self.climb(network, [draft.hidden[-1]], rng, region)

    def climb(
        self,
        network: LatentNetwork,
        nodes: list[int],
        rng: np.random.Generator,
        region: Collection[int] = (),
    ) -> LatentNetwork | None:
        """Change these hidden nodes' states and the arrows in turn, while that may lead ahead.

        Only the nodes of `region` change parents, if it is given. None if a hidden node dissolves.
        """
        for turn in range(_MAX_ROUNDS):
            before = network.score()
            for node in nodes:
                while larger := _with_another_state(network, node, rng):
                    network = larger
            rewired = _rewired(network, rng, region)
            if rewired is None or rewired is network:
                return rewired
            network = rewired
            gained = network.score() - before
            if gained < network.draft.table.margin:
                break
            within_reach = network.score() + _ROUNDS_TO_CATCH_UP * gained
            if turn > 0 and within_reach < self.incumbent.score():
                break
        return network

    def polish(self, network: LatentNetwork, node: int) -> LatentNetwork:
        """Try larger changes around a hidden node until none gains enough to count as evidence."""
        margin = network.draft.table.margin
        for _ in range(_MAX_ROUNDS):
            nearby = self._networks_near(network, node)
            best = best_of(nearby)
            if best is None or best.score() < network.score() + margin:
                network = _best_with_same_children(network, node, nearby)
                break
            network = self.climb(best, [node], self.rng) or best
        region = {node, *network.draft.blanket(node)}
        network = _rewired(network, self.rng, region, thorough=True) or network
        network = network.refined(self.rng)
        return network.or_better(_with_parents(network, node, self.rng))

    def _networks_near(self, network: LatentNetwork, node: int) -> list[LatentNetwork]:
        """What each escape leads to and, for the last hidden node, each fresh start."""
        draft = network.completed
        # A close call on a new node is worth following each escape to its end.
        close_call = node not in self.incumbent.draft.hidden and self.lead(network, node) < 1
        growing = [node] if close_call else []
        tasks = [partial(self._escape, escape, growing) for escape in starts.escapes(draft, node)]
        if node == draft.hidden[-1]:
            tasks += [
                partial(self._grow, start, draft.nodes) for start in starts.afresh(draft, node)
            ]
        return [reached for reached in self.run_each(tasks) if reached]

    def _escape(
        self, draft: LatentDraft, growing: list[int], rng: np.random.Generator
    ) -> LatentNetwork | None:
        """Fit a draft and rewire it once; then climb with the `growing` nodes, if there are any."""
        network = draft.fit(rng)
        if network is None:
            return None
        network = _rewired(network, rng) or network
        if not growing:
            return network
        return self.climb(network, growing, rng) or network


def _best_with_same_children(
    network: LatentNetwork, node: int, near_ties: list[LatentNetwork]
) -> LatentNetwork:
    """Among near ties, a direct arrow is no reason for a hidden node to give up a child."""
    children = set(network.draft.children(node))
    as_wide = [other for other in near_ties if children.issubset(other.draft.children(node))]
    return network.or_better(best_of(as_wide))


def _with_parents(
    network: LatentNetwork, node: int, rng: np.random.Generator
) -> LatentNetwork | None:
    """The network with two children as parents, and without the states that only encoded them."""
    draft = moves.lift_parents(network.completed, node)
    if draft is None:
        return None
    best = draft.fit(rng, FINE)
    while best and best.draft.sizes[node] > 2:
        smaller = moves.drop_state(best.completed, node).fit(rng, FINE)
        if smaller is None or smaller.score() <= best.score():
            break
        best = smaller
    return best


def _with_another_state(
    network: LatentNetwork, node: int, rng: np.random.Generator
) -> LatentNetwork | None:
    """The network with one more state of a hidden node; None unless that raises the score."""
    draft, chi_square = moves.cut_state(network.completed, node)
    changed = [node, *draft.below(node)]
    cost = draft.table.penalty * (draft.parameters(changed) - network.draft.parameters(changed))
    # The chi-square is of squared products of two columns, each diluted by its missing cells.
    present = 1 - draft.table.missing_shares[draft.children(node)].max(initial=0)
    if chi_square < _MIN_PROMISE * cost * present**4:
        return None
    larger = draft.fit(rng, to_beat=network.score())
    if larger and larger.score() > network.score():
        return larger
    return None


def _rewired(
    network: LatentNetwork,
    rng: np.random.Generator,
    region: Collection[int] = (),
    thorough: bool = False,
) -> LatentNetwork | None:
    """The network after one step of structural EM, if better; None if a hidden node dissolves."""
    draft = rewire(network.completed, rng, region or network.draft.nodes, thorough=thorough)
    if draft.parents == network.draft.parents:
        return network
    if any(len(draft.below(node)) < 2 for node in draft.hidden):
        return None
    return network.or_better(draft.fit(rng, to_beat=network.score()))
