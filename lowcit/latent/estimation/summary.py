"""A fit as text, with the figures and in the order of the usual latent class reports."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowcit.latent.algebra.dimension import has_dimension
from lowcit.latent.estimation.districts import as_evidence
from lowcit.latent.estimation.residuals import pair_residuals
from lowcit.networks.inference import Inference
from lowcit.networks.structure import TooLargeError
from lowcit.support.warnings import listed

if TYPE_CHECKING:
    from lowcit.latent.estimation.result import Fit

_MAX_TABLE_LINES = 200
_MAX_PRODUCTS = 2**31
_PAIRS_SHOWN = 3
_BOUNDARY, _UNIDENTIFIABLE = "bound", "n.i."


def summarise(fit: Fit) -> str:
    heading = f"{fit.model!r} fitted to {fit.sample_size:,} cases"
    if fit.observations.weighted:
        heading += f"\nWeighted, with an effective size of {fit.effective_sample_size:,.1f}"
    sections = [heading, *_tables(fit), *map("\n".join, (_classes(fit), _scores(fit), _notes(fit)))]
    return "\n\n".join(filter(None, sections))


def _tables(fit: Fit) -> Iterator[str]:
    """The items of each hidden node as one table, then any other table that involves one."""
    model, items, others = fit.model, dict[int, list[int]](), []
    hidden = {model.position[node] for node in model.hidden}
    for node, parents in enumerate(model.parents):
        if node not in hidden and len(parents) == 1 and parents[0] in hidden:
            items.setdefault(parents[0], []).append(node)
        elif not hidden or hidden.intersection(model.family(node)):
            others.append(node)
    shown, room, cells = list[int](), _MAX_TABLE_LINES, _Cells(fit)
    for parent, nodes in items.items():
        fitting = np.cumsum(fit.seen_model.shape(nodes)) <= room
        if nodes := nodes[: fitting.sum()]:
            table = pd.concat([cells.of(node).T for node in nodes])
            labels = [(str(n), str(s)) for n in model.labels(nodes) for s in fit.states[n]]
            table.index = pd.MultiIndex.from_tuples(labels)
            table.columns = [f"class {state}" for state in range(model.sizes[parent])]
            title = f"Item response probabilities by class of {model.nodes[parent]}"
            yield f"{title} (standard errors)\n{table.to_string()}"
            shown, room = shown + nodes, room - len(table)
    for node in others:
        if (lines := fit.seen_model.cells(model.parents[node]) + 3) <= room:
            given = ", ".join(map(str, model.labels(model.parents[node])))
            title = f"Probabilities of {model.nodes[node]}" + (f" given {given}" if given else "")
            table = cells.of(node).rename_axis(columns=None)
            yield f"{title} (standard errors)\n{table.to_string(index=bool(given))}"
            shown, room = [*shown, node], room - lines
    if omitted := len(others) + sum(map(len, items.values())) - len(shown):
        cells.remarks[f"{omitted:,} more tables are left out; see table() and profile()."] = None
    yield "\n".join(cells.remarks)


class _Cells:
    """Writes estimates with their errors, and collects the remarks that these call for."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._affordable = fit, True
        self.remarks: dict[str, None] = {}

    def of(self, node: int) -> pd.DataFrame:
        table = self._fit.table(self._fit.model.nodes[node]).map("{:.3f}".format)
        if not self._affordable:
            return table
        try:
            values, boundary, undetermined, widened = self._fit.errors_at(node, _MAX_PRODUCTS)
        except TooLargeError:
            self._affordable = False
            self.remarks["Standard errors take long for this model; see standard_errors()."] = None
            return table
        if boundary.any():
            self.remarks[f"({_BOUNDARY}): on the boundary, so it has no standard error."] = None
        if undetermined.any():
            self.remarks[f"({_UNIDENTIFIABLE}): not identifiable; do not interpret it."] = None
        if widened.any():
            self.remarks[
                "Other solutions fit about as well, so errors are widened to span them."
            ] = None
        errors = np.select(
            [boundary, undetermined], [_BOUNDARY, _UNIDENTIFIABLE], np.char.mod("%.3f", values)
        )
        return table + " (" + errors.reshape(table.shape).astype(object) + ")"


def _classes(fit: Fit) -> Iterator[str]:
    for node in fit.model.hidden[: _MAX_TABLE_LINES // 20]:
        with suppress(TooLargeError):
            yield from _membership(fit, node)


def _membership(fit: Fit, node: Hashable) -> Iterator[str]:
    shares = "  ".join(map("{:.3f}".format, fit.class_shares(node)))
    yield f"Class shares of {node}: {shares}"
    if not math.isnan(entropy := fit.entropy(node)):
        yield f"Relative entropy: {entropy:.3f}"


def _scores(fit: Fit) -> Iterator[str]:
    yield f"Log-likelihood: {fit.log_likelihood:.4f}"
    if has_dimension(fit.model):
        parameters, df = fit.effective_dimension, fit.degrees_of_freedom
        yield f"Estimated parameters (effective dimension): {parameters:,}"
        yield "Residual degrees of freedom: " + (f"{df:,}" if df < 10**15 else "over 10^15")
        aic = 2 * (parameters - fit.log_likelihood)
        yield f"AIC: {aic:.3f}   BIC: {-2 * fit.bic:.3f}   (smaller is better; .bic is BIC / -2)"
    if not fit.missing_share and not math.isnan(pearson := _pearson(fit)):
        yield f"G^2: {fit.g_squared:.3f}   X^2: {pearson:.6g}"
    with suppress(TooLargeError):
        pairs = pair_residuals(fit.seen_model, fit.tables, fit.observations, _MAX_PRODUCTS)
        worst = [
            f"{fit.model.nodes[pair.first]} ~ {fit.model.nodes[pair.second]} {pair.residual:.2f}"
            for pair in pairs.dropna().nlargest(_PAIRS_SHOWN, "residual").itertuples()
        ]
        if worst:
            yield f"Largest bivariate residuals: {', '.join(worst)}"


def _pearson(fit: Fit) -> float:
    """The cells that no case is in add up to what the others leave of the total."""
    model, rows = fit.seen_model, fit.observations
    nodes, evidence = model.ancestors(model.visible), as_evidence(model, rows.codes)
    scores = Inference(model, nodes, evidence, work=_MAX_PRODUCTS).log_likelihoods(fit.tables)
    size = rows.weights.sum()
    with np.errstate(over="ignore"):
        return max(float(rows.weights**2 @ np.exp(-scores) / size - size), 0.0)


def _notes(fit: Fit) -> Iterator[str]:
    if fit.missing_share:
        yield f"{fit.missing_share:.1%} of the cells are missing and were summed out."
    if not fit.converged:
        yield "EM did not converge; raise max_iter."
    if has_dimension(fit.model) and fit.singular:
        yield (
            f"Near the singular locus: one state fewer for {listed(fit.singular_nodes)} "
            "does as well, and BIC is not valid there."
        )
