"""What the user knows beforehand: arrows, bans, tiers and an ordering."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from lowcit.graphs.dags import arrows_of, find_cycle_text, nearest_order, places_of
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import abridged, listed

Arrow = tuple[Hashable, Hashable]


@dataclass(frozen=True, init=False)
class Knowledge:
    """Background knowledge, which holds in every result.

    Parameters
    ----------
    required : pairs (source, target)
        Arrows that are in the result, whatever the data say.
    forbidden : pairs (source, target)
        Arrows that are not. The opposite arrow stays possible unless it is forbidden too.
    tiers : sequence of collections of labels, the earliest first
        No arrow runs from a later tier to an earlier one. Columns in no tier are free.
    exogenous : collection of labels
        Columns that nothing points into, such as a site, a batch, a regime, a date or sex.

    Examples
    --------
    >>> Knowledge(required=[("smoking", "cancer")], tiers=[["age", "sex"], ["smoking"]]).required
    (('smoking', 'cancer'),)
    """

    required: tuple[Arrow, ...]
    forbidden: tuple[Arrow, ...]
    tiers: tuple[tuple[Hashable, ...], ...]
    exogenous: tuple[Hashable, ...]

    def __init__(
        self,
        required: Iterable[Any] = (),
        forbidden: Iterable[Any] = (),
        tiers: Iterable[Any] = (),
        exogenous: Any = (),
    ) -> None:
        if not _is_collection(tiers) or isinstance(tiers, AbstractSet | Mapping):
            raise TypeError(f"tiers must be a list of tiers, the earliest first, not {tiers!r}.")
        layers = tuple(_as_tuple(tier) for tier in tiers)
        object.__setattr__(self, "required", _arrows(required, "required"))
        object.__setattr__(self, "forbidden", _arrows(forbidden, "forbidden"))
        object.__setattr__(self, "tiers", layers)
        object.__setattr__(self, "exogenous", _as_tuple(exogenous))

    def relabelled(self, names: Mapping[Any, Hashable]) -> "Knowledge":
        """Give the same knowledge under other labels.

        Parameters
        ----------
        names : mapping
            The new label for each old one. A label that it lacks is kept.

        Returns
        -------
        Knowledge
            A new object.
        """

        def renamed(group: Iterable[Hashable]) -> list[Hashable]:
            return [names.get(label, label) for label in group]

        return Knowledge(
            required=[renamed(arrow) for arrow in self.required],
            forbidden=[renamed(arrow) for arrow in self.forbidden],
            tiers=[renamed(tier) for tier in self.tiers],
            exogenous=renamed(self.exogenous),
        )


@dataclass(frozen=True)
class Rules:
    """Knowledge checked against a table, on its numbered columns."""

    allowed: np.ndarray
    """[tail, head]: whether the knowledge allows the arrow."""
    required: list[list[int]]
    """Each node's required parents."""
    tier: np.ndarray
    """Each node's tier, or -1."""
    exogenous: np.ndarray
    """[node]: whether nothing may point into it."""
    order: list[int] | None
    """The ordering that the user gave, if any."""

    @property
    def required_arrows(self) -> list[tuple[int, int]]:
        return arrows_of(self.required)

    def comply(
        self, order: Sequence[int] | np.ndarray, arrows: Iterable[tuple[int, int]] = ()
    ) -> list[int]:
        """The nearest ordering that keeps these and the required arrows and, if it can, the tiers.

        It cannot where a path leads from a late tier to an early one through a free column.
        """
        nodes = np.asarray(order).tolist()
        kept = [*self.required_arrows, *arrows]
        if not kept and self.tier.max() < 0:
            return nodes
        # A gate is a further node after each tier. It waits for the members of its tier, and the
        # next tier waits for it.
        gates = [len(nodes) + level for level in range(self.tier.max() + 1)]
        gate_arrows = list(itertools.pairwise(gates))
        for node, level in enumerate(self.tier.tolist()):
            if level >= 0:
                gate_arrows.append((node, gates[level]))
            if level >= 1:
                gate_arrows.append((gates[level - 1], node))
        with_gates = nearest_order(gates + nodes, [*kept, *gate_arrows])
        if with_gates is None:
            return nearest_order(nodes, kept) or []
        return [node for node in with_gates if node < len(nodes)]


def read_knowledge(knowledge: Any, columns: Sequence[Hashable]) -> Knowledge:
    """lowcit's form of either host's knowledge, given the labels in the table's own order."""
    if host := host_of(knowledge):
        return adapter(host, "knowledge").to_knowledge(knowledge, columns)
    if knowledge is None or isinstance(knowledge, Knowledge):
        return knowledge or Knowledge()
    raise TypeError(
        "knowledge must be a lowcit.Knowledge, a causal-learn BackgroundKnowledge or a pgmpy "
        f"ExpertKnowledge, not {type(knowledge).__name__}."
    )


