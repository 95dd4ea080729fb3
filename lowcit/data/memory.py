"""Allowing for the rows before, in a series that was found and not named."""

from dataclasses import replace
from typing import Any

import numpy as np

from lowcit.data.dataset import Dataset
from lowcit.data.past import earlier_values
from lowcit.support.least_squares import solve_stepwise
from lowcit.support.switches import Switch

ONE_STEP = Switch(
    "one step back", "A found series is rid of its last row alone, if earlier ones add little."
)

_UNTOLD_LAGS = 3
"""The steps back that are allowed for in a series that was found, unless lags= says otherwise."""
_MOSTLY_UNEXPLAINED = 0.75
"""Of what one step leaves. If the further ones leave this much of it, the errors' correlations
inflate a test's variance by less than a half. Removing them too would amplify a sensor's noise."""
_ROWS_PER_TERM = 8
"""The rows for each term of the past, so that those terms leave most of the evidence."""
_MAX_PAST_TERMS = 300
"""The most terms of the past, beyond those that the drifting columns need. This limits the work."""


def with_past(dataset: Dataset, drifting: list[int], lags: Any) -> Dataset:
    """With the rows before as terms. Each feature is later rid of those that it follows."""
    design = dataset.design
    past = design.past
    affordable = max(int(np.median(past.age)) // 2, 1)
    longest = min(_UNTOLD_LAGS if lags == "auto" else lags, affordable)
    if lags == "auto" and longest > 1 and _one_step_will_do(dataset, longest) and ONE_STEP.is_on():
        longest = 1

    terms = _past_terms(dataset, drifting, longest)
    terms = np.where(np.isnan(terms), np.nanmean(terms, axis=1, keepdims=True), terms)
    dataset = replace(
        dataset,
        design=replace(design, memory=np.nan_to_num(terms)),
        arrangement=replace(dataset.arrangement, memory=longest),
    )
    # A row whose past is unknown would bring the dependence back.
    known = (past.age >= longest) & (past.rows(1) >= 0)
    return dataset.recounted(np.where(known, design.counts, 0))


def _one_step_will_do(dataset: Dataset, longest: int) -> bool:
    """Whether no column follows another from further back, nor its own past from there by much."""
    design = dataset.design
    leads = np.nan_to_num(dataset.lead_deviations(dataset.varying))
    columns = len(leads)
    earlier = [earlier_values(leads, design.past.rows(lag)) for lag in range(1, longest + 1)]
    known = ~np.isnan(earlier[-1][0])
    terms = np.nan_to_num(np.vstack(earlier))[:, known]
    gram = terms @ terms.T
    is_further = np.arange(len(terms)) >= columns
    for column, lead in enumerate(leads[:, known]):
        across = terms @ lead
        slopes = solve_stepwise(gram, across, lead @ lead, len(lead))
        is_own = np.arange(len(terms)) % columns == column
        if slopes[is_further & ~is_own].any():
            return False
        nearest = solve_stepwise(gram[:columns, :columns], across[:columns], lead @ lead, len(lead))
        by_one_step = lead @ lead - nearest @ across[:columns]
        if lead @ lead - slopes @ across < _MOSTLY_UNEXPLAINED * by_one_step:
            return False
    return True


def _past_terms(dataset: Dataset, drifting: list[int], longest: int) -> np.ndarray:
    """[term, row]: features of the rows before, as many as the rows can bear; NaN where unknown.

    The nearest row of the drifting columns comes first, and curves of earlier rows come last.
    """
    rows = len(dataset.design.counts)
    affordable = rows // _ROWS_PER_TERM
    most_terms = min(affordable, _MAX_PAST_TERMS)
    # The drifting columns' own past may take more than that: up to half of the rows.
    most_essential = min(len(drifting), 4 * affordable)
    nodes = sorted(dataset.varying, key=lambda node: node not in drifting)
    terms: list[np.ndarray] = []
    for curved in (False, True):
        for lag in range(1, longest + 1):
            earlier_rows = dataset.design.past.rows(lag)
            for node in nodes:
                features = dataset.shapes(node, curved)
                essential = node in drifting and not curved and len(terms) < most_essential
                if essential or len(terms) + len(features) <= most_terms:
                    terms.extend(earlier_values(features, earlier_rows))
    return np.array(terms, np.float32).reshape(-1, rows)
