"""What `estimate_effect` returns."""

import math
import textwrap
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from lowcit.data import label_key
from lowcit.support.warnings import listed


@dataclass(frozen=True, repr=False)
class Effect:
    """The total effect of a treatment on an outcome. Printed, it says what it rests on.

    Attributes
    ----------
    treatment, outcome : label
        The two columns.
    contrast : tuple or None
        The treatment's two values, the reference first. None is one unit more in every row.
    estimate : float
        The change in the outcome's mean, or in the probability of `event`. NaN while `unsettled`
        is not empty.
    interval : tuple of float
        The confidence interval. It spans the answers of the orders that are open.
    confidence : float
        Its level.
    adjustment : set or None
        The columns adjusted for. None while `unsettled` is not empty.
    unsettled : list
        The columns whose unknown order against the treatment changes the answer.
    event : object
        The later state of a yes/no outcome; None for a measured one.
    overlap : float
        The share of the rows over which the mean is taken. It is below 1 where the others could
        hardly be in both arms.
    notes : tuple of str
        What was done about missing cells, units, experiments, overlap and open orders.
    assumptions : tuple of str
        What the rows cannot show, but the effect needs.
    """

    treatment: Hashable
    outcome: Hashable
    contrast: tuple[Any, Any] | None
    estimate: float
    interval: tuple[float, float]
    confidence: float
    adjustment: set[Hashable] | None
    unsettled: list[Hashable]
    event: Any
    overlap: float
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [self._comparison()]
        if self.adjustment is not None:
            adjusted = listed(sorted(self.adjustment, key=label_key)) or "nothing"
            lines.append(f"Adjusted for: {adjusted}.")
        lines += self.notes
        lines.append(f"Assumed: {'; '.join(self.assumptions)}.")
        wrapper = textwrap.TextWrapper(
            width=96, initial_indent="  ", subsequent_indent="    ", break_long_words=False
        )
        return "\n".join([self._heading(), *map(wrapper.fill, lines)])

    def _heading(self) -> str:
        low, high = self.interval
        decimals = _decimals_for(low, high)
        estimate = "unsettled" if self.unsettled else f"{self.estimate:,.{decimals}f}"
        return (
            f"Effect of {self.treatment!r} on {self.outcome!r}: {estimate} "
            f"({100 * self.confidence:g}% interval {low:,.{decimals}f} to {high:,.{decimals}f})"
        )

    def _comparison(self) -> str:
        """The sentence that says what the estimate is the difference between."""
        if self.event is None:
            measure = f"the mean of {self.outcome!r}"
        else:
            measure = f"the probability that {self.outcome!r} is {self.event!r}"
        if self.contrast is None:
            reference = "as it is"
            changed = "one unit more"
        else:
            reference, changed = map(repr, self.contrast)
        rows = "every row" if self.overlap == 1 else "every row that could be in either arm"
        return (
            f"Compared: {measure} if {self.treatment!r} were {changed} in {rows}, less that if "
            f"it were {reference}."
        )


def _decimals_for(low: float, high: float) -> int:
    """Enough decimals for two digits of half the interval, or the first few of an exact answer."""
    half_width = (high - low) / 2
    magnitude = max(abs(low), abs(high))
    precision = max(half_width, magnitude / 1e6) or 1
    if not math.isfinite(precision):
        return 0
    return max(1 - math.floor(math.log10(precision)), 0)
