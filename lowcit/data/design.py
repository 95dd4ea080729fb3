"""How much each row counts, and which of its cells an experimenter set."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.support.warnings import listed

MAX_CASES = 10**11


class Rows(NamedTuple):
    """The design of a table, row for row."""

    counts: np.ndarray
    """The cases that each row stands for."""
    weights: np.ndarray
    """The weight of each of those cases, scaled so that all add up to Kish's effective size."""
    is_set: dict[Hashable, np.ndarray]
    """For each column with interventions, the rows in which it was set."""

    @property
    def mass(self) -> np.ndarray:
        return self.counts * self.weights

    def recounted(self, counts: np.ndarray) -> "Rows":
        """The same rows with other counts, such as those of a fold."""
        scale = (counts @ self.weights) / (counts @ self.weights**2)
        return Rows(counts, scale * self.weights, self.is_set)

    def set_apart(self, a: Hashable, b: Hashable) -> bool:
        """Whether one of two columns was ever set without the other, which directs their edge."""
        differ = self.is_set.get(a, False) != self.is_set.get(b, False)
        return bool(self.is_set) and bool((differ * self.counts).any())

    def experiments(self, labels: Sequence[Hashable]) -> np.ndarray:
        """A number for each column, shared by those set in the same rows; -1 if never set."""
        numbers: dict[bytes, int] = {}
        found = np.full(len(labels), -1)
        for at, label in enumerate(labels):
            if label in self.is_set and (rows := self.is_set[label] & (self.mass > 0)).any():
                found[at] = numbers.setdefault(rows.tobytes(), len(numbers))
        return found

    def mask(self, labels: Sequence[Hashable]) -> np.ndarray:
        """The set cells of these columns, as [row, column]."""
        mask = np.zeros((len(self.counts), len(labels)), bool)
        for at, label in enumerate(labels):
            mask[:, at] = self.is_set.get(label, False)
        return mask


def draw_cases(cases: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """How many of each row's cases are among so many, drawn without replacement."""
    total = int(cases.sum())
    if total >= 10**9:  # NumPy's limit; so many cases are as good as independent draws
        return rng.binomial(cases, size / total)
    few = total < 4 * len(cases)
    return rng.multivariate_hypergeometric(cases, size, method="count" if few else "marginals")


def read_rows(
    frame: pd.DataFrame,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
) -> Rows:
    """Check the three arguments that describe a table's design."""
    cases, shares = _read_amounts(frame, counts, "counts"), _read_amounts(frame, weights, "weights")
    if counts is not None and counts == weights:
        raise ValueError(f"The column {counts!r} cannot hold both the counts and the weights.")
    if cases.sum() > MAX_CASES:
        raise ValueError(f"The counts in {counts!r} add up to over the limit of {MAX_CASES:,}.")
    if counts is not None and (cases % 1).any():
        raise ValueError(f"The counts in {counts!r} must be whole numbers; else pass weights=.")
    if not len(frame):
        return Rows(cases, shares, {})
    if not cases @ shares:
        raise ValueError(f"No row has both a count in {counts!r} and a weight in {weights!r}.")
    is_set = {} if interventions is None else _read_mask(frame, interventions)
    return Rows(cases, shares / shares.max(), is_set).recounted(cases)


def _read_amounts(frame: pd.DataFrame, label: Hashable, name: str) -> np.ndarray:
    if label is None:
        return np.ones(len(frame))
    if not isinstance(label, Hashable):
        raise TypeError(f"{name} must be the label of a column, not a {type(label).__name__}.")
    if label not in frame.columns:
        raise ValueError(
            f"data lacks the column {label!r}, which was named as {name}=. If each of these rows "
            "counts once, add it as a column of ones."
        )
    amounts = pd.to_numeric(frame[label], errors="coerce").to_numpy(float, na_value=np.nan)
    if not (np.isfinite(amounts).all() and (amounts >= 0).all() and amounts.any()):
        raise ValueError(
            f"The {name} in {label!r} must be numbers: none negative or missing, and not all zero."
        )
    return amounts


def _read_mask(frame: pd.DataFrame, mask: Any) -> dict[Hashable, np.ndarray]:
    if not isinstance(mask, pd.DataFrame):
        raise TypeError(f"interventions must be a boolean DataFrame, not {type(mask).__name__}.")
    if len(mask) != len(frame):
        raise ValueError(f"interventions has {len(mask):,} rows, but data has {len(frame):,}.")
    if unknown := [label for label in mask.columns if label not in frame.columns]:
        raise ValueError(f"interventions has columns that data lacks: {listed(unknown)}.")
    if odd := [label for label, cells in mask.items() if not cells.isin([True, False]).all()]:
        raise ValueError(f"interventions must hold only True and False, unlike {listed(odd)}.")
    return {label: cells.to_numpy(bool) for label, cells in mask.items() if cells.any()}
