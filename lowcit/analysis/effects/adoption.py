"""A yes/no treatment that stays once a unit adopts it (Borusyak, Jaravel and Spiess 2024).

A regression on all the rows would compare late adopters with early ones, whose effect may still be
growing. So the levels of the units and the periods are fitted to the rows not yet treated, and say
what each treated row would have been.
"""

from dataclasses import dataclass, replace

import numpy as np

from lowcit.analysis.effects.candidates import Candidates
from lowcit.analysis.effects.models import refine
from lowcit.analysis.effects.overlap import Balance
from lowcit.analysis.effects.question import (
    Added,
    AdjustedEffect,
    Adjustment,
    NotIdentifiedError,
    Question,
)
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample, ranks
from lowcit.analysis.effects.shrinkage import narrow
from lowcit.analysis.effects.standardisation import Means, Standardiser
from lowcit.analysis.effects.summary import Estimates, list_populations, partial_f, summarise
from lowcit.analysis.effects.terms import main_term

SINCE_ADOPTION = Added("the steps since adoption")
"""In each treated row, 0 for its unit's first; and -1 in the others."""

_MIN_UNITS = 4
"""With fewer units, or one adopter, the variance must come from the course of time."""
_MIN_STEPS = 5
"""That needs this many steps before adoption, and as many after it."""


@dataclass(frozen=True)
class Adoption:
    """How the units came to their lasting treatment, and which of its rows are asked about."""

    state: float
    """The code of the treatment that is adopted."""
    steps_since: np.ndarray
    """[row of the table]: as in `SINCE_ADOPTION`."""
    lag: int | None
    """The steps since adoption that are asked about; None for all."""

    def estimate(
        self, sample: Sample, question: Question, adjustment: Adjustment
    ) -> AdjustedEffect:
        """The mean over the treated rows of their outcome, less what the other rows predict."""
        sample = sample.merged(
            [*adjustment.labels, question.treatment, question.outcome, SINCE_ADOPTION]
        )
        since = sample.cells[SINCE_ADOPTION]
        treated = since >= 0
        asked = treated if self.lag is None else since == self.lag
        if not asked.any():
            raise NotIdentifiedError(
                f"no unit has a complete row {self.lag or 0} steps after adoption"
            )
        comparable = asked & _have_untreated_rows(sample, treated)
        if not comparable.any():
            raise _no_comparison()
        sample = _with_variance(sample, treated, comparable)

        narrowed = narrow(sample.reweighted(~treated), question, adjustment)
        untreated = narrowed.sample
        adjustment = narrowed.adjustment
        lines = [main_term(untreated, label) for label in adjustment.labels]
        fit = AdaptiveRegression(untreated, question.outcome, lines)
        if fit.degrees_of_freedom < 1:
            raise NotIdentifiedError("the rows that are not yet treated are too few")
        fit = refine(fit, Candidates(untreated, adjustment.columns).refinements)
        standardiser = Standardiser(sample, question, fit)
        populations = [
            self._estimates(sample, question, fit, standardiser, rows & comparable)
            for rows in list_populations(sample, question)
        ]
        answer = summarise(sample, question, populations, None, fit.degrees_of_freedom)
        all_rows = replace(untreated, mass=sample.mass, squares=sample.squares)
        doses = AdaptiveRegression(all_rows, question.treatment, lines)
        return replace(
            narrowed.account_for(answer),
            partial_f=partial_f(
                np.ptp(answer.means), doses.residual_variance, fit.residual_variance
            ),
            overlap=sample.mean(comparable) / sample.mean(asked),
        )

    def _estimates(
        self,
        sample: Sample,
        question: Question,
        fit: AdaptiveRegression,
        standardiser: Standardiser,
        rows: np.ndarray,
    ) -> Estimates | None:
        """The means of these treated rows, if they are enough to give a variance."""
        assert sample.units is not None and question.contrast is not None
        parts = sample.periods if sample.serial else sample.units
        if len(np.unique(parts[rows])) < 2:
            return None
        # The fit has no term in the treatment, so either dose gives what would have been.
        predicted = standardiser.means(Balance.unweighted(rows))
        shares = rows / (sample.mass @ rows)
        gain = (sample.mass * shares) @ fit.residuals
        deviations = (
            fit.fitted - predicted.values[0] + _gain_deviations(sample, fit.residuals, rows)
        )
        order = [0, 1] if question.contrast[1] == self.state else [1, 0]
        means = Means(
            (predicted.values + np.array([0, gain]))[order],
            np.array([predicted.influence[0], shares * deviations])[order],
            np.array([predicted.outcome_factors[0], shares])[order],
        )
        return Estimates(means, means)


