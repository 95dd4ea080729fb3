"""A fit as text, with the figures and in the order of the usual latent class reports."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowcit.latent.algebra.dimension import has_dimension
from lowcit.latent.estimation.districts import as_evidence
from lowcit.latent.estimation.residuals import pair_residuals
from lowcit.latent.model import LatentModel
from lowcit.networks.inference import Inference
from lowcit.networks.structure import TooLargeError
from lowcit.support.warnings import listed

if TYPE_CHECKING:
    from lowcit.latent.estimation.result import Fit

_MAX_TABLE_LINES = 200
"""The tables take at most this many lines in all, so that a large model still prints readably."""
_MAX_HIDDEN_SHOWN = 10
"""Class shares are printed for this many hidden nodes, for the same reason."""
_PAIRS_SHOWN = 3
"""This many of the largest bivariate residuals are named, which is what fits on a line."""
_MAX_PRODUCTS = 2**31
"""A figure that takes more multiplications than this is left out, since printing must be quick."""


def summarise(fit: Fit) -> str:
    """The text that a fit prints as."""
    heading = f"{fit.model!r} fitted to {fit.sample_size:,} cases"
    if fit.observations.weighted:
        heading += f"\nWeighted, with an effective size of {fit.effective_sample_size:,.1f}"
    sections = [
        heading,
        *_tables(fit),
        "\n".join(_classes(fit)),
        "\n".join(_scores(fit)),
        "\n".join(_notes(fit)),
    ]
    return "\n\n".join(section for section in sections if section)


def _tables(fit: Fit) -> Iterator[str]:
    """The items of each hidden node as one table, then any other table that involves one."""
    model = fit.seen_model
    items_of, others = _nodes_to_show(model)
    writer = _TableWriter(fit)
    lines_left = _MAX_TABLE_LINES
    omitted = 0
    for hidden, items in items_of.items():
        fits_on_page = np.cumsum(model.shape(items)) <= lines_left
        shown = items[: fits_on_page.sum()]
        omitted += len(items) - len(shown)
        if shown:
            yield writer.item_responses(hidden, shown)
            lines_left -= sum(model.shape(shown))
    for node in others:
        # The title and the headings take three lines.
        lines = model.cells(model.parents[node]) + 3
        if lines <= lines_left:
            yield writer.conditional_table(node)
            lines_left -= lines
        else:
            omitted += 1
    if omitted:
        writer.remark(f"{omitted:,} more tables are left out; see table() and profile().")
    yield "\n".join(writer.remarks)


def _nodes_to_show(model: LatentModel) -> tuple[dict[int, list[int]], list[int]]:
    """Each hidden node's items, the columns with it as sole parent; and the other nodes to show."""
    hidden = {model.position[node] for node in model.hidden}
    items_of: dict[int, list[int]] = {}
    others = []
    for node, parents in enumerate(model.parents):
        if node not in hidden and len(parents) == 1 and parents[0] in hidden:
            items_of.setdefault(parents[0], []).append(node)
        elif not hidden or hidden.intersection(model.family(node)):
            others.append(node)
    return items_of, others


class _TableWriter:
    """Writes estimates with their errors, and collects the remarks that these call for."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._errors_are_quick = True
        self.remarks: list[str] = []

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def item_responses(self, hidden: int, items: list[int]) -> str:
        """One table, with a line for each state of each item and a column for each class."""
        model = self._fit.model
        table = pd.concat([self._cells(item).T for item in items])
        answers = [
            (str(item), str(state))
            for item in model.labels(items)
            for state in self._fit.states[item]
        ]
        table.index = pd.MultiIndex.from_tuples(answers)
        table.columns = [f"class {state}" for state in range(model.sizes[hidden])]
        title = f"Item response probabilities by class of {model.nodes[hidden]}"
        return f"{title} (standard errors)\n{table.to_string()}"

    def conditional_table(self, node: int) -> str:
        """A node's table, with a line for each state of its parents."""
        model = self._fit.model
        given = ", ".join(map(str, model.labels(model.parents[node])))
        title = f"Probabilities of {model.nodes[node]}"
        if given:
            title += f" given {given}"
        table = self._cells(node).rename_axis(columns=None)
        return f"{title} (standard errors)\n{table.to_string(index=bool(given))}"

    def _cells(self, node: int) -> pd.DataFrame:
        """A node's table as text, each estimate followed by its error if that is quick to find."""
        estimates = self._fit.table(self._fit.model.nodes[node]).map("{:.3f}".format)
        if not self._errors_are_quick:
            return estimates
        try:
            errors = self._fit.errors_at(node, _MAX_PRODUCTS)
        except TooLargeError:
            self._errors_are_quick = False
            self.remark("Standard errors take long for this model; see standard_errors().")
            return estimates
        if errors.boundary.any():
            self.remark("(bound): on the boundary, so it has no standard error.")
        if errors.unidentifiable.any():
            self.remark("(n.i.): not identifiable; do not interpret it.")
        if errors.widened.any():
            self.remark("Other solutions fit about as well, so errors are widened to span them.")
        texts = np.char.mod("%.3f", errors.values).astype(object)
        texts[errors.unidentifiable] = "n.i."
        texts[errors.boundary] = "bound"
        return estimates + " (" + texts.reshape(estimates.shape) + ")"


