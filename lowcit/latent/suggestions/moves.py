"""The changes that a search over arrows cannot make: of hidden nodes and their states."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.latent.suggestions.candidates import MIN_AFFINITY, MIN_CHILDREN
from lowcit.latent.suggestions.networks import TINY, LatentDraft
from lowcit.networks.structure import conditional

_MAX_CONTRASTED_STATES = 12
"""Only this many of a column's states help to place a cut, to keep the eigenproblem small."""
_MAX_CONTRASTED_DRAWS = 20_000
"""A hidden state with more draws is thinned out to place a cut, to limit the cost."""
_MAX_COPIED_STATES = 4
"""A node that starts as a copy of a column takes at most this many states; more can grow later."""
_NOISE_PERIOD = 5
"""One in this many of that copy's draws is overwritten, since EM would keep an exact copy exact."""


class _StateCut(NamedTuple):
    """How one state of a hidden node would be cut in two."""

    chi_square: float
    """The dependence among the children in this state, along `direction`."""
    draws: np.ndarray
    direction: np.ndarray
    """A draw goes to the new state if its residuals point this way."""


def gather(
    draft: LatentDraft, node: int, group: Collection[int], alone: bool = False
) -> LatentDraft:
    """Put columns under a node, with no arrow among them; if `alone`, with no other parent."""
    rules = draft.table.rules
    members = [member for member in group if not rules.exogenous[member]]
    parents = list(draft.parents)
    parents[node] = frozenset()
    for member in members:
        kept = frozenset() if alone else parents[member].difference(members)
        parents[member] = kept.union(rules.required[member], [node])
    return replace(draft, parents=tuple(parents))


def release(draft: LatentDraft, node: int, child: int) -> LatentDraft:
    """Make a child of a hidden node a parent of its other children as well."""
    parents = list(draft.parents)
    for sibling in draft.children(node):
        closes_cycle = child in _descendants(draft.parents, sibling)
        if not closes_cycle and draft.table.rules.allowed[child, sibling]:
            parents[sibling] |= {child}
    return replace(draft, parents=tuple(parents))


def lift_parents(draft: LatentDraft, node: int) -> LatentDraft | None:
    """Turn into the node's parents two children that are independent, as its parents would be.

    A search over arrows seldom finds this, since turning either alone gains nothing.
    """
    table = draft.table
    children = draft.children(node)
    if len(children) - 2 < MIN_CHILDREN:
        return None

    def may_be_parents(pair: tuple[int, int]) -> bool:
        if table.dependent[pair]:
            return False
        others = [child for child in children if child not in pair]
        return bool(table.rules.allowed[np.ix_(pair, others)].all())

    def strength_of_weaker(pair: tuple[int, int]) -> float:
        return table.strength[np.ix_(pair, children)].sum(axis=1).min()

    pairs = list(filter(may_be_parents, itertools.combinations(children, 2)))
    if not pairs:
        return None
    lifted = max(pairs, key=strength_of_weaker)
    parents = list(draft.parents)
    for column in lifted:
        kept = parents[column].difference(children, [node])
        parents[column] = kept.union(table.rules.required[column])
    parents[node] |= set(lifted)
    return replace(draft, parents=tuple(parents))


def add_node(draft: LatentDraft, group: Collection[int], alone: bool = False) -> LatentDraft:
    """Add a hidden node with two states, above these columns."""
    node = len(draft.nodes)
    wider = _appended(draft, states=1, codes=np.zeros_like(draft.codes[0]))
    return add_state(gather(wider, node, group, alone), node)


def add_behind(draft: LatentDraft, column: int) -> LatentDraft:
    """Add a hidden node of which a column is a noisy reading, and which takes its children."""
    node = len(draft.nodes)
    states = min(draft.sizes[column], _MAX_COPIED_STATES)
    codes = draft.codes[column].clip(max=states - 1)
    noisy = codes[::_NOISE_PERIOD]
    noisy[:] = np.arange(len(noisy)) % states
    return gather(_appended(draft, states, codes), node, [column, *draft.children(column)])


def add_state(draft: LatentDraft, node: int, choice: int = 0) -> LatentDraft:
    """Cut a state in two along the strongest dependence left among the children in it.

    `choice` picks the state, from the one that leaves most.
    """
    larger, _ = cut_state(draft, node, choice)
    return larger