def find_adoption(
    sample: Sample, question: Question, seen: np.ndarray, lag: int | None
) -> Adoption | None:
    """None unless the treatment is yes/no, and in the `seen` rows only changes one way."""
    if sample.states.get(question.treatment) != 2:
        return None
    assert sample.steps is not None and question.contrast is not None
    units = np.zeros(len(sample), np.int64) if sample.units is None else sample.units
    doses = sample.cells[question.treatment]
    rows = np.flatnonzero(seen)
    rows = rows[np.lexsort([sample.steps[rows], units[rows]])]
    changes = np.diff(doses[rows])[np.diff(units[rows]) == 0]
    directions = np.unique(changes[changes != 0])
    if len(directions) != 1:
        return None
    if sample.units is None:
        raise _no_comparison()
    state = float(directions[0] > 0)
    if question.among_treated and question.contrast[1] != state:
        raise ValueError(
            f"Units adopt the first value of the contrast of {question.treatment!r}, and the "
            'effect is known only in the rows that have it. For among="treated", reverse it.'
        )
    treated = doses == state
    first_steps = np.full(units.max() + 1, sample.steps.max())
    np.minimum.at(first_steps, units[treated], sample.steps[treated])
    return Adoption(state, np.where(treated, sample.steps - first_steps[units], -1), lag)


def _no_comparison() -> NotIdentifiedError:
    return NotIdentifiedError(
        "the treatment starts at one time for all, and stays, so its effect cannot be told from "
        "anything else that changed then. Add units that adopt it later or never, and name them "
        "with groups=. If the order of the rows means nothing, learn again with lags=0"
    )


def _have_untreated_rows(sample: Sample, treated: np.ndarray) -> np.ndarray:
    """Whether the level of each row's unit is known, and that of its period too."""
    assert sample.units is not None
    in_unit = np.bincount(sample.units, ~treated)[sample.units]
    in_period = np.bincount(sample.periods, ~treated)[sample.periods]
    return (in_unit > 0) & (in_period > 0)


def _with_variance(sample: Sample, treated: np.ndarray, comparable: np.ndarray) -> Sample:
    """With its variance from the units, or from the course of time if the units are too few."""
    assert sample.units is not None
    adopters = np.unique(sample.units[comparable])
    if len(adopters) > 1 and sample.units.max() + 1 >= _MIN_UNITS:
        return sample
    before = np.isin(sample.units, adopters) & ~treated
    if min(len(np.unique(sample.periods[rows])) for rows in (before, comparable)) < _MIN_STEPS:
        raise NotIdentifiedError(
            f"an interval needs two adopters among {_MIN_UNITS} units, or else {_MIN_STEPS} steps "
            f"before adoption and {_MIN_STEPS} that are asked about after it"
        )
    return replace(sample, serial=True)


def _gain_deviations(sample: Sample, gains: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The gain of each of these rows, less the mean of those that are as long after adoption.

    An effect that grows is then no noise. A row that has no such like is compared with them all.
    """
    mass = sample.mass * rows
    overall = gains - mass @ gains / mass.sum()
    if sample.serial:
        return overall
    ages = ranks(sample.cells[SINCE_ADOPTION])
    totals = np.bincount(ages, mass)[ages]
    has_like = rows & (np.bincount(ages, rows)[ages] > 1)
    alike = np.bincount(ages, mass * gains)[ages][has_like] / totals[has_like]
    # A mean that includes the row itself takes some of its noise.
    unshrinking = 1 / np.sqrt(1 - mass[has_like] / totals[has_like])
    overall[has_like] = (gains[has_like] - alike) * unshrinking
    return overall
