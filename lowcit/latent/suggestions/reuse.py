"""What the many small fits of one search can share: merged rows and compiled likelihoods."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lowcit.latent.patterns import number_rows

Kept = TypeVar("Kept")

_MAX_SIZE = 2**21


class Recent(threading.local, Generic[Kept]):
    """The values last asked for, up to a total size. Each thread has its own to write in."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Kept, int]] = {}
        self._size = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Recent, ()

    def get(self, key: Hashable, make: Callable[[], Kept], size: Callable[[Kept], int]) -> Kept:
        if (entry := self._kept.pop(key, None)) is None:
            entry = (value := make()), size(value)
            self._size += entry[1]
        self._kept[key] = entry
        while self._size > _MAX_SIZE:
            self._size -= self._kept.pop(next(iter(self._kept)))[1]
        return entry[0]


class Margin(NamedTuple):
    """A table's rows, merged where they agree on some columns."""

    examples: np.ndarray
    """For each merged row, one of the table's."""
    mass: np.ndarray
    copies: np.ndarray
    places: np.ndarray
    """For each of the table's draws, its place among those of the merged rows."""

    @classmethod
    def of(cls, codes: np.ndarray, mass: np.ndarray, rows: np.ndarray) -> "Margin":
        """`rows` has the row of each draw."""
        ranks, examples = number_rows(codes)
        merged, places = ranks[rows], np.empty(len(rows), np.intp)
        # The narrowest integers sort fastest.
        order = merged.astype(np.min_scalar_type(len(examples))).argsort(kind="stable")
        places[order] = np.arange(len(rows))
        return cls(examples, np.bincount(ranks, mass), np.bincount(merged), places)