def _classes(fit: Fit) -> Iterator[str]:
    """The lines on each hidden node's class shares, and on how sure the classes are."""
    for node in fit.model.hidden[:_MAX_HIDDEN_SHOWN]:
        with suppress(TooLargeError):
            shares = "  ".join(f"{share:.3f}" for share in fit.class_shares(node))
            yield f"Class shares of {node}: {shares}"
            entropy = fit.entropy(node)
            if not math.isnan(entropy):
                yield f"Relative entropy: {entropy:.3f}"


def _scores(fit: Fit) -> Iterator[str]:
    """The lines on how well the model fits."""
    yield f"Log-likelihood: {fit.log_likelihood:.4f}"
    if has_dimension(fit.model):
        yield f"Estimated parameters (effective dimension): {fit.effective_dimension:,}"
        df = fit.degrees_of_freedom
        yield "Residual degrees of freedom: " + (f"{df:,}" if df < 10**15 else "over 10^15")
        aic = 2 * (fit.effective_dimension - fit.log_likelihood)
        yield f"AIC: {aic:.3f}   BIC: {-2 * fit.bic:.3f}   (smaller is better; .bic is BIC / -2)"
    if not fit.missing_share:
        pearson = _pearson(fit)
        if not math.isnan(pearson):
            yield f"G^2: {fit.g_squared:.3f}   X^2: {pearson:.6g}"
    worst = _worst_pairs(fit)
    if worst:
        yield f"Largest bivariate residuals: {', '.join(worst)}"


def _worst_pairs(fit: Fit) -> list[str]:
    """The pairs with the largest bivariate residuals; none if those take long to find."""
    try:
        pairs = pair_residuals(fit.seen_model, fit.tables, fit.observations, _MAX_PRODUCTS)
    except TooLargeError:
        return []
    labels = fit.model.nodes
    return [
        f"{labels[pair.first]} ~ {labels[pair.second]} {pair.residual:.2f}"
        for pair in pairs.dropna().nlargest(_PAIRS_SHOWN, "residual").itertuples()
    ]


def _pearson(fit: Fit) -> float:
    """Pearson's statistic, as sum(observed**2 / expected) - N, in which empty cells are zero."""
    model = fit.seen_model
    rows = fit.observations
    evidence = as_evidence(model, rows.codes)
    inference = Inference(model, model.ancestors(model.visible), evidence, work=_MAX_PRODUCTS)
    log_probabilities = inference.log_likelihoods(fit.tables)
    cases = rows.weights.sum()
    with np.errstate(over="ignore"):
        statistic = rows.weights**2 @ np.exp(-log_probabilities) / cases - cases
    return max(float(statistic), 0.0)


def _notes(fit: Fit) -> Iterator[str]:
    """The lines on what may make the figures mislead."""
    if fit.missing_share:
        yield f"{fit.missing_share:.1%} of the cells are missing and were summed out."
    if not fit.converged:
        yield "EM did not converge; raise max_iter."
    if has_dimension(fit.model) and fit.singular:
        yield (
            f"Near the singular locus: one state fewer for {listed(fit.singular_nodes)} "
            "does as well, and BIC is not valid there."
        )
