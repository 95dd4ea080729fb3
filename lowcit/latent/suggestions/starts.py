"""The drafts from which structural EM starts: for a new node, or to leave a local maximum."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from lowcit.latent.suggestions import moves
from lowcit.latent.suggestions.candidates import MIN_CHILDREN, Group
from lowcit.latent.suggestions.networks import LatentDraft

_NEAREST_COLUMNS = 3
"""Only this many of the likeliest columns are tried in a role, since each costs a fit."""


class Start(NamedTuple):
    """A way to begin a new hidden node, which is the draft's last."""

    make: Callable[[], LatentDraft]
    """It builds the draft later, so that a worker thread does that work."""
    states_first: bool
    """Whether the node's states grow before any arrow moves."""


def above_group(draft: LatentDraft, group: Group) -> list[Start]:
    """Ways to put a new node above a group, which fail in different ways."""

    def children_in_group(member: int) -> int:
        return len(group.intersection(draft.children(member)))

    starts = [
        Start(partial(moves.add_node, draft, group), states_first=True),
        Start(partial(moves.add_node, draft, group, alone=True), states_first=False),
    ]
    # A member may be a second cause of the others.
    hub = max(sorted(group), key=children_in_group)
    if len(group) > MIN_CHILDREN and children_in_group(hub) >= MIN_CHILDREN:
        starts.append(Start(partial(moves.add_node, draft, group - {hub}), states_first=True))
    return starts


def behind_column(draft: LatentDraft, column: int) -> Start:
    """A new node of which a column with several children is only a noisy reading."""
    return Start(partial(moves.add_behind, draft, column), states_first=False)


def afresh(draft: LatentDraft, node: int) -> Iterator[Start]:
    """Ways to begin a node of many states again.

    Its states may only encode columns that belong among its parents, or its children's.
    """
    states = draft.sizes[node]
    if states <= 2:
        return
    children = set(draft.children(node))
    without_node = moves.drop_node(draft, node)
    yield Start(partial(moves.add_node, without_node, children), states_first=False)
    for column in draft.columns_like(node)[: min(states // 2, _NEAREST_COLUMNS)]:
        replaced = moves.drop_node(draft, node, stand_in=column)
        if replaced.workable:
            yield Start(partial(moves.add_node, replaced, children - {column}), states_first=True)


def escapes(draft: LatentDraft, node: int) -> Iterator[LatentDraft]:
    """Drafts near this one, each aimed at one way in which structural EM gets stuck."""
    # States and arrows may stand in for one another.
    yield moves.add_state(draft, node)
    yield moves.add_state(draft, node, choice=1)
    if draft.sizes[node] > 2:
        yield moves.drop_state(draft, node)
    # The node may have grown into a copy of a column, which then keeps it from the others.
    children = draft.children(node)
    if len(children) > MIN_CHILDREN:
        nearest = draft.columns_like(node)[0]
        if nearest in children:
            yield moves.release(draft, node, nearest)
    yield from _regathered(draft, node)


def _regathered(draft: LatentDraft, node: int) -> Iterator[LatentDraft]:
    """The node above its children, or above more columns, with no arrow among those.

    A child can be missed when another passes on its evidence, and arrows among the children or to
    their neighbours may stand in for the node.
    """
    table = draft.table
    children = draft.children(node)
    unclaimed = {
        column for column in range(table.width) if draft.parents[column].isdisjoint(draft.hidden)
    }
    associates = unclaimed.intersection(
        column for child in children for column in table.associates[child][:_NEAREST_COLUMNS]
    )
    observed_parents = draft.parents[node].difference(draft.hidden)
    neighbours = unclaimed.intersection(draft.blanket(node)) | observed_parents
    seen = {draft.parents}
    for group in (set(children), associates.union(children), neighbours.union(children)):
        gathered = moves.gather(draft, node, group)
        if gathered.parents in seen or not gathered.workable:
            continue
        seen.add(gathered.parents)
        yield gathered
        if group == set(children):
            yield moves.add_state(gathered, node)