def cut_state(draft: LatentDraft, node: int, choice: int = 0) -> tuple[LatentDraft, float]:
    """As `add_state`, with a chi-square of the dependence that all the states leave."""
    states = draft.sizes[node]
    residuals, owners = _residuals(draft, draft.children(node))
    across_columns = owners[:, None] != owners
    mass = draft.table.draw_mass.astype(np.float32)
    cuts = [
        _best_cut(np.flatnonzero(draft.codes[node] == state), residuals, mass, across_columns)
        for state in range(states)
    ]
    strongest_first = sorted(cuts, key=lambda cut: -cut.chi_square)
    chosen = strongest_first[choice % states]
    moving = residuals.take(chosen.draws, axis=0) @ chosen.direction > 0
    codes = draft.codes.copy()
    codes[node, chosen.draws[moving]] = states
    # The products hold each pair of columns twice.
    chi_square = sum(cut.chi_square for cut in cuts) / 2
    return _resized(draft, node, states + 1, codes), chi_square


def _best_cut(
    draws: np.ndarray, residuals: np.ndarray, mass: np.ndarray, across_columns: np.ndarray
) -> _StateCut:
    """Cut these draws along the top eigenvector of the products of different columns' residuals."""
    if residuals.shape[1] == 0:
        return _StateCut(0.0, draws, np.empty(0, np.float32))
    sample = draws[:: 1 + len(draws) // _MAX_CONTRASTED_DRAWS]
    sampled = residuals.take(sample, axis=0)
    products = (sampled.T * mass[sample]) @ sampled
    eigenvalues, eigenvectors = np.linalg.eigh(products * across_columns)
    chi_square = eigenvalues[-1] ** 2 / (mass[sample].sum() + 1)
    chi_square *= len(draws) / max(len(sample), 1)
    return _StateCut(chi_square, draws, eigenvectors[:, -1].copy())


def _residuals(draft: LatentDraft, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """[draw, state]: standardised indicators less what the parents predict; and their columns."""
    table = draft.table
    blocks = [np.empty((draft.codes.shape[1], 0), np.float32)]
    owners = []
    for column in columns:
        family = draft.family(column)
        states = draft.sizes[column]
        contrasted = min(states, _MAX_CONTRASTED_STATES)
        cells = draft.cell_of_draws(family)
        counts = np.bincount(cells, table.draw_mass, draft.cells(family)).reshape(-1, states)
        scale = conditional(counts.sum(axis=0), pseudo_cases=1)[:contrasted] ** -0.5
        predicted = conditional(counts, TINY)[:, None, :contrasted]
        by_cell = (np.eye(states, contrasted) - predicted) * scale
        block = by_cell.astype(np.float32).reshape(-1, contrasted).take(cells, axis=0)
        if table.incomplete:
            # A drawn cell only repeats what the draft says.
            block[table.codes[column, table.row_of_draw] < 0] = 0
        blocks.append(block)
        owners += [column] * contrasted
    return np.hstack(blocks), np.array(owners)


def drop_state(draft: LatentDraft, node: int) -> LatentDraft:
    """Merge the two states that the children tell apart least."""
    states = draft.sizes[node]
    loss_if_merged = np.zeros((states, states))
    for child in draft.below(node):
        counts = draft.counts([node, child]) + TINY
        apart = _log_likelihoods(counts)
        together = _log_likelihoods(counts[:, None] + counts)
        loss_if_merged += apart[:, None] + apart - together
    pairs = itertools.combinations(range(states), 2)
    kept, dropped = min(pairs, key=lambda pair: loss_if_merged[pair])
    new_state = np.arange(states)
    new_state[dropped] = kept
    new_state[dropped + 1 :] -= 1
    codes = draft.codes.copy()
    codes[node] = new_state[codes[node]]
    return _resized(draft, node, states - 1, codes)


def _log_likelihoods(counts: np.ndarray) -> np.ndarray:
    """The greatest log-likelihood of each set of counts along the last axis."""
    return (counts * np.log(conditional(counts))).sum(axis=-1)


def split_node(draft: LatentDraft, node: int) -> LatentDraft | None:
    """Make two linked hidden nodes of two states, each above a cluster of this one's children."""
    if len(draft.children(node)) < 2 * MIN_CHILDREN:
        return None
    leaving = _second_cluster(draft, draft.children(node))
    parents = list(draft.parents)
    for child in leaving:
        parents[child] -= {node}
    codes = draft.codes.copy()
    codes[node] = 0
    narrower = replace(draft, parents=tuple(parents), fitted={})
    restarted = add_state(_resized(narrower, node, states=1, codes=codes), node)
    both = add_node(restarted, leaving)
    return replace(both, parents=(*both.parents[:-1], frozenset([node])))


def _second_cluster(draft: LatentDraft, columns: list[int]) -> list[int]:
    """One side of the weakest cut through these columns that leaves enough children on each."""
    # The normalised affinities' second eigenvector gives the weakest cut (Shi and Malik 2000).
    affinity = draft.table.strength[np.ix_(columns, columns)] + MIN_AFFINITY
    scale = affinity.sum(axis=1) ** -0.5
    _, eigenvectors = np.linalg.eigh(affinity * scale * scale[:, None])
    side = eigenvectors[:, -2] * scale
    by_side = [columns[index] for index in side.argsort(kind="stable")]
    staying = int(np.clip((side < 0).sum(), MIN_CHILDREN, len(columns) - MIN_CHILDREN))
    return by_side[staying:]


def drop_node(draft: LatentDraft, node: int, stand_in: int | None = None) -> LatentDraft:
    """Remove a hidden node, whose children may pass to another node. Later nodes move down."""
    parents = [tails - {node} for tails in draft.parents]
    if stand_in is not None:
        for child in draft.below(node):
            parents = _with_arrow(draft, parents, stand_in, child)
    del parents[node]
    renumbered = [frozenset(number_after_drop(tail, node) for tail in tails) for tails in parents]
    # Earlier fits are kept under the nodes' numbers, so they hold only if no number changes.
    was_last = node == draft.hidden[-1]
    return LatentDraft(
        table=draft.table,
        parents=tuple(renumbered),
        sizes=draft.sizes[:node] + draft.sizes[node + 1 :],
        codes=np.delete(draft.codes, node, axis=0),
        fitted=draft.fitted if was_last else {},
    )


def number_after_drop(node: int, dropped: int) -> int:
    """The number that a node has once another has been dropped."""
    return node - 1 if node > dropped else node


def _with_arrow(
    draft: LatentDraft, parents: list[frozenset[int]], tail: int, head: int
) -> list[frozenset[int]]:
    """`parents` with one more arrow, if the knowledge allows it and no required cycle results.

    The tail gives up those of its own parents that would close a cycle.
    """
    rules = draft.table.rules
    between_columns = tail not in draft.hidden and head not in draft.hidden
    if tail == head or (between_columns and not rules.allowed[tail, head]):
        return parents
    required = () if tail in draft.hidden else rules.required[tail]
    changed = list(parents)
    changed[tail] = (parents[tail] - _descendants(parents, head)).union(required)
    if tail in _descendants(changed, head):
        return parents
    changed[head] |= {tail}
    return changed


def join_children(draft: LatentDraft, node: int) -> LatentDraft:
    """Replace a hidden node by every allowed arrow among the columns that it linked."""
    allowed = draft.table.rules.allowed
    parents = list(draft.parents)
    earlier = set(draft.parents[node])
    for child in sorted(draft.children(node), key=draft.order.index):
        parents[child] |= {tail for tail in earlier if tail in draft.hidden or allowed[tail, child]}
        earlier.add(child)
    return drop_node(replace(draft, parents=tuple(parents)), node)


def _descendants(parents: Collection[frozenset[int]], node: int) -> set[int]:
    """A node and all that it leads to."""
    reached = {node}
    frontier = {node}
    while frontier:
        children = {child for child, tails in enumerate(parents) if not tails.isdisjoint(frontier)}
        frontier = children - reached
        reached |= frontier
    return reached


def _appended(draft: LatentDraft, states: int, codes: np.ndarray) -> LatentDraft:
    """The draft with one more hidden node, which has no arrows."""
    return replace(
        draft,
        parents=(*draft.parents, frozenset[int]()),
        sizes=(*draft.sizes, states),
        codes=np.vstack([draft.codes, codes]),
    )


def _resized(draft: LatentDraft, node: int, states: int, codes: np.ndarray) -> LatentDraft:
    """The draft with another number of states for a node, and all nodes' codes to suit."""
    sizes = (*draft.sizes[:node], states, *draft.sizes[node + 1 :])
    return replace(draft, sizes=sizes, codes=codes)
