"""The marks of a partial ancestral graph on numbered nodes, with the cause of each."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from lowcit.drawing.edges import ARROW, CIRCLE, TAIL
from lowcit.pag.roles import Role, Triple


class Rule(Enum):
    KNOWLEDGE = auto()
    COLLIDER = auto()
    """R0."""
    NON_COLLIDER = auto()
    """R1."""
    NO_CYCLE = auto()
    """R2."""
    TWO_ROUTES = auto()
    """R3."""
    DISCRIMINATING_PATH = auto()
    """R4."""
    ANCESTOR = auto()
    """R8 to R10."""


class Cause(NamedTuple):
    """Why a mark was set."""

    rule: Rule
    triple: Triple | None = None
    role: Role | None = None


@dataclass(eq=False, repr=False)
class Marks:
    """`at[a][b]` is the mark at b's end. It is set once, if the graph stays ancestral."""

    at: list[dict[int, str]]
    causes: dict[tuple[int, int], Cause]
    descendants: list[set[int]]
    ancestors: list[set[int]]

    @classmethod
    def open(cls, neighbours: list[set[int]]) -> "Marks":
        """With a circle at each end of every edge."""
        return cls(
            at=[dict.fromkeys(sorted(near), CIRCLE) for near in neighbours],
            causes={},
            descendants=[{node} for node in range(len(neighbours))],
            ancestors=[{node} for node in range(len(neighbours))],
        )

    def is_parent(self, a: int, b: int) -> bool:
        return self.at[b].get(a) == TAIL

    def may_be_parent(self, a: int, b: int) -> bool:
        return self.at[b][a] != ARROW

    def arrowheads(self, node: int) -> list[int]:
        """The neighbours whose edge has an arrowhead at this node."""
        return [other for other in self.at[node] if self.at[other][node] == ARROW]

    def circles(self) -> Iterator[tuple[int, int]]:
        """The pairs (a, b) with a circle at b's end, as long as they have it."""
        return ((a, b) for a, near in enumerate(self.at) for b in near if near[b] == CIRCLE)

    def set_arrow(self, a: int, b: int, cause: Cause) -> None:
        """Say that b is no ancestor of a."""
        if self.at[a][b] == CIRCLE and a not in self.descendants[b]:
            self.at[a][b] = ARROW
            self.causes[a, b] = cause

    def set_parent(self, a: int, b: int, cause: Cause) -> None:
        """Say that a is an ancestor of b."""
        above = self.ancestors[a]
        below = self.descendants[b]
        if self.at[b][a] != CIRCLE or a in below:
            return
        contradicted = any(other in below for node in above for other in self.arrowheads(node))
        if contradicted and cause.rule != Rule.KNOWLEDGE:
            return
        self.set_arrow(a, b, cause)
        self.at[b][a] = TAIL
        self.causes[b, a] = cause
        for node in above:
            self.descendants[node] |= below
        for node in below:
            self.ancestors[node] |= above

    def possible_ancestors(self, node: int, avoiding: int) -> set[int]:
        """The node and those with a path to it that no arrowhead opposes, avoiding one node."""
        reached = {node}
        waiting = [node]
        while waiting:
            child = waiting.pop()
            for other in self.at[child]:
                if other != avoiding and other not in reached and self.may_be_parent(other, child):
                    reached.add(other)
                    waiting.append(other)
        return reached

    def is_direct(self, a: int, b: int) -> bool:
        """Whether no other path could carry the effect of ``a --> b``."""
        mediators = self.possible_ancestors(b, avoiding=a) - {b}
        return not any(first in mediators and self.may_be_parent(a, first) for first in self.at[a])

    def is_visible(self, a: int, b: int) -> bool:
        """Whether ``a --> b`` rules out a hidden common cause of the two."""
        return any(self.starts_of_collider_paths([a], b))

    def starts_of_collider_paths(self, path: list[int], child: int) -> Iterator[tuple[int, int]]:
        """The nodes not adjacent to `child` that reach `path` through colliders, all its parents.

        Each comes with the length of the path that it starts, the shortest first.
        """
        seen = {*path, child}
        queue = deque([(path[0], len(path))])
        while queue:
            node, length = queue.popleft()
            for other in self.arrowheads(node):
                if other in seen:
                    continue
                if child not in self.at[other]:
                    seen.add(other)
                    yield other, length
                elif self.is_parent(other, child) and self.at[node][other] == ARROW:
                    seen.add(other)
                    queue.append((other, length + 1))
