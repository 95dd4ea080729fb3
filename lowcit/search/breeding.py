"""The genetic operators. Each takes the population with its best member first, and leaves it so.

Members that climbed from different orderings agree where the table is easy. So annealing and the
crossing of orderings are spent only on the nodes that they dispute.
"""

import itertools

import numpy as np

from lowcit.graphs.dags import places_of
from lowcit.scores.calls import NAT
from lowcit.search._kernels import AWAKE, HEATED, ORDER, PARENTS, PLACE, REVERSED
from lowcit.search.climbing import Climber, Job, split, total_of, trials_of

_SWEEPS, _HOTTEST, _COLDEST = 8, 6 * NAT, 1.5 * NAT
"""Annealing starts at about the cost of an arrow, and ends near the posterior's own temperature."""
_REVERSALS_OF_BEST, _REVERSALS_OF_OTHERS = 1.5, 0.3
"""Per node and generation: all of a sparse graph's arrows, and a sample of a dense one's."""
_CHILDREN_PER_MEMBER = 2
_MIX = np.array([0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9, 0x14D049BB133111EB])


def find_disputed(climber: Climber, members: list[np.ndarray]) -> np.ndarray:
    """The nodes whose neighbours are not the same in all the members."""
    if total_of(members[0]) == total_of(members[-1]):
        return np.empty(0, np.int64)
    size, edges = climber.nodes, []
    for member in members:
        tails, heads, _ = climber.candidates.arrows(member[PARENTS])
        edges.append(np.minimum(tails, heads) * size + np.maximum(tails, heads))
    pairs, holders = np.unique(np.concatenate(edges), return_counts=True)
    ends = np.concatenate(np.divmod(pairs[holders < len(members)], size))
    return np.bincount(ends).nonzero()[0]


def anneal(climber: Climber, members: list[np.ndarray], nodes: np.ndarray, share: float) -> None:
    """Heat and cool these nodes in a copy of each member, and keep the better of each region."""
    if not len(nodes) or not (sweeps := round(share * _SWEEPS)):
        return
    cooling = (_COLDEST / _HOTTEST) ** (np.arange(sweeps) / max(sweeps - 1, 1))
    visits = np.tile(climber.rng.permutation(nodes), sweeps)
    moves = trials_of(HEATED, visits, (_HOTTEST * cooling).repeat(len(nodes)))
    copies = [member.copy() for member in members]
    climber.run([Job(copy, moves) for copy in copies])
    for copy in copies:
        copy[AWAKE, nodes] = 1
    climber.climb(copies)
    members[:] = [climber.graft(list(pair)) for pair in zip(copies, members, strict=True)]
    members.sort(key=total_of, reverse=True)


def reverse_arrows(
    climber: Climber, members: list[np.ndarray], tried: set[int], share: float
) -> None:
    """Try reversing arrows that no member has yet `tried` between the same two families."""
    jobs: list[list[Job]] = []
    for member in members:
        tails, heads, slots = climber.candidates.arrows(member[PARENTS])
        families = (member[PARENTS] + climber.candidates.tags * _MIX[1]) * _MIX[0]
        keys = (families[heads] * _MIX[2] + families[tails]).tolist()
        untried = [at for at, key in enumerate(keys) if key not in tried]
        most = climber.nodes * (_REVERSALS_OF_OTHERS if jobs else _REVERSALS_OF_BEST)
        due = climber.rng.permutation(np.array(untried, int))[
            : round(share * min(len(untried), most))
        ]
        tried.update(keys[at] for at in due.tolist())
        jobs.append(split(member, trials_of(REVERSED, heads[due], slots[due])))
    climber.run([job for job in itertools.chain(*jobs) if len(job.trials)])
    members[:] = [climber.graft([job.individual for job in parts]) for parts in jobs]
    members.sort(key=total_of, reverse=True)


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
    for couple, child in zip(couples, children, strict=True):
        apart = [np.bitwise_count(members[at][PARENTS] ^ child[PARENTS]).sum() for at in couple]
        nearer = couple[int(apart[1] < apart[0])]
        members[nearer] = max(members[nearer], child, key=total_of)
    members.sort(key=total_of, reverse=True)


def _child(
    climber: Climber, first: np.ndarray, second: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """One member's ordering up to or from a node, with the other nodes in the other's order."""
    node, side = divmod(int(climber.rng.integers(2 * len(nodes))), 2)
    beyond = (first[PLACE] - first[PLACE, nodes[node]]) * (1 if side else -1)
    taken = beyond >= 0
    places = first[PLACE] + (climber.nodes if side else -climber.nodes)
    child = np.where(taken, first, second)
    child[ORDER] = np.where(taken, places, second[PLACE]).argsort()
    child[PLACE], child[AWAKE, nodes] = places_of(child[ORDER]), 1
    return child
