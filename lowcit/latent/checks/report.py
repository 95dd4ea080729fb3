"""What the tests of a model found."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.latent.algebra.codimension import Coverage, coverage
from lowcit.latent.algebra.derivation import Derivation
from lowcit.latent.algebra.dimension import Dimensions, dimensions, has_dimension
from lowcit.latent.checks.multiplicity import adjust
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.model import LatentModel
from lowcit.support.warnings import warn

REJECTED = "rejected"
"""The verdict when an adjusted p-value is at most alpha."""
NOT_REJECTED = "not rejected"
"""The verdict when a test was made, and its adjusted p-value is above alpha."""
UNTESTABLE = "untestable"
"""The verdict when no test could be made, so that the data lend no support."""
_MAX_LINES = 10
"""The most tests that a printed report lists, so that it fits on a screen."""


class Finding(NamedTuple):
    """The outcome of one test. With no p-value, `note` says why it could not be made."""

    statistic: float = math.nan
    df: float = math.nan
    p_value: float = math.nan
    rows: int = 0
    rows_per_slice: float = math.nan
    note: str = ""


class NamedTest(NamedTuple):
    """A test that was made, with the name and the kind that a report gives it."""

    name: str
    kind: str
    finding: Finding


def table_of(tests: list[NamedTest], alpha: float, passed_over: int = 0) -> pd.DataFrame:
    """A report's table. The test of the whole model must come last."""
    adjusted = adjust(np.array([test.finding.p_value for test in tests]), passed_over)
    verdicts = np.select(
        [adjusted <= alpha, adjusted > alpha], [REJECTED, NOT_REJECTED], default=UNTESTABLE
    )
    columns: dict[str, Any] = {
        "test": [test.name for test in tests],
        "kind": [test.kind for test in tests],
        "verdict": verdicts,
        "adjusted_p_value": adjusted,
    }
    for field in Finding._fields:
        columns[field] = [getattr(test.finding, field) for test in tests]
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The verdict on a model. It prints as a summary.

    Attributes
    ----------
    model : LatentModel or LinearModel
        The model that was tested.
    table : DataFrame
        A row for each test: ``test``, ``kind``, ``verdict``, ``adjusted_p_value``, ``statistic``,
        ``df``, ``p_value``, ``rows``, ``rows_per_slice``, and a ``note`` that says why a test
        could not be made.
    alpha : float
        The level of all the tests together.
    derivation : Derivation
        The ``constraints`` derived from the graph alone, and whether they are ``exhaustive``.
    missing_share : float
        The share of the cells that are missing.
    subsample : tuple of two ints, or None
        With survey weights, how many cases the tests used, and how many there were.
    advice : tuple of str
        For a linear model that is rejected, the changes that would help most, in words.
    remarks : tuple of str
        For a linear model, what it claims and how its columns were read.
    """

    model: LatentModel | LinearModel
    table: pd.DataFrame
    alpha: float
    derivation: Derivation
    missing_share: float
    subsample: tuple[int, int] | None = None
    advice: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        """One of "rejected", "not rejected" and "untestable"."""
        if self.rejected:
            return REJECTED
        return NOT_REJECTED if self.table["p_value"].notna().any() else UNTESTABLE

    @property
    def rejected(self) -> bool:
        """Whether any test rejects the model."""
        return bool((self.table["verdict"] == REJECTED).any())

    @property
    def p_value(self) -> float:
        """The least adjusted p-value; NaN if nothing could be tested."""
        return float(self.table["adjusted_p_value"].min())

    @cached_property
    def dimensions(self) -> Dimensions:
        """The dimensions of a discrete model."""
        return dimensions(self.model)

    @cached_property
    def coverage(self) -> Coverage:
        """How many of a discrete model's equations the derived constraints explain."""
        return coverage(self.model, self.derivation.constraints)

    def __bool__(self) -> bool:
        """True unless the model is rejected, as with pgmpy's `check_model()`."""
        self.warn_if_untestable()
        return not self.rejected

    def warn_if_untestable(self) -> None:
        """Give the summary as a warning if nothing could be tested."""
        if self.verdict == UNTESTABLE:
            warn(str(self))

    def __repr__(self) -> str:
        return "\n".join(
            [self._headline(), *self._advice_lines(), *self._test_lines(), *self._remarks()]
        )

    def _headline(self) -> str:
        if self.verdict == UNTESTABLE:
            return "The model is untestable: nothing was tested, so the data lend it no support."
        counts = self.table["verdict"].value_counts()
        tally = ", ".join(
            f"{counts[verdict]} {verdict}"
            for verdict in (REJECTED, NOT_REJECTED, UNTESTABLE)
            if verdict in counts
        )
        return f"The model is {self.verdict} at alpha = {self.alpha:g} (tests: {tally})."

    def _advice_lines(self) -> list[str]:
        if not self.advice:
            return []
        return ["What to change:", *(f"  {sentence}" for sentence in self.advice), "Tests:"]

    def _test_lines(self) -> list[str]:
        """A line for each of the tests that speak most against the model."""
        passed = self.table["verdict"] != REJECTED
        ranked = self.table.assign(passed=passed).sort_values(["passed", "p_value"], kind="stable")
        lines = []
        for row in ranked.head(_MAX_LINES).itertuples():
            line = f"  {row.verdict:<12}  {row.test}"
            if not math.isnan(row.p_value):
                line += f" (adjusted p = {row.adjusted_p_value:.2g})"
            elif row.note:
                line += f" ({row.note})"
            lines.append(line)
        if len(ranked) > _MAX_LINES:
            lines.append(f"  and {len(ranked) - _MAX_LINES:,} more in .table")
        return lines

    def _remarks(self) -> list[str]:
        """How much of the model, and of the data, the tests cover."""
        lines = list(self.remarks)
        is_linear = isinstance(self.model, LinearModel)
        if isinstance(self.model, LatentModel) and has_dimension(self.model):
            lines += [str(self.dimensions), str(self.coverage)]
        if not self.derivation.exhaustive:
            lines.append("The model is large, so only some of its constraints were derived.")
        if self.subsample is not None:
            used, cases = self.subsample
            lines.append(
                f"The tests used {used:,} of the {cases:,} cases, drawn in proportion to their "
                "weights."
            )
        if self.missing_share:
            used_rows = "all the rows" if is_linear else "the rows complete for it"
            lines.append(
                f"{self.missing_share:.1%} of the cells are missing; each test used {used_rows}."
            )
        return lines
