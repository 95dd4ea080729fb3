"""Every rank constraint on a few observed variables, by one rule.

Fix any variables that can be fixed. If observed C and hidden H then d-separate A from B, each
C-slice of the table of A against B has rank at most the number of states of H.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.algebra.constraint import RankConstraint, sizes_of
from lowcit.latent.algebra.fixing import MODULAR, Fixing, apply_fixings
from lowcit.latent.algebra.separation import CutGraph, mask_of, members, spread, subsets, union
from lowcit.latent.model import LatentModel

MAX_FIXED_CELLS = 2**14
_MAX_HIDDEN_SETS = 64
_MAX_WORK = 6_000_000

Path = tuple[CutGraph, ...]
"""A graph before any fixing, and after each of a sequence."""
Steps = list[tuple[int, int]]
"""The nodes to fix, in order, each with its blanket."""


class _Statement(NamedTuple):
    bound: int
    left: int
    right: int
    given: int
    hidden: int
    fixed: int

    @property
    def variables(self) -> int:
        return self.left | self.right | self.given


class MarginSearch:
    """Searches margins of one model until a fixed amount of work is spent."""

    def __init__(self, model: LatentModel) -> None:
        self._model, self._work = model, 0
        self._visible = mask_of(model.visible)
        self.cut_short = False

    @property
    def spent(self) -> bool:
        return self._work > _MAX_WORK

    def constraints(self, margin: list[int]) -> Iterator[RankConstraint]:
        """Those on the margin that no other one implies, with the fewest fixings first."""
        kept: list[_Statement] = []
        absent: set[int] = set()
        self._work += len(self._model.nodes)
        for path in _fixing_paths(CutGraph.around(self._model, margin)):
            for statement in sorted(set(self._statements(path[0], path[-1])), key=_strength):
                self._work += len(kept) // 8
                if any(self._implies(earlier, statement) for earlier in kept):
                    continue
                self._work += 50 * len(path)
                steps = _needed_steps(statement, path)
                forbidden = _interactions(statement, steps) if statement.bound == 1 else set()
                if steps and statement.bound == 1 and forbidden <= absent:
                    continue
                if constraint := self._constraint(statement, steps):
                    kept.append(statement)
                    absent |= forbidden
                    yield constraint
            if self.spent:
                self.cut_short = True
                return

    def _cells(self, nodes: int) -> int:
        return self._model.cells(members(nodes))

    def _statements(self, start: CutGraph, graph: CutGraph) -> Iterator[_Statement]:
        """Only ancestral sets of variables matter: any other statement extends to one."""
        for hidden in self._hidden_sets(graph):
            bound = self._cells(hidden)
            for variables in subsets(graph.margin):
                ancestral = graph.ancestors(variables | hidden)
                self._work += 2
                if ancestral & graph.margin != variables or self.spent:
                    continue
                if self._cells(variables) < (bound + 1) ** 2:
                    continue
                fixed = variables & graph.fixed
                if graph.fixed and not fixed:
                    continue
                if bound == 1 and not _lie_within_districts(start, fixed, variables):
                    continue
                if bound > 1 and fixed & ~union(graph.parents, ancestral):
                    continue
                neighbours = graph.moral(ancestral)
                self._work += 3 * len(neighbours)
                for given in subsets(variables):
                    unconditioned = variables & ~given
                    if (
                        unconditioned.bit_count() < 2
                        or self._cells(unconditioned) < (bound + 1) ** 2
                    ):
                        continue
                    self._work += len(neighbours)
                    blocks = _blocks(neighbours, ancestral, given | hidden, unconditioned)
                    for left in _sides(blocks, bound):
                        sides, moved = [left, unconditioned & ~left], 0
                        if bound == 1:
                            # An independence means the same, and reads better, given what is fixed.
                            moved = sum(side & fixed for side in sides if side & ~fixed)
                        sides = sorted((side & ~moved for side in sides), key=_lowest)
                        if min(map(self._cells, sides)) > bound:
                            yield _Statement(
                                bound, sides[0], sides[1], given | moved, hidden, fixed
                            )

    def _hidden_sets(self, graph: CutGraph) -> list[int]:
        """The smallest sets of hidden nodes whose states are few enough to bound any rank."""
        hidden = list(members(graph.ancestors(graph.margin) & ~self._visible))
        if 2 ** len(hidden) > _MAX_HIDDEN_SETS:
            # Of the nodes above the same observed ones, keep the last with the fewest states.
            ordered = [node for node in graph.parents if node in hidden]
            ordered.sort(key=lambda node: -self._model.sizes[node])
            hidden = sorted({graph.descendants(node): node for node in ordered}.values())
            self.cut_short = True
        cells = self._cells(graph.margin)
        sets = (
            mask_of(s) for k in range(len(hidden) + 1) for s in itertools.combinations(hidden, k)
        )
        tried = itertools.islice(sets, _MAX_HIDDEN_SETS)
        return [nodes for nodes in tried if (self._cells(nodes) + 1) ** 2 <= cells]

    def _implies(self, strong: _Statement, weak: _Statement) -> bool:
        """Whether submatrices and sums of slices lead from one to the other, with no more fixed."""
        left, right = weak.left & ~strong.given, weak.right & ~strong.given
        fits = not (left & ~strong.left or right & ~strong.right) or not (
            left & ~strong.right or right & ~strong.left
        )
        return (
            fits
            and not weak.given & ~strong.variables
            and not strong.fixed & ~weak.fixed
            and strong.bound * self._cells(strong.given & ~weak.given) <= weak.bound
        )

    def _constraint(self, statement: _Statement, steps: Steps) -> RankConstraint | None:
        """The statement in labels, unless it is too large to test or every table would meet it."""
        needed = stated = statement.variables
        for node, blanket in steps:
            needed |= 1 << node | blanket
        groups = statement.given, statement.left, statement.right, needed & ~stated
        axes = [node for group in groups for node in members(group)]
        given, left, right, auxiliary, hidden = (
            self._model.labels(members(group)) for group in (*groups, statement.hidden)
        )
        fixings = tuple(
            Fixing(axes.index(node), tuple(map(axes.index, members(blanket))))
            for node, blanket in steps
        )
        constraint = RankConstraint(self._model, left, right, given, hidden, auxiliary, fixings)
        if not fixings:
            return constraint
        if self._cells(needed) > MAX_FIXED_CELLS:
            self.cut_short = True
            return None
        self._work += self._cells(needed)
        return constraint if _fails_on_a_generic_table(constraint) else None


def _fixing_paths(start: CutGraph) -> Iterator[Path]:
    """A way to each set of fixed nodes, shortest first.

    Fixing a node with no descendants only sums it out. That may free another node to be fixed,
    but gives no statement of its own.
    """
    paths: list[Path] = [(start,)]
    reached, useful = {0}, dict[int, list[int]]()
    for path in paths:
        graph = path[-1]
        acting = mask_of(node for node in members(graph.fixed) if graph.descendants(node))
        if all(earlier & ~graph.fixed for earlier in useful.setdefault(acting, [])):
            useful[acting].append(graph.fixed)
            yield path
        for node in members(graph.margin):
            fixed = graph.fixed | 1 << node
            if graph.parents[node] and fixed not in reached and graph.can_fix(node):
                reached.add(fixed)
                paths.append((*path, graph.fix(node)))


def _needed_steps(statement: _Statement, path: Path) -> Steps:
    """The fixings of a path that can affect the statement's variables."""
    needed, steps = statement.variables, []
    for before, after in list(itertools.pairwise(path))[::-1]:
        if (fixed := after.fixed & ~before.fixed) & after.ancestors(needed):
            node = fixed.bit_length() - 1
            blanket = before.blanket(node, among=needed | fixed)
            steps.append((node, blanket))
            needed |= fixed | blanket
    return steps[::-1]


