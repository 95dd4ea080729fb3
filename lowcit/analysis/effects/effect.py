"""What `estimate_effect` returns."""

import math
import textwrap
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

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
        The treatment's two values, the reference first. None stands for the mean slope per unit.
    estimate : float
        The difference or ratio of the two `means`, or the mean slope. NaN while `unsettled` is not
        empty, as are the other figures but the intervals.
    interval : tuple of float
        The confidence interval. It spans the answers of the orders that are open.
    confidence : float
        Its level.
    adjustment : set or None
        The columns adjusted for; `notes` says what the design added. None while `unsettled` is
        not empty.
    unsettled : list
        The columns whose unknown order against the treatment changes the answer.
    event : object
        The later state of a yes/no outcome; None for a measured one.
    overlap : float
        The share of the rows of `among` over which the mean is taken. It is below 1 where the
        others have no like rows in the other arm.
    notes : tuple of str
        What was done about missing cells, units, time, experiments, overlap and open orders.
    assumptions : tuple of str
        What the rows cannot show, but the effect needs.
    means : tuple of float, or None
        The outcome's mean, or the probability of `event`, under each value of `contrast`. None for
        a slope.
    standard_error : float
        On the scale of `estimate`. A ratio's interval is made in logarithms, where the standard
        error is this over the ratio.
    robustness : float
        The share of what the adjustment leaves of the variance, of both the treatment and the
        outcome, that a hidden confounder would have to explain to bring the difference to 0
        (Cinelli and Hazlett 2020). It uses the classical t-value, whatever the design.
    among : str
        "all" or "treated": the rows over which the means are taken.
    scale : str
        "difference" or "ratio".
    lag : int or None
        The steps from the treatment, or from its adoption, to the outcome.
    adopted : object
        The value of a treatment that units keep once they adopt it; None for any other treatment.
    subgroups : DataFrame or None
        With `by`, a row for each group: its `estimate`, the `low` and `high` ends of its interval,
        and its `rows`. A group in which nothing can be compared has NaN.
    heterogeneity : float or None
        With `by`, the p-value of "the effect is the same in every group", on this `scale`.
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
    means: tuple[float, float] | None = None
    standard_error: float = math.nan
    robustness: float = math.nan
    among: str = "all"
    scale: str = "difference"
    lag: int | None = None
    adopted: Any = None
    subgroups: pd.DataFrame | None = field(default=None, compare=False)
    heterogeneity: float | None = None

    def __repr__(self) -> str:
        lines = [self._comparison()]
        if not self.unsettled:
            lines += self._figures()
        if self.adjustment is not None:
            adjusted = listed(sorted(self.adjustment, key=label_key)) or "no column"
            lines.append(f"Adjusted for: {adjusted}.")
        lines += [*self._subgroup_lines(), *self.notes]
        lines.append(f"Assumed: {'; '.join(self.assumptions)}.")
        wrapper = textwrap.TextWrapper(
            width=96, initial_indent="  ", subsequent_indent="    ", break_long_words=False
        )
        result = self._with_interval(self.estimate, *self.interval)
        heading = f"Effect of {self.treatment!r} on {self.outcome!r}: {result}"
        return "\n".join([heading, *map(wrapper.fill, lines)])

    def _with_interval(self, estimate: float, low: float, high: float) -> str:
        if math.isnan(low):
            return "unknown"
        decimals = _decimals_for(low, high)
        figure = "unsettled" if self.unsettled else f"{estimate:,.{decimals}f}"
        if self.scale == "ratio" and not self.unsettled:
            figure = f"a ratio of {figure}"
        return (
            f"{figure} ({100 * self.confidence:g}% interval {low:,.{decimals}f} to "
            f"{high:,.{decimals}f})"
        )

    def _comparison(self) -> str:
        """The sentence that says what the estimate compares."""
        if self.event is None:
            measure = f"the mean of {self.outcome!r}"
        else:
            measure = f"the probability that {self.outcome!r} is {self.event!r}"
        steps = "one step" if self.lag == 1 else f"{self.lag} steps"
        brief = ""
        if self.lag and self.adopted is None:
            measure += f" {steps} later"
            brief = " for one step"
        if self.contrast is None:
            return (
                f"Compared: how much {measure} changes for each unit of {self.treatment!r}, if "
                f"that were shifted a little{brief} in every row."
            )

        reference, changed = map(repr, self.contrast)
        if self.adopted is not None:
            rows = f"the rows that are {self.adopted!r}"
            if self.lag is not None:
                rows = f"the rows {steps} after a unit became {self.adopted!r}"
        else:
            rows = f"the rows that had {changed}" if self.among == "treated" else "every row"
        if self.overlap < 1:
            rows += " (as far as both values are plausible there)"
        relation = "divided by" if self.scale == "ratio" else "minus"
        return (
            f"Compared: {measure} if {self.treatment!r} were {changed}{brief} in {rows}, "
            f"{relation} the same if it were {reference}."
        )

    def _figures(self) -> list[str]:
        """The sentences on the means, the standard error and the robustness."""
        lines = []
        decimals = _decimals_for(*self.interval)
        if self.means is not None and self.contrast is not None:
            before, after = self.means
            # The interval of a ratio is in multiples of the reference's mean.
            unit = before if self.scale == "ratio" else 1
            places = _decimals_for(*(unit * end for end in self.interval))
            reference, changed = self.contrast
            lines.append(
                f"Means: {after:,.{places}f} if {self.treatment!r} were {changed!r}, and "
                f"{before:,.{places}f} if it were {reference!r}."
            )
        lines.append(
            f"Standard error: {self.standard_error:,.{decimals}f}, which is about how far chance "
            "alone moves the estimate."
        )
        lines.append(
            f"Robustness: to undo the effect, a hidden confounder would have to explain "
            f"{self.robustness:.1%} of the remaining variance of both {self.treatment!r} and "
            f"{self.outcome!r}."
        )
        return lines

    def _subgroup_lines(self) -> list[str]:
        if self.subgroups is None:
            return []
        by = self.subgroups.index.name
        lines = [
            f"Where {by!r} is {_name_group(group)}: {self._with_interval(estimate, low, high)}, "
            f"in {rows:,} rows."
            for group, estimate, low, high, rows in self.subgroups.itertuples()
        ]
        if self.heterogeneity is not None and not math.isnan(self.heterogeneity):
            chance = "below 0.0001" if self.heterogeneity < 1e-4 else f"of {self.heterogeneity:.2g}"
            lines.append(
                "Heterogeneity: if the effect were the same in every group, their estimates would "
                f"differ this much with a probability {chance}."
            )
        return lines


def _name_group(group: Any) -> str:
    if not isinstance(group, pd.Interval):
        return repr(group)
    if isinstance(group.left, pd.Timestamp):
        return f"from {group.left} to {group.right}".replace(" 00:00:00", "")
    return f"from {group.left:g} to {group.right:g}"


def _decimals_for(low: float, high: float) -> int:
    """Enough decimals for two digits of half the interval, or the first few of an exact answer."""
    half_width = (high - low) / 2
    magnitude = max(abs(low), abs(high))
    precision = max(half_width, magnitude / 1e6) or 1
    if not math.isfinite(precision):
        return 0
    return max(1 - math.floor(math.log10(precision)), 0)
