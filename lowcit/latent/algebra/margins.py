"""Every rank constraint on a few observed variables, by one rule.

Fix any variables that can be fixed. If observed C and hidden H then d-separate A from B, each
C-slice of the table of A against B has rank at most the number of states of H.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.algebra.constraint import Labels, RankConstraint, sizes_of
from lowcit.latent.algebra.fixing import MODULAR, Fixing, apply_fixings
from lowcit.latent.algebra.node_sets import (
    NodeSet,
    is_subset,
    lowest,
    members,
    set_of,
    subsets,
    union,
)
from lowcit.latent.algebra.separation import CutGraph, reachable
from lowcit.latent.model import LatentModel

MAX_FIXED_CELLS = 2**14
"""The most cells of a table in which variables are fixed, since a test holds it whole."""
_MAX_HIDDEN_SETS = 64
"""The most sets of hidden nodes tried as separators in one graph: all the subsets of six."""
_MAX_WORK = 6_000_000
"""The work allowed for one model, in rough counts of operations on sets. A limit in time would
not be repeatable."""

FixingPath = tuple[CutGraph, ...]
"""A graph before any fixing, and after each of a sequence."""


class _FixingStep(NamedTuple):
    node: int
    blanket: NodeSet


class _Statement(NamedTuple):
    """A `RankConstraint` on sets of numbered nodes, before its fixings are worked out."""

    bound: int
    left: NodeSet
    right: NodeSet
    given: NodeSet
    hidden: NodeSet
    fixed: NodeSet

    @property
    def variables(self) -> NodeSet:
        return self.left | self.right | self.given


class MarginSearch:
    """Searches margins of one model until a fixed amount of work is spent."""

    def __init__(self, model: LatentModel) -> None:
        self._model = model
        self._visible = set_of(model.visible)
        self._work = 0
        self.cut_short = False
        """Whether some limit was met, so that a constraint may have been missed."""

    @property
    def spent(self) -> bool:
        return self._work > _MAX_WORK

    def constraints(self, margin: list[int]) -> Iterator[RankConstraint]:
        """Those on the margin that no other one implies, with the fewest fixings first."""
        kept: list[_Statement] = []
        forbidden_so_far: set[NodeSet] = set()
        self._work += len(self._model.nodes)
        start = CutGraph.around(self._model, margin)
        for path in _fixing_paths(start):
            statements = set(self._statements(start, graph=path[-1]))
            for statement in sorted(statements, key=_strongest_first):
                self._work += len(kept) // 8
                if any(self._implies(earlier, statement) for earlier in kept):
                    continue
                self._work += 50 * len(path)
                steps = _needed_steps(statement, path)
                forbidden = _forbidden_interactions(statement, steps)
                is_verma = statement.bound == 1 and len(steps) > 0
                if is_verma and forbidden <= forbidden_so_far:
                    continue
                constraint = self._constraint(statement, steps)
                if constraint is not None:
                    kept.append(statement)
                    forbidden_so_far |= forbidden
                    yield constraint
            if self.spent:
                self.cut_short = True
                return

    def _cells(self, nodes: NodeSet) -> int:
        return self._model.cells(members(nodes))

    def _labels(self, nodes: NodeSet) -> Labels:
        return self._model.labels(members(nodes))

    def _can_exceed(self, nodes: NodeSet, bound: int) -> bool:
        """Whether the nodes' table has cells enough for a matrix of rank above the bound."""
        return self._cells(nodes) >= (bound + 1) ** 2

    def _statements(self, start: CutGraph, graph: CutGraph) -> Iterator[_Statement]:
        """The statements that hold in `graph`, which is `start` with some nodes fixed.

        Only ancestral sets of variables matter: any other statement extends to one.
        """
        for hidden in self._hidden_sets(graph):
            bound = self._cells(hidden)
            for variables in subsets(graph.margin):
                self._work += 2
                ancestral = graph.ancestors(variables | hidden)
                if ancestral & graph.margin != variables or self.spent:
                    continue
                if not self._can_exceed(variables, bound):
                    continue
                if _fixing_matters(start, graph, ancestral, bound):
                    yield from self._separations(graph, ancestral, hidden, bound)

    def _separations(
        self, graph: CutGraph, ancestral: NodeSet, hidden: NodeSet, bound: int
    ) -> Iterator[_Statement]:
        """The ways to divide an ancestral set's variables into two sides and their separator."""
        variables = ancestral & graph.margin
        fixed = variables & graph.fixed
        neighbours = graph.moral(ancestral)
        self._work += 3 * len(neighbours)
        for given in subsets(variables):
            unconditioned = variables & ~given
            if unconditioned.bit_count() < 2 or not self._can_exceed(unconditioned, bound):
                continue
            self._work += len(neighbours)
            blocks = _blocks(neighbours, ancestral, given | hidden, unconditioned)
            for side in _sides(blocks, bound):
                sides = (side, unconditioned & ~side)
                # An independence means the same, and reads better, given what is fixed.
                moved = _fixed_to_spare(sides, fixed) if bound == 1 else 0
                left, right = sorted((each & ~moved for each in sides), key=lowest)
                if min(self._cells(left), self._cells(right)) > bound:
                    yield _Statement(bound, left, right, given | moved, hidden, fixed)

    def _hidden_sets(self, graph: CutGraph) -> list[NodeSet]:
        """The smallest sets of hidden nodes whose states are few enough to bound any rank."""
        hidden = list(members(graph.ancestors(graph.margin) & ~self._visible))
        if 2 ** len(hidden) > _MAX_HIDDEN_SETS:
            # Of the nodes above the same observed ones, keep the last with the fewest states.
            ordered = [node for node in graph.parents if node in hidden]
            ordered.sort(key=lambda node: -self._model.sizes[node])
            by_descendants = {graph.descendants(node): node for node in ordered}
            hidden = sorted(by_descendants.values())
            self.cut_short = True
        smallest_first = itertools.chain.from_iterable(
            itertools.combinations(hidden, size) for size in range(len(hidden) + 1)
        )
        tried = map(set_of, itertools.islice(smallest_first, _MAX_HIDDEN_SETS))
        return [nodes for nodes in tried if self._can_exceed(graph.margin, self._cells(nodes))]

    def _implies(self, strong: _Statement, weak: _Statement) -> bool:
        """Whether submatrices and sums of slices lead from one to the other, with no more fixed."""
        left = weak.left & ~strong.given
        right = weak.right & ~strong.given
        sides_fit = (is_subset(left, strong.left) and is_subset(right, strong.right)) or (
            is_subset(left, strong.right) and is_subset(right, strong.left)
        )
        return (
            sides_fit
            and is_subset(weak.given, strong.variables)
            and is_subset(strong.fixed, weak.fixed)
            and strong.bound * self._cells(strong.given & ~weak.given) <= weak.bound
        )

    def _constraint(self, statement: _Statement, steps: list[_FixingStep]) -> RankConstraint | None:
        """The statement in labels, unless it is too large to test or every table would meet it."""
        needed = statement.variables
        for node, blanket in steps:
            needed |= (1 << node) | blanket
        auxiliary = needed & ~statement.variables
        axes: list[int] = []
        for group in (statement.given, statement.left, statement.right, auxiliary):
            axes += members(group)
        fixings = tuple(
            Fixing(axes.index(node), tuple(map(axes.index, members(blanket))))
            for node, blanket in steps
        )
        constraint = RankConstraint(
            self._model,
            left=self._labels(statement.left),
            right=self._labels(statement.right),
            given=self._labels(statement.given),
            hidden=self._labels(statement.hidden),
            auxiliary=self._labels(auxiliary),
            fixings=fixings,
        )
        if not fixings:
            return constraint
        if self._cells(needed) > MAX_FIXED_CELLS:
            self.cut_short = True
            return None
        self._work += self._cells(needed)
        return constraint if _fails_on_a_generic_table(constraint) else None


