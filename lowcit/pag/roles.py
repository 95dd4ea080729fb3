"""Whether a node is a collider between two others, where the evidence says.

Take a set that separates the two. A collider makes them dependent when it is added, and a
non-collider when it is left out. If they are independent both ways, or neither,
the tests cannot say.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from lowcit.evidence import SURE
from lowcit.independence.low_order import ADJACENT
from lowcit.independence.protocol import Outcome
from lowcit.pag.skeleton import Skeleton

Triple = tuple[int, int, int]
"""Two nodes that are not adjacent, and between them the one whose role is asked."""


class Role(NamedTuple):
    collider: bool
    given: tuple[int, ...]
    """The rest of the separating set."""
    p_value: float
    """Of the test that found the dependence; NaN if it gives none, or would exceed `max_order`."""
    by_score: bool = False
    """Whether that test found too little, but the score is sure of both arrows."""
    level: float = math.nan
    """What the p-value had to reach."""

    @property
    def doubt(self) -> float:
        return 1.0 if math.isnan(self.p_value) else self.p_value


class Roles:
    """Judges triples when they are first asked for. With `exact`, the test is never wrong.

    With `wary`, a role must also stand out from the background of the learned graph.
    """

    def __init__(self, skeleton: Skeleton, exact: bool, wary: bool) -> None:
        self.skeleton = skeleton
        self.exact = exact
        self.wary = wary
        self._known: dict[Triple, Role | None] = {}
        triples = sum(math.comb(len(near), 2) for near in skeleton.neighbours)
        self._strict_level = skeleton.setting.alpha / max(triples, 1)
        learned = skeleton.learned
        chances = learned.chances | dict.fromkeys(learned.rules.required_arrows, (1.0, 1.0))
        self._doubtful: set[frozenset[int]] = set()
        """The edges that are not sure."""
        self._directed: set[tuple[int, int]] = set()
        """The arrows whose edge and direction are both sure."""
        for arrow, (edge, direction) in chances.items():
            if edge < SURE:
                self._doubtful.add(frozenset(arrow))
            elif direction >= SURE or learned.by_knowledge(*arrow):
                self._directed.add(arrow)

    def colliders(self) -> list[tuple[Triple, Role]]:
        """The unshielded ones, the best supported first."""
        neighbours = self.skeleton.neighbours
        triples = (
            (a, middle, b)
            for middle, near in enumerate(neighbours)
            for a, b in itertools.combinations(sorted(near), 2)
            if b not in neighbours[a] and self._may_collide(a, middle, b)
        )
        return [(triple, role) for triple, role in self.supported(triples) if role.collider]

    def non_colliders(self, triples: Iterable[Triple]) -> list[tuple[Triple, Role]]:
        """Those among the triples, the best supported first."""
        return [(triple, role) for triple, role in self.supported(triples) if not role.collider]

    def supported(self, triples: Iterable[Triple]) -> list[tuple[Triple, Role]]:
        """The triples whose role is known, the best supported first."""
        keys = {(a, middle, b): (min(a, b), middle, max(a, b)) for a, middle, b in triples}
        new = [key for key in dict.fromkeys(keys.values()) if key not in self._known]
        if new:
            self._known |= dict.fromkeys(new)
            self._judge([triple for triple in new if self._can_be_judged(*triple)])
        roles = {triple: self._known[key] for triple, key in keys.items()}
        known = {triple: role for triple, role in roles.items() if role is not None}
        return [(triple, known[triple]) for triple in sorted(known, key=lambda t: known[t].doubt)]

    def _may_collide(self, a: int, middle: int, b: int) -> bool:
        """Whether anything so far suggests that the ends are separated without the middle."""
        learned = self.skeleton.learned
        if learned.losses is None or self._learned_collider(a, middle, b):
            return True
        if (a, b) in self.skeleton.removed:
            return middle not in self.skeleton.removed[a, b].given
        return learned.separator[a, b] not in (ADJACENT, middle)

    def _learned_collider(self, a: int, middle: int, b: int) -> bool:
        parents = self.skeleton.learned.parents[middle]
        return a in parents and b in parents

    def _can_be_judged(self, a: int, middle: int, b: int) -> bool:
        active = self.skeleton.setting.active
        return active[a] and active[middle] and active[b] and b not in self.skeleton.neighbours[a]

    def _judge(self, triples: list[Triple]) -> None:
        """Test each triple's ends given their separator, with the middle left out and added."""
        setting = self.skeleton.setting
        givens = {}
        queries = []
        for a, middle, b in triples:
            separator = self.skeleton.separator(a, b)
            given = tuple(node for node in separator if node != middle)
            if len(given) < setting.max_order:
                givens[a, middle, b] = given
                queries += [(*given, a, b), (*given, middle, a, b)]
            elif len(separator) <= setting.max_order:
                # The second test would exceed max_order, so the first must do.
                expected = self.exact or self._learned_collider(a, middle, b)
                if expected and setting.tests.ask(a, b, given).independent:
                    self._known[a, middle, b] = Role(True, given, math.nan)
        screened = iter(self.skeleton.screen(queries))
        for (a, middle, b), given in givens.items():
            left_out = next(screened)
            added = next(screened)
            # A dependence that the learned graph denies must pass the full test.
            if self._learned_collider(a, middle, b):
                left_out = left_out if left_out.independent else setting.tests.ask(a, b, given)
            elif not added.independent:
                added = setting.tests.ask(a, b, (*given, middle))
            self._known[a, middle, b] = self._role((a, middle, b), given, left_out, added)

    def _role(
        self, triple: Triple, given: tuple[int, ...], left_out: Outcome, added: Outcome
    ) -> Role | None:
        """A collider that the learned graph has too needs only the level alpha.

        Any other finding shares that level with all the triples. A false non-collider is the usual
        source of a false cause, and a score proposes one wherever a collider is too weak to see.
        So a non-collider must not rest on a doubtful edge either.
        """
        collider = bool(left_out.independent)
        dependent = added if collider else left_out
        a, middle, b = triple
        if left_out.independent == added.independent or dependent.degenerate:
            sure = collider and {(a, middle), (b, middle)} <= self._directed
            return Role(True, given, math.nan, by_score=True) if sure else None
        if self.wary and not self._stands_out(triple, dependent):
            return None
        if not collider and self._doubtful & {frozenset((a, middle)), frozenset((middle, b))}:
            return None
        expected = self._learned_collider(*triple) or (a, b) in self.skeleton.removed
        lenient = self.exact or (collider and expected)
        level = self.skeleton.setting.alpha if lenient else self._strict_level
        if lenient or dependent.p_value <= level:
            return Role(collider, given, dependent.p_value, level=level)
        return None

    def _stands_out(self, triple: Triple, dependent: Outcome) -> bool:
        """Where all depends weakly on all, a role needs the evidence of a sure direction there."""
        a, middle, b = triple
        learned = self.skeleton.learned
        sparse = learned.is_sparse(a, middle) and learned.is_sparse(middle, b)
        return sparse or learned.stands_out(a, b, dependent.p_value)
