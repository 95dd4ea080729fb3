"""The rules that set the marks of a partial ancestral graph.

They are R0 to R4 and R8 to R10 of Zhang (2008), which are complete where rows are not selected
by their values. FCI takes any unshielded triple that is no collider for a non-collider. Here a
rule uses a triple only if the tests showed which of the two it is.
"""

import itertools
from collections.abc import Callable, Iterable

from lowcit.drawing.edges import ARROW, CIRCLE
from lowcit.pag.marks import Cause, Marks, Rule
from lowcit.pag.roles import Role, Roles, Triple


class Orienter:
    """Applies the rules until none sets a mark. `max_path` bounds a discriminating path's edges."""

    def __init__(self, marks: Marks, roles: Roles, max_path: float) -> None:
        self.marks = marks
        self.roles = roles
        self.max_path = max_path

    def run(self) -> None:
        self._set_colliders()
        # The rules that rest on fewer tests go first.
        rules = self._avoid_cycles, self._pass_on, self._two_routes, self._discriminate, self._tails
        while any(map(self._changes, rules)):
            pass

    def _changes(self, rule: Callable[[], None]) -> bool:
        before = len(self.marks.causes)
        rule()
        return len(self.marks.causes) > before

    def _set_colliders(self) -> None:
        """The best supported first, unless a mark or a better supported non-collider objects."""
        marks = self.marks
        for (a, middle, b), role in self.roles.colliders():
            if marks.is_parent(middle, a) or marks.is_parent(middle, b):
                continue
            new = [end for end in (a, b) if marks.at[end][middle] == CIRCLE]
            implied = itertools.product(new, [middle], marks.arrowheads(middle))
            if not any(other.doubt < role.doubt for _, other in self._non_colliders(implied)):
                for end in new:
                    marks.set_arrow(end, middle, Cause(Rule.COLLIDER, (a, middle, b), role))

    def _pass_on(self) -> None:
        """R1: a non-collider that an arrowhead enters is a cause of its other neighbour."""
        marks = self.marks
        triples = [
            (a, middle, b) for b, middle in marks.circles() for a in marks.arrowheads(middle)
        ]
        for (a, middle, b), role in self._non_colliders(triples):
            marks.set_parent(middle, b, Cause(Rule.NON_COLLIDER, (a, middle, b), role))

    def _avoid_cycles(self) -> None:
        """R2: an edge gets the arrowhead without which it could close a cycle."""
        marks = self.marks
        at = marks.at
        for a, b in marks.circles():
            for middle in sorted(at[a].keys() & at[b].keys()):
                directed = marks.is_parent(a, middle) or marks.is_parent(middle, b)
                if directed and at[a][middle] == at[middle][b] == ARROW:
                    marks.set_arrow(a, b, Cause(Rule.NO_CYCLE, (a, middle, b)))

    def _two_routes(self) -> None:
        """R3: a non-collider between two nodes that point into a third points into it too."""
        marks = self.marks
        for middle, node in marks.circles():
            if triple := self._non_collider_among(middle, marks.arrowheads(node)):
                marks.set_arrow(middle, node, Cause(Rule.TWO_ROUTES, triple))

    def _discriminate(self) -> None:
        """R4: a discriminating path shows the role of a node in a triangle."""
        marks = self.marks
        for child, node in marks.circles():
            for last in marks.at[node]:
                if marks.is_parent(last, child) and marks.at[node][last] == ARROW:
                    self._follow_paths(last, node, child)

    def _follow_paths(self, last: int, node: int, child: int) -> None:
        """Try the discriminating paths that end in these three, the shortest first."""
        marks = self.marks
        for start, length in marks.starts_of_collider_paths([last, node], child):
            if length + 1 > self.max_path or marks.at[child][node] != CIRCLE:
                return
            for triple, role in self.roles.supported([(start, node, child)]):
                cause = Cause(Rule.DISCRIMINATING_PATH, triple, role)
                if not role.collider:
                    marks.set_parent(node, child, cause)
                elif not marks.is_parent(node, last):
                    marks.set_arrow(last, node, cause)
                    marks.set_arrow(child, node, cause)
                    marks.set_arrow(node, child, cause)

    def _tails(self) -> None:
        """R8 to R10: a non-collider causes one of two neighbours, and both may lead to one node."""
        marks = self.marks
        for b, a in marks.circles():
            if b in marks.descendants[a]:
                marks.set_parent(a, b, Cause(Rule.ANCESTOR))
            elif marks.at[a][b] == ARROW:
                sources = marks.possible_ancestors(b, avoiding=a)
                leading = (first for first in marks.at[a] if self._leads(a, first, b, sources))
                if triple := self._non_collider_among(a, leading):
                    marks.set_parent(a, b, Cause(Rule.ANCESTOR, triple))

    def _leads(self, start: int, first: int, goal: int, within: set[int]) -> bool:
        """Whether `start` would be an ancestor of `goal`, were it a parent of `first`."""
        marks = self.marks
        steps = [(start, first)] if first in within and marks.may_be_parent(start, first) else []
        seen = set(steps)
        while steps:
            before, node = steps.pop()
            if node in marks.ancestors[goal]:
                return True
            onward = [
                (before, node, after)
                for after in marks.at[node]
                if after in within
                and marks.may_be_parent(node, after)
                and (node, after) not in seen
            ]
            for (_, _, after), _ in self._non_colliders(onward):
                seen.add((node, after))
                steps.append((node, after))
        return False

    def _non_colliders(self, triples: Iterable[Triple]) -> list[tuple[Triple, Role]]:
        return self.roles.non_colliders(triple for triple in triples if triple[0] != triple[2])

    def _non_collider_among(self, middle: int, ends: Iterable[int]) -> Triple | None:
        near = (end for end in ends if end in self.marks.at[middle])
        triples = ((a, middle, b) for a, b in itertools.combinations(near, 2))
        return next((triple for triple, _ in self._non_colliders(triples)), None)