def _fixing_paths(start: CutGraph) -> Iterator[FixingPath]:
    """A way to each set of fixed nodes, shortest first.

    Fixing a node with no descendants only sums it out. That may free another node to be fixed,
    but gives no statement of its own.
    """
    paths: list[FixingPath] = [(start,)]
    reached = {start.fixed}
    # The sets that were yielded, by those of their nodes that have descendants.
    yielded: dict[NodeSet, list[NodeSet]] = {}
    for path in paths:  # The list grows as it is walked, which makes the search breadth-first.
        graph = path[-1]
        acting = set_of(node for node in members(graph.fixed) if graph.descendants(node))
        alike = yielded.setdefault(acting, [])
        if not any(is_subset(earlier, graph.fixed) for earlier in alike):
            alike.append(graph.fixed)
            yield path
        for node in members(graph.margin):
            fixed = graph.fixed | (1 << node)
            if graph.parents[node] and fixed not in reached and graph.can_fix(node):
                reached.add(fixed)
                paths.append((*path, graph.fix(node)))


def _fixing_matters(start: CutGraph, graph: CutGraph, ancestral: NodeSet, bound: int) -> bool:
    """Whether an ancestral set can give a statement that it would not give with less fixed."""
    if not graph.fixed:
        return True
    fixed = ancestral & graph.fixed
    if not fixed:
        return False
    if bound == 1:
        return _lie_within_districts(start, fixed, variables=ancestral & graph.margin)
    return is_subset(fixed, union(graph.parents, ancestral))