def _interactions(statement: _Statement, steps: Steps) -> set[int]:
    """The log-linear interactions that an independence forbids near the uniform distribution.

    Those between a fixed node and its blanket do not count, since fixing removes them anyway. A
    Verma constraint that forbids no new interaction adds nothing to the codimension.
    """
    return {
        nodes
        for nodes in subsets(statement.variables)
        if nodes & statement.left and nodes & statement.right
        if not any(nodes & ~blanket == 1 << node for node, blanket in steps)
    }


def _lie_within_districts(graph: CutGraph, fixed: int, variables: int) -> bool:
    """Whether each fixed variable lies between two members of a district.

    Fixing any other gives no independence that conditioning would not imply.
    """
    within = graph.ancestors(variables)
    return all(
        any(
            graph.district(below, within) & graph.ancestors(1 << node)
            for below in members(graph.descendants(node) & variables)
        )
        for node in members(fixed)
    )


def _blocks(
    neighbours: dict[int, int], ancestral: int, separator: int, unconditioned: int
) -> list[int]:
    """The groups into which a separator cuts `unconditioned`; none if it has a node to spare."""
    blocks, touched, touched_twice = [], 0, 0
    while unconditioned:
        reached = spread(neighbours, unconditioned & -unconditioned, ancestral & ~separator)
        blocks.append(reached & unconditioned)
        unconditioned &= ~reached
        touched_twice |= touched & reached
        touched |= reached
    return [] if separator & ~touched_twice else blocks


def _sides(blocks: list[int], bound: int) -> list[int]:
    """One side of each split. Independence of each block from the rest implies all the others."""
    if bound == 1:
        return blocks
    others = blocks[1:]
    return [sum(others[at] for at in members(chosen)) for chosen in range(1, 2 ** len(others))]


def _lowest(nodes: int) -> int:
    return nodes & -nodes


def _strength(statement: _Statement) -> tuple[int, ...]:
    return (
        statement.bound,
        statement.given.bit_count(),
        -statement.variables.bit_count(),
        *statement,
    )


def _fails_on_a_generic_table(constraint: RankConstraint) -> bool:
    shape = sizes_of(constraint.model, constraint.variables)
    table = np.random.default_rng(0).integers(exact.PRIME, size=shape)
    fixed = apply_fixings(table, constraint.fixings, MODULAR)[-1]
    return exact.rank(constraint.slices(fixed)[0] % exact.PRIME) > constraint.bound
