"""What a score must offer: to a user who writes one, and to the search."""

from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from lowcit.support.workers import Workers


class LocalScore(Protocol):
    """A score that is a sum over families, for ``learn(data, score=...)``.

    Any object with a method `score` will do. It may also have a method `gains`, which is then
    used wherever many parents are tried for one family.
    """

    def score(self, node: Hashable, parents: tuple[Hashable, ...]) -> float:
        """Score one family.

        Parameters
        ----------
        node : label
            The child.
        parents : tuple of labels
            Its parents, of which there may be none.

        Returns
        -------
        float
            In nats, its penalty included. Higher is better, and -inf rules the family out.
        """

    def gains(
        self, node: Hashable, parents: tuple[Hashable, ...], candidates: Sequence[Hashable]
    ) -> Sequence[float]:
        """Find what each of several further parents would add to a family's score.

        Parameters
        ----------
        node : label
            The child.
        parents : tuple of labels
            Its parents, of which there may be none.
        candidates : sequence of labels
            The columns to try, each on its own.

        Returns
        -------
        sequence of float
            One gain for each candidate.
        """


class Score:
    """A `LocalScore` on numbered columns, which compiled code can call."""

    seconds: float
    """A rough cost of one family, for sizing tasks."""
    cases: float
    """The effective number of rows."""
    width = 1.0
    """The mean number of a column's features. A family's cost grows as its cube."""
    threadsafe = True
    """Whether several threads may call it at once."""
    occam = 0
    """What a rival graph with more arrows loses besides, when an arrow is weighed against it.

    The more rows, the less likely it is that the further arrows are real but too weak to see.
    """

    def bind(self) -> tuple[int, int]:
        """The addresses of the function and of its context, for this thread."""
        raise NotImplementedError

    def bind_bulk(self) -> tuple[np.ndarray, int, int] | None:
        """The nodes whose families a bulk function scores, and its addresses as in `bind`."""
        return None

    def narrow(self, likely: np.ndarray, families: list[list[int]], workers: Workers) -> None:
        """Correct a guess, [family, other], at which parents would help. Each child comes last.

        This is for a wide table, and a score that can screen all its columns at once.
        """

    def expecting(self, arrows: int) -> "Score":
        """The score for a graph of about so many arrows; this one, unless they would cost less."""
        return self

    def check(self) -> None:
        """Raise whatever went wrong in a call from compiled code."""

    def gains(self, node: int, parents: list[int], candidates: list[int]) -> list[float] | None:
        """As in `LocalScore`, if the score has a way that beats asking for each family."""
        return None