def _lie_within_districts(graph: CutGraph, fixed: NodeSet, variables: NodeSet) -> bool:
    """Whether each fixed variable lies between two members of a district.

    Fixing any other gives no independence that conditioning would not imply.
    """
    within = graph.ancestors(variables)
    for node in members(fixed):
        above = graph.ancestors(1 << node)
        below = members(graph.descendants(node) & variables)
        if not any(graph.district(descendant, within) & above for descendant in below):
            return False
    return True


def _needed_steps(statement: _Statement, path: FixingPath) -> list[_FixingStep]:
    """The fixings of a path that can affect the statement's variables, in order."""
    needed = statement.variables
    steps = []
    for after, before in itertools.pairwise(reversed(path)):
        newly_fixed = after.fixed & ~before.fixed
        if newly_fixed & after.ancestors(needed):
            (node,) = members(newly_fixed)
            blanket = before.blanket(node, among=needed | newly_fixed)
            steps.append(_FixingStep(node, blanket))
            needed |= newly_fixed | blanket
    return steps[::-1]


def _forbidden_interactions(statement: _Statement, steps: list[_FixingStep]) -> set[NodeSet]:
    """The log-linear interactions that an independence forbids near the uniform distribution.

    Those between a fixed node and its blanket do not count, since fixing removes them anyway. A
    Verma constraint that forbids no new interaction adds nothing to the codimension. A bound
    above 1 forbids none.
    """
    if statement.bound > 1:
        return set()
    forbidden = set()
    for nodes in subsets(statement.variables):
        if nodes & statement.left and nodes & statement.right:
            removed_by_fixing = any((nodes & ~blanket) == (1 << node) for node, blanket in steps)
            if not removed_by_fixing:
                forbidden.add(nodes)
    return forbidden


def _blocks(
    neighbours: dict[int, NodeSet], ancestral: NodeSet, separator: NodeSet, unconditioned: NodeSet
) -> list[NodeSet]:
    """The groups into which a separator cuts `unconditioned`; none if it has a node to spare."""
    blocks = []
    touched = 0
    touched_twice = 0
    while unconditioned:
        reached = reachable(neighbours, lowest(unconditioned), passable=ancestral & ~separator)
        blocks.append(reached & unconditioned)
        unconditioned &= ~reached
        touched_twice |= touched & reached
        touched |= reached
    return blocks if is_subset(separator, touched_twice) else []


def _sides(blocks: list[NodeSet], bound: int) -> list[NodeSet]:
    """One side of each split. Independence of each block from the rest implies all the others."""
    if bound == 1:
        return blocks
    # The first block is always on the other side, so that no split comes twice.
    sides = [0]
    for block in blocks[1:]:
        sides += [side | block for side in sides]
    return sides[1:]


def _fixed_to_spare(sides: tuple[NodeSet, NodeSet], fixed: NodeSet) -> NodeSet:
    """The fixed nodes of each side that would not be empty without them."""
    spare = 0
    for side in sides:
        if side & ~fixed:
            spare |= side & fixed
    return spare


def _strongest_first(statement: _Statement) -> tuple[int, ...]:
    """A sort key under which a statement tends to come before those that it implies."""
    return (
        statement.bound,
        statement.given.bit_count(),
        -statement.variables.bit_count(),
        *statement,
    )


def _fails_on_a_generic_table(constraint: RankConstraint) -> bool:
    """Whether the constraint says anything: fixing alone can lower the rank of every table."""
    shape = sizes_of(constraint.model, constraint.variables)
    table = np.random.default_rng(0).integers(exact.PRIME, size=shape)
    fixed_table = apply_fixings(table, constraint.fixings, MODULAR)[-1]
    return exact.rank(constraint.slices(fixed_table)[0] % exact.PRIME) > constraint.bound
