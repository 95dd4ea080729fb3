"""The genetic operators. Each takes the population with its best member first, and leaves it so.

Members that climbed from different orderings agree where the table is easy. So annealing and the
crossing of orderings are spent only on the nodes that they dispute.
"""

import itertools

import numpy as np

from lowcit.graphs.dags import places_of
from lowcit.scores.calls import NAT
from lowcit.search._layout import AWAKE, HEATED, ORDER, PARENTS, PLACE, REVERSED
from lowcit.search.climbing import (
    Climber,
    Job,
    share_out,
    sort_best_first,
    total_score,
    trials_of,
)
from lowcit.support.switches import Switch

DISPUTED_NODES = Switch(
    "disputed nodes", "Only the nodes on whose neighbours the members disagree are annealed."
)

_SWEEPS = 8
"""Annealing moves each node so many times, each time at a lower temperature."""
_HOTTEST = 6 * NAT
"""Annealing starts at this temperature, which is about the cost of an arrow."""
_COLDEST = 1.5 * NAT
"""Annealing ends at this temperature, which is near the posterior's own."""
_REVERSALS_OF_BEST = 1.5
"""The arrows of the best member that a generation reverses, for each node. That is all of a sparse
graph's arrows, and a sample of a dense one's."""
_REVERSALS_OF_OTHERS = 0.3
"""The same for each other member, which gets fewer since it only lends regions to the best."""
_CHILDREN_PER_MEMBER = 2
"""A generation breeds so many children for each member, if crossover is certain."""
_HASH_FACTORS = (0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9, 0x14D049BB133111EB)
"""The odd constants of SplitMix64, cut to 62 bits, which mix two families into one key."""


def find_disputed(climber: Climber, members: list[np.ndarray]) -> np.ndarray:
    """The nodes whose neighbours are not the same in all the members."""
    if total_score(members[0]) == total_score(members[-1]):
        return np.empty(0, np.int64)
    edges = []
    for member in members:
        tails, heads, _ = climber.candidates.arrows(member[PARENTS])
        edges.append(np.minimum(tails, heads) * climber.nodes + np.maximum(tails, heads))
    distinct, holders = np.unique(np.concatenate(edges), return_counts=True)
    disputed = distinct[holders < len(members)]
    ends = np.concatenate(np.divmod(disputed, climber.nodes))
    return np.bincount(ends).nonzero()[0]


def anneal(climber: Climber, members: list[np.ndarray], share: float) -> None:
    """Heat and cool a copy of each member, and keep the better of each region.

    `share` scales the number of sweeps.
    """
    sweeps = round(share * _SWEEPS)
    if not sweeps:
        return
    nodes = find_disputed(climber, members)
    if len(nodes) < climber.nodes and not DISPUTED_NODES.is_on():
        nodes = np.arange(climber.nodes)
    if not len(nodes):
        return
    cooling = (_COLDEST / _HOTTEST) ** (np.arange(sweeps) / max(sweeps - 1, 1))
    temperatures = (_HOTTEST * cooling).repeat(len(nodes))
    visits = np.tile(climber.rng.permutation(nodes), sweeps)
    trials = trials_of(HEATED, visits, temperatures)
    copies = [member.copy() for member in members]
    climber.run([Job(copy, trials) for copy in copies])
    for copy in copies:
        copy[AWAKE, nodes] = 1
    climber.climb(copies)
    for rank, copy in enumerate(copies):
        members[rank] = climber.graft([copy, members[rank]])
    sort_best_first(members)


def reverse_arrows(
    climber: Climber, members: list[np.ndarray], tried: set[int], share: float
) -> None:
    """Try reversing arrows that no member has yet `tried` between the same two families.

    `share` scales their number.
    """
    jobs_by_member = []
    for rank, member in enumerate(members):
        tails, heads, slots = climber.candidates.arrows(member[PARENTS])
        keys = _arrow_keys(member[PARENTS], climber.candidates.tags, tails, heads)
        untried = np.array([arrow for arrow, key in enumerate(keys) if key not in tried], int)
        per_node = _REVERSALS_OF_BEST if rank == 0 else _REVERSALS_OF_OTHERS
        count = round(share * min(len(untried), climber.nodes * per_node))
        due = climber.rng.permutation(untried)[:count]
        tried.update(keys[arrow] for arrow in due.tolist())
        jobs_by_member.append(share_out(member, trials_of(REVERSED, heads[due], slots[due])))
    climber.run([job for job in itertools.chain(*jobs_by_member) if len(job.trials)])
    for rank, jobs in enumerate(jobs_by_member):
        members[rank] = climber.graft([job.individual for job in jobs])
    sort_best_first(members)


def _arrow_keys(
    masks: np.ndarray, tags: np.ndarray, tails: np.ndarray, heads: np.ndarray
) -> list[int]:
    """For each arrow, a hash of the families of its two ends."""
    family_factor, tag_factor, head_factor = _HASH_FACTORS
    family_keys = (masks + tags * tag_factor) * family_factor
    return (family_keys[heads] * head_factor + family_keys[tails]).tolist()


def cross_orderings(
    climber: Climber, members: list[np.ndarray], nodes: np.ndarray, chance: float
) -> None:
    """Breed children, cut at one of these nodes. Each may replace only the nearer of its parents.

    That is Mahfoud's deterministic crowding, by which no member is lost to a copy of another.
    """
    if not len(nodes):
        return
    count = climber.rng.binomial(_CHILDREN_PER_MEMBER * len(members), chance)
    couples = [climber.rng.permutation(len(members))[:2].tolist() for _ in range(count)]
    children = [_child(climber, members[a], members[b], nodes) for a, b in couples]
    climber.climb(children)
    for (a, b), child in zip(couples, children, strict=True):
        nearer = b if _distance(members[b], child) < _distance(members[a], child) else a
        members[nearer] = max(members[nearer], child, key=total_score)
    sort_best_first(members)


def _distance(first: np.ndarray, second: np.ndarray) -> int:
    """The number of arrows that only one of two individuals has."""
    return np.bitwise_count(first[PARENTS] ^ second[PARENTS]).sum()


def _child(
    climber: Climber, first: np.ndarray, second: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """One member's ordering up to or from a node, with the other nodes in the other's order."""
    choice, takes_end = divmod(int(climber.rng.integers(2 * len(nodes))), 2)
    cut = first[PLACE, nodes[choice]]
    if takes_end:
        taken = first[PLACE] >= cut
        places = first[PLACE] + climber.nodes
    else:
        taken = first[PLACE] <= cut
        places = first[PLACE] - climber.nodes
    child = np.where(taken, first, second)
    child[ORDER] = np.where(taken, places, second[PLACE]).argsort()
    child[PLACE] = places_of(child[ORDER])
    child[AWAKE, nodes] = 1
    return child
