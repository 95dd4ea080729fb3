"""The changes that a search over arrows cannot make: of hidden nodes and their states."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lowcit.latent.suggestions.candidates import MIN_CHILDREN
from lowcit.latent.suggestions.networks import LatentDraft
from lowcit.networks.structure import conditional

_MAX_CONTRASTED_STATES = 12
_MAX_CONTRASTED_DRAWS = 20_000


def gather(
    draft: LatentDraft, node: int, group: Collection[int], alone: bool = False
) -> LatentDraft:
    """Put columns under a node, with no arrow among them; if `alone`, with no other parent."""
    parents, rules = list(draft.parents), draft.table.rules
    members = [member for member in group if not rules.exogenous[member]]
    parents[node] = frozenset()
    for member in members:
        kept = frozenset() if alone else parents[member].difference(members)
        parents[member] = kept.union(rules.required[member], [node])
    return replace(draft, parents=tuple(parents))


def release(draft: LatentDraft, node: int, child: int) -> LatentDraft:
    """Make a child of a hidden node a parent of its other children as well."""
    parents, allowed = list(draft.parents), draft.table.rules.allowed
    above = {other for other in draft.children(node) if child in _descendants(parents, other)}
    for other in set(draft.children(node)) - above:
        parents[other] |= {child} if allowed[child, other] else set()
    return replace(draft, parents=tuple(parents))


def lift_parents(draft: LatentDraft, node: int) -> LatentDraft | None:
    """Turn into the node's parents two children that are independent, as its parents would be.

    A search over arrows seldom finds this, since turning either alone gains nothing.
    """
    table, children = draft.table, draft.children(node)
    pairs = [
        pair
        for pair in itertools.combinations(children, 2)
        if not table.dependent[pair]
        and all(table.rules.allowed[n, c] for n in pair for c in children if c not in pair)
    ]
    if not pairs or len(children) < MIN_CHILDREN + 2:
        return None
    pair = max(pairs, key=lambda pair: table.strength[np.ix_(pair, children)].sum(axis=1).min())
    parents = list(draft.parents)
    for column in pair:
        parents[column] = (
            parents[column].difference(children, [node]).union(table.rules.required[column])
        )
    parents[node] |= set(pair)
    return replace(draft, parents=tuple(parents))


def add_node(draft: LatentDraft, group: Collection[int], alone: bool = False) -> LatentDraft:
    """A new hidden node with two states, above these columns."""
    wider = _appended(draft, 1, np.zeros_like(draft.codes[0]))
    return add_state(gather(wider, len(draft.sizes), group, alone), len(draft.sizes))


def add_behind(draft: LatentDraft, column: int) -> LatentDraft:
    """A new hidden node of which a column is a noisy reading, and which takes its children."""
    states = min(draft.sizes[column], 4)
    codes = draft.codes[column].clip(max=states - 1)
    codes[::5] = np.arange(len(codes[::5])) % states
    wider = _appended(draft, states, codes)
    return gather(wider, len(draft.sizes), [column, *draft.children(column)])


def add_state(draft: LatentDraft, node: int, choice: int = 0) -> LatentDraft:
    """Cut a state in two along the strongest dependence left among the children in it.

    `choice` picks the state, from the one that leaves most.
    """
    return cut_state(draft, node, choice)[0]


def cut_state(draft: LatentDraft, node: int, choice: int = 0) -> tuple[LatentDraft, float]:
    """As `add_state`, with a chi-square of the dependence that all the states leave."""
    residuals, owners = _residuals(draft, draft.children(node))
    mass, cuts = draft.table.draw_mass.astype(np.float32), []
    for state in range(draft.sizes[node]):
        rows = (draft.codes[node] == state).nonzero()[0]
        some = rows[:: 1 + len(rows) // _MAX_CONTRASTED_DRAWS]
        block = residuals.take(some, axis=0)
        products = (block.T * mass[some]) @ block * (owners[:, None] != owners)
        values, vectors = np.linalg.eigh(products)
        strength = values[-1] ** 2 / (mass[some].sum() + 1) if len(values) else 0.0
        strength *= len(rows) / max(len(some), 1)
        cuts.append((-strength, state, rows, vectors[:, -1:].sum(axis=1)))
    _, _, rows, direction = sorted(cuts, key=lambda cut: cut[:2])[choice % len(cuts)]
    codes = draft.codes.copy()
    codes[node, rows[residuals.take(rows, axis=0) @ direction > 0]] = draft.sizes[node]
    return _resized(draft, node, draft.sizes[node] + 1, codes), -sum(cut[0] for cut in cuts) / 2


def drop_state(draft: LatentDraft, node: int) -> LatentDraft:
    """Merge the two states that the children tell apart least."""
    states, loss = draft.sizes[node], 0
    for child in draft.below(node):
        counts = draft.counts([node, child]) + 1e-9
        both = counts[:, None] + counts
        apart = (counts * np.log(conditional(counts))).sum(axis=1)
        loss += apart[:, None] + apart - (both * np.log(conditional(both))).sum(axis=2)
    first, second = np.triu_indices(states, 1)
    pair = np.asarray(loss)[first, second].argmin()
    recode = np.arange(states) - (np.arange(states) > second[pair])
    recode[second[pair]] = first[pair]
    codes = draft.codes.copy()
    codes[node] = recode[codes[node]]
    return _resized(draft, node, states - 1, codes)


def split_node(draft: LatentDraft, node: int) -> LatentDraft | None:
    """Two linked hidden nodes of two states, each above a cluster of this one's children."""
    children = np.array(draft.children(node))
    if len(children) < 6:
        return None
    # The normalised affinities' second eigenvector gives the weakest cut (Shi and Malik 2000).
    affinity = draft.table.strength[np.ix_(children, children)] + 1e-12
    scale = affinity.sum(axis=1) ** -0.5
    lean = np.linalg.eigh(affinity * scale * scale[:, None])[1][:, -2] * scale
    order = children[lean.argsort(kind="stable")].tolist()
    cut = int(np.clip((lean < 0).sum(), 3, len(order) - 3))
    parents = list(draft.parents)
    for child in order[cut:]:
        parents[child] -= {node}
    codes = draft.codes.copy()
    codes[node] = 0
    remainder = _resized(replace(draft, parents=tuple(parents), fitted={}), node, 1, codes)
    both = add_node(add_state(remainder, node), order[cut:])
    return replace(both, parents=(*both.parents[:-1], frozenset([node])))


