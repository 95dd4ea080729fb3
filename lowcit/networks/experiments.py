"""Remembering which cells of the learned table an experimenter set."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowcit.data.columns import read_columns


class OtherRowsError(ValueError):
    """The remembered interventions are those of another table."""


@dataclass(frozen=True)
class Experiments:
    """The interventions that a graph was learned with, and a checksum to know their table by."""

    packed: dict[Hashable, np.ndarray]
    """For each column, the rows in which it was set, as bits."""
    checksum: int
    """Of the cells of those columns."""

    @classmethod
    def of(cls, frame: pd.DataFrame, is_set: dict[Hashable, np.ndarray]) -> "Experiments":
        packed = {label: np.packbits(rows) for label, rows in is_set.items()}
        return cls(packed, _checksum(frame, list(packed)))

    def mask_for(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The set cells of the learned table. Any other table is refused."""
        labels = list(self.packed)
        if not set(labels) <= set(frame.columns) or _checksum(frame, labels) != self.checksum:
            raise OtherRowsError(
                "The graph was learned with interventions, but from other rows than these. Pass "
                "interventions= to say which cells of these rows an experimenter set, or "
                "interventions=False if none was set."
            )
        unpacked = [np.unpackbits(bits, count=len(frame)) for bits in self.packed.values()]
        return pd.DataFrame(np.array(unpacked, bool).T, frame.index, frame[labels].columns)


def _checksum(frame: pd.DataFrame, labels: list[Hashable]) -> int:
    checksum = 0
    for column in read_columns(frame[labels]):
        checksum = zlib.crc32(column.codes.tobytes(), checksum)
    return checksum
