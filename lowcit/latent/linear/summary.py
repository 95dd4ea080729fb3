"""A linear fit as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from lowcit.data import label_key
from lowcit.support.warnings import listed

if TYPE_CHECKING:
    from lowcit.latent.linear.result import LinearFit

_MAX_TABLE_LINES = 100
"""A table takes at most this many lines, so that a large model still prints readably."""
_STRENGTHS = ((5, "very strong"), (3, "strong"), (1, "positive"))
"""Kass and Raftery's (1995) words for a Bayes factor of at least so many nats."""


def summarise(fit: LinearFit) -> str:
    """The text that a fit prints as. Its problems come first, where they cannot be missed."""
    heading = f"{fit.model!r} fitted to {fit.sample_size:,} cases"
    if fit.measurements.design.weighted:
        heading += f"\nWeighted, with an effective size of {fit.effective_sample_size:,.1f}"
    errors = fit.covariances
    is_variance = errors["first"] == errors["second"]
    # A hidden node without parents has a variance of 1 by definition.
    is_estimated = errors["first"].isin([*fit.model.observed, *fit.coefficients["target"]])
    variances = errors[is_variance & is_estimated].drop(columns="second")
    sections = [
        heading,
        "\n".join(f"Warning: {problem}" for problem in fit.problems),
        "\n".join(_evidence(fit)),
        _table("Slopes", fit.coefficients, "coefficients"),
        _table("Correlated errors", errors[~is_variance], "covariances"),
        _table("Error variances", variances.rename(columns={"first": "node"}), "covariances"),
        "\n".join(_scores(fit)),
    ]
    return "\n\n".join(section for section in sections if section)


def _evidence(fit: LinearFit) -> Iterator[str]:
    """A line for each hidden node that a search found."""
    if fit.gains == {}:
        yield "No hidden cause was found: arrows among the columns describe them about as well."
    children = fit.children
    for node, gain in (fit.gains or {}).items():
        strength = next((word for least, word in _STRENGTHS if gain >= least), "weak")
        yield (
            f"{node} is a hidden cause of {listed(sorted(children[node], key=label_key))}. The "
            f"evidence is {strength}: {gain:+.1f} nats against the best graph found without it."
        )


def _table(title: str, table: pd.DataFrame, attribute: str) -> str:
    if table.empty:
        return ""
    shown = table.head(_MAX_TABLE_LINES)
    text = f"{title}\n{shown.to_string(index=False, float_format=_number, na_rep='-')}"
    if len(table) > len(shown):
        text += f"\nand {len(table) - len(shown):,} more in .{attribute}"
    return text


def _number(value: float) -> str:
    """Three decimals, unless the column's units would leave nothing of it, or too much."""
    return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"


def _scores(fit: LinearFit) -> Iterator[str]:
    """The lines on how well the model fits."""
    yield f"Log-likelihood: {fit.log_likelihood:.4f}"
    yield f"Estimated parameters (effective dimension): {fit.effective_dimension:,}"
    df = fit.degrees_of_freedom
    test = f"Chi-square: {fit.chi_square:.3f}   Degrees of freedom: {df:,}"
    yield f"{test}   p = {fit.p_value:.2g}" if df else test
    yield f"CFI: {fit.cfi:.3f}   RMSEA: {fit.rmsea:.3f}   SRMR: {fit.srmr:.3f}"
    yield f"BIC: {-2 * fit.bic:.3f}   (smaller is better; .bic is BIC / -2)"
    if fit.missing_share:
        yield f"{fit.missing_share:.1%} of the cells are missing and were summed out."
