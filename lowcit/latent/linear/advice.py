"""What to change in a linear model that the data reject."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import networkx as nx
import numpy as np

from lowcit.latent.linear.estimation import fit_moments
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.moments import Moments
from lowcit.latent.linear.parameters import pattern_of
from lowcit.latent.linear.statistics import whole_model_test
from lowcit.networks.covariance import CovarianceFit, differentiate, normal_likelihood
from lowcit.support.least_squares import invert_gram

_MAX_CHANGES = 3
"""A model that needs more changes than this needs rethinking, not patching."""
_BATCH = 400
"""So many changes are scored at once, since their information is a square matrix."""
_LEAST_NEW = 1e-6
"""A change with less of its information outside the model's own would not be identified."""


class Change(NamedTuple):
    """One more arrow, or one more pair of correlated errors."""

    first: Hashable
    second: Hashable
    is_arrow: bool

    def applied(self, model: LinearModel) -> LinearModel:
        pair = [(self.first, self.second)]
        return model.extended(arrows=pair) if self.is_arrow else model.extended(correlated=pair)

    def in_words(self, model: LinearModel) -> str:
        first, second = repr(self.first), repr(self.second)
        if self.is_arrow:
            verb = "also measures" if self.first in model.hidden else "also depends on"
            return f"{second} {verb} {first}: add the arrow ({first}, {second})"
        return (
            f"{first} and {second} are related in a way that the model does not allow: add "
            f"({first}, {second}) to correlated"
        )


def advise(
    model: LinearModel, fit: CovarianceFit, moments: Moments, alpha: float
) -> tuple[str, ...]:
    """The changes that help most, each on top of those before, until the whole model passes."""
    saturated, _ = normal_likelihood(moments.covariance, moments.covariance)
    misfit = saturated - fit.log_likelihood
    sentences = []
    for _ in range(_MAX_CHANGES):
        change = _best_change(model, fit, moments)
        if change is None:
            break
        before = fit.log_likelihood
        words = change.in_words(model)
        model = change.applied(model)
        fit = fit_moments(model, moments.covariance)
        share = (fit.log_likelihood - before) / misfit
        sentences.append(f"{words}. That removes {share:.0%} of the misfit.")
        if not whole_model_test(model, fit, moments).p_value <= alpha:
            return (*sentences, "The test of the whole model then no longer rejects it.")
    return (
        *sentences,
        "The model is still rejected then. Its columns may be grouped wrongly, or need another "
        "hidden node; see what latent.find_factors makes of them.",
    )


def _best_change(model: LinearModel, fit: CovarianceFit, moments: Moments) -> Change | None:
    """The change with the largest score test, which lavaan calls its modification index."""
    changes = list(_possible_changes(model))
    batches = [changes[start : start + _BATCH] for start in range(0, len(changes), _BATCH)]
    indices = [index for batch in batches for index in _indices(model, fit, moments, batch)]
    # Rounding lets equivalent changes tie, and then the first is taken.
    return changes[np.argmax(np.round(indices, 5))] if max(indices, default=0) > 0 else None


def _possible_changes(model: LinearModel) -> Iterator[Change]:
    """The arrows first. A column that measures a hidden node gets no child."""
    graph = model.graph
    for tail in model.nodes:
        if tail in model.hidden or not set(graph.pred[tail]) & set(model.hidden):
            barred = {tail, *graph.succ[tail], *nx.ancestors(graph, tail)}
            yield from (Change(tail, head, True) for head in model.nodes if head not in barred)
    correlated = set(model.correlated)
    for nodes in (model.observed, model.hidden):
        pairs = itertools.combinations(nodes, 2)
        yield from (Change(*pair, False) for pair in pairs if pair not in correlated)


def _indices(
    model: LinearModel, fit: CovarianceFit, moments: Moments, changes: list[Change]
) -> np.ndarray:
    """Twice the log-likelihood per case that each change should gain. Arrows must come first."""
    pattern = pattern_of(model)
    cells = np.array(model.numbered(change[:2] for change in changes))
    is_arrow = np.array([change.is_arrow for change in changes])
    wider = replace(
        pattern,
        free_arrows=np.vstack([pattern.free_arrows, cells[is_arrow]]),
        free_errors=np.vstack([pattern.free_errors, cells[~is_arrow]]),
    )
    sizes = [len(pattern.free_arrows), is_arrow.sum(), len(pattern.free_errors), (~is_arrow).sum()]
    is_new = np.repeat([False, True, False, True], sizes)
    is_held = wider.is_variance & (wider.pack(fit.slopes, fit.errors) == 0)
    is_old = ~is_new & ~is_held

    derivatives = differentiate(wider, fit.slopes, fit.errors)
    gradient = derivatives.chain(normal_likelihood(moments.covariance, fit.implied)[1])[is_new]
    information = derivatives.information()
    across = information[np.ix_(is_old, is_new)]
    own = information.diagonal()[is_new]
    new = own - (across * (invert_gram(information[np.ix_(is_old, is_old)]) @ across)).sum(axis=0)
    return gradient**2 / np.where(new > _LEAST_NEW * own, new, np.inf)