def drop_node(draft: LatentDraft, node: int, stand_in: int | None = None) -> LatentDraft:
    """Without a hidden node, whose children may pass to another node. Later ones move down."""
    parents, width = [above - {node} for above in draft.parents], draft.table.width
    rules = draft.table.rules
    if stand_in is not None:
        for child in draft.below(node):
            if child == stand_in or (
                max(child, stand_in) < width and not rules.allowed[stand_in, child]
            ):
                continue
            trial = list(parents)
            kept = rules.required[stand_in] if stand_in < width else ()
            trial[stand_in] = (trial[stand_in] - _descendants(parents, child)).union(kept)
            if stand_in not in _descendants(trial, child):
                parents = trial
                parents[child] |= {stand_in}
    del parents[node]
    return LatentDraft(
        draft.table,
        tuple(frozenset(parent - (parent > node) for parent in above) for above in parents),
        draft.sizes[:node] + draft.sizes[node + 1 :],
        np.delete(draft.codes, node, axis=0),
        draft.fitted if node == len(parents) else {},
    )


def join_children(draft: LatentDraft, node: int) -> LatentDraft:
    """Without a hidden node, and with every allowed arrow among the columns that it linked."""
    parents, allowed = list(draft.parents), draft.table.rules.allowed
    earlier = set(draft.parents[node])
    for child in sorted(draft.children(node), key=draft.order.index):
        parents[child] |= {n for n in earlier if n in draft.hidden or allowed[n, child]}
        earlier.add(child)
    return drop_node(replace(draft, parents=tuple(parents)), node)


def _descendants(parents: list[frozenset[int]], node: int) -> set[int]:
    found, fresh = {node}, {node}
    while fresh := {n for n, above in enumerate(parents) if not above.isdisjoint(fresh)} - found:
        found |= fresh
    return found


def _appended(draft: LatentDraft, states: int, codes: np.ndarray) -> LatentDraft:
    parents, sizes = (*draft.parents, frozenset[int]()), (*draft.sizes, states)
    return replace(draft, parents=parents, sizes=sizes, codes=np.vstack([draft.codes, codes]))


def _resized(draft: LatentDraft, node: int, states: int, codes: np.ndarray) -> LatentDraft:
    sizes = (*draft.sizes[:node], states, *draft.sizes[node + 1 :])
    return replace(draft, sizes=sizes, codes=codes)


def _residuals(draft: LatentDraft, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """[draw, state]: standardised indicators less what the parents predict; and their columns."""
    blocks, owners = [np.empty((draft.codes.shape[1], 0), np.float32)], []
    for column in columns:
        family, states = draft.family(column), min(draft.sizes[column], _MAX_CONTRASTED_STATES)
        cells = draft.index(family)
        counts = np.bincount(cells, draft.table.draw_mass, draft.cells(family))
        counts = counts.reshape(-1, draft.sizes[column])
        scale = conditional(counts.sum(axis=0), 1)[:states] ** -0.5
        left = np.eye(draft.sizes[column], states) - conditional(counts, 1e-9)[:, None, :states]
        block = (left * scale).astype(np.float32).reshape(-1, states).take(cells, axis=0)
        if draft.table.incomplete:  # a drawn cell only repeats what the draft says
            block[draft.table.codes[column, draft.table.row_of_draw] < 0] = 0
        blocks.append(block)
        owners += [column] * states
    return np.hstack(blocks), np.array(owners)
