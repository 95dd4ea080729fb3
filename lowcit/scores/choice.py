"""From the `score` argument to a score."""

import ctypes
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lowcit.data import Dataset, Reading
from lowcit.scores.calls import IMPOSSIBLE, NAT, PythonScore
from lowcit.scores.protocol import Score
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import listed

_READINGS: dict[str, Reading] = {
    "auto": "auto",
    "mixed": "auto",
    "multinomial": "nominal",
    "gaussian": "continuous",
}
"""The names of the built-in score, and how each has the table read."""


@dataclass(frozen=True)
class ScoreChoice:
    """A score before it has seen the table."""

    name: str
    reading: Reading = "auto"
    make: Callable[[Dataset], Any] | None = None
    """Gives a `LocalScore`; None for the built-in score."""
    follows_rows: bool = True
    """False for an object that holds its own data."""


def choose_score(score: Any) -> ScoreChoice | None:
    """Recognise None, a name, a score of pgmpy, or an object with the `LocalScore` protocol."""
    if score is None or isinstance(score, ScoreChoice):
        return score
    if isinstance(score, str) and score in _READINGS:
        return ScoreChoice(score, _READINGS[score])
    if isinstance(score, str) or host_of(score) == "pgmpy":
        scores = adapter("pgmpy", "scores")
        if isinstance(score, str) and score.lower() not in scores.NAMES:
            known = ", ".join([*_READINGS, *scores.NAMES])
            raise ValueError(f"There is no score named {listed([score])}. The names are {known}.")
        return scores.choose(score)
    if not callable(getattr(score, "score", None)):
        raise TypeError(
            "score must be a name, None, a score of pgmpy or an object with a method "
            f"score(node, parents), not {type(score).__name__}."
        )
    return ScoreChoice(type(score).__name__, make=partial(_itself, score), follows_rows=False)


def _itself(score: Any, dataset: Dataset) -> Any:
    """The `make` of a score that holds its own data. Unlike a lambda, it can be pickled."""
    return score


class OutsideScore(Score):
    """A `LocalScore` written in Python. `penalty` above 1 adds BIC's for each arrow, pro rata."""

    seconds = 1e-3
    threadsafe = False

    def __init__(self, local: Any, labels: list[Hashable], penalty: float, cases: float) -> None:
        self.cases = cases
        self._local = local
        self._labels = labels
        self._arrow_cost = (penalty - 1) * math.log1p(cases) / 2
        self._known: dict[tuple[int, ...], int] = {}
        self._error: BaseException | None = None
        self._function = PythonScore(self._call)

    def bind(self) -> tuple[int, int]:
        return ctypes.cast(self._function, ctypes.c_void_p).value or 0, 0

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def gains(self, node: int, parents: list[int], candidates: list[int]) -> list[float] | None:
        if not hasattr(self._local, "gains"):
            return None
        gains = self._local.gains(self._labels[node], self._named(parents), self._named(candidates))
        return [float(gain) - self._arrow_cost for gain in gains]

    def _named(self, nodes: list[int]) -> tuple[Hashable, ...]:
        return tuple(self._labels[node] for node in nodes)

    def _call(self, _context: Any, node: int, members: Any, size: int) -> int:
        """What the compiled search calls. An exception cannot pass it, and waits for `check`."""
        try:
            parents = sorted(members[:size])
            family = (node, *parents)
            if self._error is None and family not in self._known:
                self._known[family] = self._in_fixed_point(node, parents)
            return self._known.get(family, IMPOSSIBLE)
        except BaseException as error:
            self._error = error
            return IMPOSSIBLE

    def _in_fixed_point(self, node: int, parents: list[int]) -> int:
        child = self._labels[node]
        given = self._named(parents)
        nats = float(self._local.score(child, given))
        if math.isnan(nats) or nats * NAT >= -IMPOSSIBLE:
            raise ValueError(f"The score of {child!r} given {list(given)!r} is {nats}.")
        penalised = nats - len(parents) * self._arrow_cost
        return round(max(penalised * NAT, IMPOSSIBLE))
