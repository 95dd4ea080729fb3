"""`Features`: how each column of a table enters the model of a family."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Moments
from lowcit.data.measurements import MAX_INDICATORS, Measurement, indicators
from lowcit.families.curves import Curves
from lowcit.families.moments import compute_moments, count_scored_given_past
from lowcit.scores.calls import NAT
from lowcit.support.least_squares import solve_gram

_PRODUCT_ROWS = 100_000
"""A product is regressed on its factors in so many rows, which fix the slopes well enough."""


class Interaction(NamedTuple):
    """A column that follows the product of two others."""

    child: int
    a: int
    b: int
    lead: float
    """By how many nats it fits better as the child than they do, up to about an arrow's cost."""

    @property
    def members(self) -> frozenset[int]:
        return frozenset((self.child, self.a, self.b))


@dataclass(frozen=True)
class Features:
    """A dataset with the features of its columns.

    The counted columns of a family depend on each other through a table. Every other dependence
    is one between features, so any column can be a parent of any other.
    """

    dataset: Dataset
    counted: np.ndarray
    """Whether each column is counted in tables."""
    degrees: np.ndarray
    """Each column's degrees of freedom: its cubics, or its common states but one."""
    measurements: dict[int, Measurement] = field(default_factory=dict)
    """The dataset's, each on the scale on which it is most nearly linear."""
    curves: dict[int, Curves] = field(default_factory=dict)
    """The learned features: a category's are all that it has, a measurement's follow its first."""
    interactions: tuple[Interaction, ...] = ()
    """Those that a search has found."""
    categories: dict[int, np.ndarray] = field(default_factory=dict)
    """Where rows depend on each other, what is left of each category's indicators and curves."""
    evidence_shares: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """[column, column]: how much of the rows' evidence each pair has; empty if all have all."""

    def with_products(self, interactions: Iterable[Interaction]) -> "Features":
        """New features, in which these triples interact too."""
        extended = replace(self, interactions=(*self.interactions, *interactions))
        # Products change neither of these, and the moments take a pass over the rows.
        vars(extended).update(widths=self.widths, moments=self.moments)
        return extended

    def with_covariance(self, covariance: np.ndarray, share: float = 1.0) -> "Features":
        """New features with no products, for a score or a quick test under this covariance.

        It counts for this share of the rows.
        """
        changed = replace(self, interactions=())
        layers = np.ascontiguousarray(covariance[None])
        moments = replace(self.moments, covariance=layers, cases=self.moments.cases * share)
        vars(changed).update(widths=self.widths, moments=moments)
        return changed

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of each column's features."""
        widths = self.degrees.copy()
        for node, curves in self.curves.items():
            fixed = self.degrees[node] if node in self.measurements else 0
            widths[node] = fixed + len(curves.means)
        return widths

    @cached_property
    def moments(self) -> Moments:
        """The covariances of the columns' features, and how many of those the score uses."""
        moments = self._compute_moments([])
        has_past = bool(self.dataset.lags) or len(self.evidence_shares) > 0
        if not has_past or not len(moments.cases):  # With every column counted, they are blank.
            return moments
        return replace(moments, scored=count_scored_given_past(moments, self.dataset.lags))

    @cached_property
    def moments_with_products(self) -> Moments:
        """With a further column for the product in each interaction."""
        if not self.interactions:
            return self.moments
        columns = len(self.counted)
        pairs = sorted({(triple.a, triple.b) for triple in self.interactions})
        moments = self._compute_moments([_Product(self, a, b) for a, b in pairs])
        scored = np.append(self.moments.scored, moments.scored[columns:])
        # Only the child's spread follows both of the others, so squares show which one it is.
        with_square = np.minimum(moments.leads + self._count_learned() + 1, self.widths)
        members = np.unique([list(triple.members) for triple in self.interactions])
        scored[members] = np.maximum(scored[members], with_square[members])
        interactions = [
            (child, a, b, columns + pairs.index((a, b)), round(lead * NAT))
            for child, a, b, lead in self.interactions
        ]
        return replace(moments, scored=scored, interactions=np.array(interactions, np.int64))

    def _count_learned(self) -> np.ndarray:
        """The number of each column's learned features."""
        learned = np.zeros(len(self.counted), np.int64)
        for node, curves in self.curves.items():
            learned[node] = len(curves.means)
        return learned

    def _compute_moments(self, products: list["_Product"]) -> Moments:
        """The moments of the columns, followed by these products."""
        dataset = self.dataset
        columns = len(self.counted)
        ordered = dataset.ordered
        all_counted = self.counted[dataset.active].all()
        widths = np.zeros(columns, np.int64) if all_counted else self.widths
        leads = np.where(ordered, np.minimum(widths, 1), widths)
        learned = self._count_learned()
        always_scored = np.where(ordered, leads + learned, leads)
        indicated = ~ordered & (learned == 0) & (not dataset.design.dependent)
        product_widths = np.array([leads[term.a] * leads[term.b] for term in products], np.int64)

        def features(node: int, rows: np.ndarray | slice) -> np.ndarray:
            return self.features(node, rows) if node < columns else products[node - columns](rows)

        moments = compute_moments(
            features,
            widths=np.append(widths, product_widths),
            least=np.append(always_scored, product_widths),
            indicated=np.append(indicated, product_widths == 0),
            mass=dataset.design.mass,
            kept=dataset.codes[columns:] == 0,
        )
        observed = moments.observed
        if len(self.evidence_shares):
            shares = np.ones((len(moments.scored),) * 2, np.float32)
            shares[:columns, :columns] = self.evidence_shares
            observed = shares * observed if len(observed) else shares
        absorbed = np.where((learned > 0) & ~ordered, self.degrees - learned, 0)
        return replace(
            moments, counted=self.counted, observed=observed, leads=leads, absorbed=absorbed
        )

    def moderators(self, x: int, y: int, given: list[int]) -> list[int]:
        """Those of the given columns that are known to interact with these two."""
        triples = {triple.members for triple in self.interactions}
        return [node for node in given if frozenset((x, y, node)) in triples]

    def basis(self, node: int, rows: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        """[feature, row] of the features that are fixed in advance, NaN where missing."""
        if node in self.measurements:
            return self.measurements[node].features(rows, dtype)
        if node in self.categories and node not in self.curves:
            return self.categories[node][:, rows].astype(dtype)
        width = min(int(self.degrees[node]), MAX_INDICATORS)
        return indicators(self.dataset.codes[node, rows], width, dtype)

    def lead(self, node: int, rows: np.ndarray | slice) -> np.ndarray:
        """A measurement's first feature, or all of a category's."""
        if node in self.measurements:
            return self.measurements[node].values[rows][None]
        return self.features(node, rows)

    def features(self, node: int, rows: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        """As `basis`, with the features that were learned."""
        if node not in self.curves:
            return self.basis(node, rows, dtype)
        if node in self.categories:
            return self.categories[node][:, rows].astype(dtype, copy=False)
        learned = self.curves[node].features(rows, dtype)
        if node not in self.measurements:
            return learned
        basis = self.basis(node, rows, dtype)
        return np.vstack([basis[:1], learned, basis[1:]])


class _Product:
    """The products of two columns' leading features, less what a sum of the two explains."""

    def __init__(self, features: Features, a: int, b: int) -> None:
        self._features = features
        self.a, self.b = a, b
        rows = slice(_PRODUCT_ROWS)
        terms, products = self._terms_and_products(rows)
        weights = np.where(np.isfinite(products[0]), features.dataset.design.mass[rows], 0)
        terms = np.nan_to_num(terms)
        weighted = terms * weights
        self._slopes = solve_gram(weighted @ terms.T, weighted @ np.nan_to_num(products).T).T

    def __call__(self, rows: np.ndarray | slice) -> np.ndarray:
        terms, products = self._terms_and_products(rows)
        return products - self._slopes @ terms

    def _terms_and_products(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        leads = self._features.moments.leads
        of_a = self._features.features(self.a, rows)
        of_b = self._features.features(self.b, rows)
        size = of_a.shape[1]
        products = of_a[: leads[self.a], None] * of_b[: leads[self.b]]
        return np.vstack([np.ones(size), of_a, of_b]), products.reshape(-1, size)