def make_rules(knowledge: Knowledge, order: Any, labels: Sequence[Hashable]) -> Rules:
    """Number the knowledge and the ordering, refusing any clash."""
    index = {label: node for node, label in enumerate(labels)}
    named = itertools.chain(
        *knowledge.required, *knowledge.forbidden, *knowledge.tiers, knowledge.exogenous
    )
    unknown = dict.fromkeys(label for label in named if label not in index)
    if unknown:
        raise ValueError(f"The knowledge names unknown columns: {listed(unknown)}.")
    tier = _number_tiers(knowledge.tiers, index)
    against_tiers = (tier[:, None] > tier) & (tier >= 0)
    forbidden = np.zeros_like(against_tiers)
    for tail, head in knowledge.forbidden:
        forbidden[index[tail], index[head]] = True
    exogenous = np.zeros(len(labels), bool)
    exogenous[[index[label] for label in knowledge.exogenous]] = True
    into_exogenous = np.broadcast_to(exogenous, forbidden.shape)

    def refuse_required(clashing: np.ndarray, cause: str) -> None:
        clashes = [(a, b) for a, b in knowledge.required if clashing[index[a], index[b]]]
        if clashes:
            arrows = abridged(f"{a!r} -> {b!r}" for a, b in clashes)
            raise ValueError(f"The required arrow {arrows} {cause}. Drop one of the two.")

    if knowledge.required:
        cycle = find_cycle_text(nx.DiGraph(list(knowledge.required)))
        if cycle:
            raise ValueError(f"The required arrows form a cycle: {cycle}. Drop one of them.")
    refuse_required(forbidden, "is also forbidden")
    refuse_required(against_tiers, "runs against the tiers")
    refuse_required(into_exogenous, "points into an exogenous column")
    numbered_order = None
    if order is not None:
        numbered_order = _number_order(order, index)
        place = places_of(numbered_order)
        refuse_required(place[:, None] > place, "runs against order")
        misplaced = np.argwhere(against_tiers & (place[:, None] < place))
        if len(misplaced):
            late, early = (labels[node] for node in misplaced[0])
            raise ValueError(f"order puts {late!r} before {early!r}, against the tiers.")

    required: list[list[int]] = [[] for _ in labels]
    for parent, child in sorted({(index[a], index[b]) for a, b in knowledge.required}):
        required[child].append(parent)
    allowed = ~(forbidden | against_tiers | into_exogenous)
    np.fill_diagonal(allowed, False)
    return Rules(
        allowed=allowed, required=required, tier=tier, exogenous=exogenous, order=numbered_order
    )


def _number_tiers(tiers: Sequence[Sequence[Hashable]], index: dict[Hashable, int]) -> np.ndarray:
    """Each node's tier, or -1."""
    tier = np.full(len(index), -1)
    for level, members in enumerate(tiers):
        twice = [label for label in members if tier[index[label]] not in (-1, level)]
        if twice:
            raise ValueError(f"The knowledge puts {listed(twice)} in more than one tier.")
        tier[[index[label] for label in members]] = level
    return tier


def list_order(order: Any) -> list[Hashable]:
    """The `order` argument as a list."""
    if not _is_collection(order) or isinstance(order, set | frozenset | dict):
        raise TypeError(f"order must be a list of the column labels, causes first, not {order!r}.")
    given = order.tolist() if isinstance(order, np.ndarray) else list(order)
    if nested := [item for item in given if not isinstance(item, Hashable)]:
        raise TypeError(
            f"order must list single labels, not {nested[0]!r}. For groups of columns, pass "
            "knowledge with tiers."
        )
    return given


def _number_order(order: Any, index: dict[Hashable, int]) -> list[int]:
    given = Counter(list_order(order))
    faults = {
        "has unknown labels": [label for label in given if label not in index],
        "repeats": [label for label, times in given.items() if times > 1],
        "is missing": [label for label in index if label not in given],
    }
    complaints = [f"{fault} {listed(labels)}" for fault, labels in faults.items() if labels]
    if complaints:
        raise ValueError(f"order must list each column once, but {'; it '.join(complaints)}.")
    return [index[label] for label in given]


def _is_collection(thing: Any) -> bool:
    return isinstance(thing, Iterable) and not isinstance(thing, str | bytes)


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """A collection's members, or a single thing alone."""
    return tuple(given) if _is_collection(given) else (given,)


def _arrows(pairs: Any, name: str) -> tuple[Arrow, ...]:
    """The argument with this name as (source, target) pairs, which it is checked to be."""
    arrows = []
    for pair in _as_tuple(pairs):
        is_ordered = _is_collection(pair) and not isinstance(pair, AbstractSet)
        ends = tuple(pair) if is_ordered else ()
        if len(ends) != 2 or not all(isinstance(end, Hashable) for end in ends):
            raise TypeError(
                f"{name} must be a list of (source, target) pairs, such as [('a', 'b')], "
                f"but holds {pair!r}."
            )
        arrows.append((ends[0], ends[1]))
    return tuple(arrows)
