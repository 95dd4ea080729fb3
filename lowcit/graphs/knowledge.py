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
        layers = tuple(tuple(tier) if _is_collection(tier) else (tier,) for tier in tiers)
        object.__setattr__(self, "required", _arrows(required, "required"))
        object.__setattr__(self, "forbidden", _arrows(forbidden, "forbidden"))
        object.__setattr__(self, "tiers", layers)
        sources = tuple(exogenous) if _is_collection(exogenous) else (exogenous,)
        object.__setattr__(self, "exogenous", sources)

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

        def renamed(groups: Iterable[Iterable[Hashable]]) -> list[list[Hashable]]:
            return [[names.get(label, label) for label in group] for group in groups]

        required, forbidden, tiers = map(renamed, (self.required, self.forbidden, self.tiers))
        return Knowledge(required, forbidden, tiers, renamed([self.exogenous])[0])


@dataclass(frozen=True)
class Rules:
    """Knowledge checked against a table, on its numbered columns."""

    allowed: np.ndarray
    """[tail, head]"""
    required: list[list[int]]
    """Each node's required parents."""
    tier: np.ndarray
    """Each node's tier, or -1."""
    exogenous: np.ndarray
    order: list[int] | None

    @property
    def required_arrows(self) -> list[tuple[int, int]]:
        return arrows_of(self.required)

    def comply(
        self, order: Sequence[int] | np.ndarray, arrows: Iterable[tuple[int, int]] = ()
    ) -> list[int]:
        """The nearest ordering that keeps these and the required arrows and, if it can, the tiers.

        It cannot where a path leads from a late tier to an early one through a free column.
        """
        nodes, kept = np.asarray(order).tolist(), [*self.required_arrows, *arrows]
        if not kept and self.tier.max() < 0:
            return nodes
        # A gate after each tier waits for its members, and the next tier waits for the gate.
        gates = [len(nodes) + level for level in range(self.tier.max() + 1)]
        tiered = [(node, level) for node, level in enumerate(self.tier.tolist()) if level >= 0]
        gated = [(node, gates[level]) for node, level in tiered]
        gated += [(gates[level - 1], node) for node, level in tiered if level]
        found = nearest_order(gates + nodes, [*kept, *gated, *itertools.pairwise(gates)])
        return [node for node in found or nearest_order(nodes, kept) or () if node < len(nodes)]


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
    index = {label: at for at, label in enumerate(labels)}
    groups = (*knowledge.required, *knowledge.forbidden, *knowledge.tiers, knowledge.exogenous)
    if unknown := dict.fromkeys(n for group in groups for n in group if n not in index):
        raise ValueError(f"The knowledge names unknown columns: {listed(unknown)}.")
    tier = np.full(len(labels), -1)
    for level, members in enumerate(knowledge.tiers):
        if twice := [label for label in members if tier[index[label]] not in (-1, level)]:
            raise ValueError(f"The knowledge puts {listed(twice)} in more than one tier.")
        tier[[index[label] for label in members]] = level
    backward = (tier[:, None] > tier) & (tier >= 0)
    banned = np.zeros_like(backward)
    for tail, head in knowledge.forbidden:
        banned[index[tail], index[head]] = True

    def refuse_required(clashing: np.ndarray, cause: str) -> None:
        found = [(a, b) for a, b in knowledge.required if clashing[index[a], index[b]]]
        if found:
            arrows = abridged(f"{a!r} -> {b!r}" for a, b in found)
            raise ValueError(f"The required arrow {arrows} {cause}. Drop one of the two.")

    if cycle := knowledge.required and find_cycle_text(nx.DiGraph(list(knowledge.required))):
        raise ValueError(f"The required arrows form a cycle: {cycle}. Drop one of them.")
    refuse_required(banned, "is also forbidden")
    refuse_required(backward, "runs against the tiers")
    exogenous = np.zeros(len(labels), bool)
    exogenous[[index[label] for label in knowledge.exogenous]] = True
    banned |= exogenous
    refuse_required(banned, "points into an exogenous column")
    numbered = None if order is None else _number_order(order, index)
    if numbered is not None:
        place = places_of(numbered)
        refuse_required(place[:, None] > place, "runs against order")
        if len(clashes := np.argwhere(backward & (place[:, None] < place))):
            late, early = (labels[node] for node in clashes[0])
            raise ValueError(f"order puts {late!r} before {early!r}, against the tiers.")
    required: list[list[int]] = [[] for _ in labels]
    for tail_at, head_at in sorted({(index[a], index[b]) for a, b in knowledge.required}):
        required[head_at].append(tail_at)
    allowed = ~(banned | backward | np.eye(len(labels), dtype=bool))
    return Rules(allowed, required, tier, exogenous, numbered)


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
    if found := [f"{fault} {listed(labels)}" for fault, labels in faults.items() if labels]:
        raise ValueError(f"order must list each column once, but {'; it '.join(found)}.")
    return [index[label] for label in given]


def _is_collection(thing: Any) -> bool:
    return isinstance(thing, Iterable) and not isinstance(thing, str | bytes)


def _arrows(pairs: Any, name: str) -> tuple[Arrow, ...]:
    arrows = []
    for pair in pairs if _is_collection(pairs) else [pairs]:
        ends = tuple(pair) if _is_collection(pair) and not isinstance(pair, AbstractSet) else ()
        if len(ends) != 2 or not all(isinstance(end, Hashable) for end in ends):
            raise TypeError(
                f"{name} must be a list of (source, target) pairs, such as [('a', 'b')], "
                f"but holds {pair!r}."
            )
        arrows.append((ends[0], ends[1]))
    return tuple(arrows)
