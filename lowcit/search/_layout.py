"""The arrays that the search's kernels work on, and the names of their rows and columns.

Each node has a few numbered *slots* for its candidate parents, so a set of them is a bit mask. To
*flip* a candidate is to add it to the parents or to drop it from them. Two nodes are *linked* if
either is a candidate of the other.

An *individual* is an ordering with the parents that were chosen under it. It is an array with a
column for each node. A *trial* changes an individual in one place and lets it climb from there.
"""

from dataclasses import dataclass

import numpy as np

from lowcit.scores.calls import MAX_FLIPS
from lowcit.support.structs import Struct

SLOTS = MAX_FLIPS
"""The most candidates of a node: as many as a score can flip in one call."""

# The rows of an individual.
ORDER = 0
"""The nodes, the earliest first. This row alone is indexed by place."""
PLACE = 1
"""The node's place in the ordering."""
EARLIER = 2
"""The mask of the candidates that come before the node."""
OFFERED = 3
"""The mask of the candidates that the parents were chosen from, or `STALE`."""
PARENTS = 4
"""The mask of the parents."""
SCORE = 5
"""The score of the node's family, in fixed point."""
REQUIRED = 6
"""The mask of the candidates that must be parents."""
BANNED = 7
"""The mask of the candidates that must not be parents."""
AWAKE = 8
"""1 if the node may have a better place: the opposite of a don't-look bit."""
INDIVIDUAL_ROWS = AWAKE + 1

STALE = -1
"""In the row `OFFERED`, this says that every candidate must be tried again."""

# The columns of an array of trials.
TRIAL_KIND = 0
TRIAL_NODE = 1
TRIAL_DETAIL = 2
"""The slot of the arrow's tail or, for a trial that is `HEATED`, the temperature."""

# The kinds of trial. The first two also index the losses, [kind, head, slot].
DROPPED = 0
"""The arrow into the node is banned, both ways."""
REVERSED = 1
"""The arrow into the node is required to point the other way."""
CROSSED = 2
"""The region around the node, where a donor has other families, is taken from the donor."""
HEATED = 3
"""The node moves to a random place, the likelier the better it scores."""

# The columns of `Space.links`.
OTHER = 0
"""The node at the other end of the link."""
BIT_AT_NODE = 1
"""The other's bit among this node's candidates, or 0."""
BIT_AT_OTHER = 2
"""This node's bit among the other's candidates, or 0."""

# The columns of `Space.cache`.
CACHED_CHECK = 0
"""The key XOR the score, so that a row that two threads wrote at once matches no key."""
CACHED_SCORE = 1

# The columns of `Space.bulk_cache`.
BULK_TAG = 0
"""Says which node, with which candidates, the row is for."""
BULK_PARENTS = 1
BULK_SCORE = 2
BULK_PROMISING = 3
"""The mask of the flips that gain, nearly gain, or have an unknown gain."""

_MAX_BULK_ROWS = 2**17
"""The most families whose flips one thread keeps, which take about 38 MB."""


@dataclass(frozen=True)
class Buffers(Struct):
    """One thread's working memory."""

    members: np.ndarray
    """A family's parents, listed for the score."""
    links_by_place: np.ndarray
    """A moving node's links, sorted by the places of their other ends."""
    mover_parents: np.ndarray
    mover_scores: np.ndarray
    """[sorted link]: the moving node's family once it has passed that link's other end."""
    passed_parents: np.ndarray
    passed_scores: np.ndarray
    """[sorted link]: the family of that other end once it has been passed."""
    is_pulled: np.ndarray
    """[node]: all zero between calls."""
    pulled: np.ndarray
    """The nodes that move forward together."""
    in_region: np.ndarray
    """[node]"""
    region: np.ndarray
    """The nodes whose families are taken from a donor together."""
    rival: np.ndarray
    """The copy of an individual on which a trial is made."""

    @classmethod
    def of(cls, nodes: int) -> "Buffers":
        return cls(
            members=np.empty(SLOTS + 1, np.int64),
            links_by_place=np.zeros(nodes, np.int64),
            mover_parents=np.zeros(nodes, np.int64),
            mover_scores=np.zeros(nodes, np.int64),
            passed_parents=np.zeros(nodes, np.int64),
            passed_scores=np.zeros(nodes, np.int64),
            is_pulled=np.zeros(nodes, np.int64),
            pulled=np.zeros(nodes, np.int64),
            in_region=np.zeros(nodes, np.int64),
            region=np.zeros(nodes, np.int64),
            rival=np.zeros((INDIVIDUAL_ROWS, nodes), np.int64),
        )


@dataclass(frozen=True)
class Space(Struct):
    """The families that the search may choose and their scores, as one thread sees them."""

    candidates: np.ndarray
    """[node, slot]"""
    slots: np.ndarray
    """[node, other]: the other's slot among the node's candidates, or -1."""
    filled: np.ndarray
    """[node]: how many of its slots are taken."""
    tags: np.ndarray
    """[node]: stands for the node and its candidates in the keys of the caches."""
    link_starts: np.ndarray
    """[node]: where its rows of `links` start."""
    links: np.ndarray
    cache: np.ndarray
    """A hash table of the scores of families, which the threads share."""
    function: int
    context: int
    """The addresses of the score's function and of its first argument."""
    in_bulk: np.ndarray
    """[node]: whether its families are scored by the bulk function, with all their flips."""
    bulk_function: int
    bulk_context: int
    bulk_cache: np.ndarray
    """This thread's hash table of such families."""
    flip_gains: np.ndarray
    """[row of `bulk_cache`, slot]: what each flip gains, or infinity if that is unknown.

    A further last row is working memory.
    """
    occam: int
    """As in `Score`."""
    buffers: Buffers
    seed: np.ndarray
    """The one-element state of the random numbers."""
    effort: np.ndarray
    """One element: what remains of this job's budget. Once it is spent, no node is moved."""


def new_bulk_cache(nodes: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The `bulk_cache` and `flip_gains` of a `Space` in which so many nodes are scored in bulk.

    Columns of a greater `width` cost more to score again, and so get more rows.
    """
    # A power of two: a few hundred rows for each node, unless so few nodes have fewer families.
    rows = min(2 ** min(nodes + 1, 8 + int(nodes * width**2).bit_length()), _MAX_BULK_ROWS)
    bulk_cache = np.zeros((rows, BULK_PROMISING + 1), np.int64)
    flip_gains = np.empty((rows + 1, SLOTS + 1), np.float32)
    return bulk_cache, flip_gains
