"""`Features`: how each column of a table enters the model of a family."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import MISSING, Moments
from lowcit.data.measurements import MAX_INDICATORS, Measurement, count_indicators, indicators
from lowcit.data.pilot import Pilot
from lowcit.families.choice import choose_counted, choose_linear, ranked_among_all
from lowcit.families.curves import Curves, learn_effects, learn_steps
from lowcit.families.deviations import find_deviations, measured_anew
from lowcit.families.moments import compute_moments, count_scored
from lowcit.scores.calls import NAT

_PRODUCT_ROWS = 100_000
_MAX_TOTAL_INDICATORS = 1_000
"""Beyond so many, the widest categories give up theirs, whose covariances would cost most."""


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
        # Products change none of these, and each takes a pass over the rows.
        vars(extended).update(degrees=self.degrees, widths=self.widths, moments=self.moments)
        return extended

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each column's degrees of freedom: its cubics, or its common states but one."""
        dataset, degrees = self.dataset, np.zeros(len(self.counted), np.int64)
        for node in dataset.active.nonzero()[0].tolist():
            cells, codes = self.measurements.get(node), dataset.codes[node]
            degrees[node] = cells.width if cells else count_indicators(codes, dataset.design.mass)
        for node, (column, _) in dataset.lags.items():
            degrees[node] = degrees[column]
        return degrees

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of each column's features."""
        widths = self.degrees.copy()
        for node, curves in self.curves.items():
            widths[node] = len(curves.means) + widths[node] * (node in self.measurements)
        return widths

    @cached_property
    def moments(self) -> Moments:
        return self._moments([])

    def moments_with_products(self) -> Moments:
        """With a further column for the product in each interaction."""
        return self._moments(self.interactions) if self.interactions else self.moments

    def _moments(self, triples: Sequence[Interaction]) -> Moments:
        pairs = sorted({(triple.a, triple.b) for triple in triples})
        dataset, nodes = self.dataset, len(self.counted)
        featured, none = not self.counted[dataset.active].all(), np.zeros(nodes, np.int64)
        widths, degrees = (self.widths, self.degrees) if featured else (none, none)
        learned = np.zeros(nodes, np.int64)
        for node, curves in self.curves.items():
            learned[node] = len(curves.means)
        leads = np.where(dataset.ordered, np.minimum(widths, 1), widths)
        absorbed = (degrees - learned) * ((learned > 0) & ~dataset.ordered)
        products = [_Product(self, pair) for pair in pairs]
        interactions = [
            (child, a, b, nodes + pairs.index((a, b)), round(lead * NAT))
            for child, a, b, lead in triples
        ]

        def features(node: int, rows: np.ndarray | slice) -> np.ndarray:
            return self.features(node, rows) if node < nodes else products[node - nodes](rows)

        sizes = np.array([leads[a] * leads[b] for a, b in pairs], np.int64)
        moments = compute_moments(
            features,
            np.append(widths, sizes),
            np.append(leads + learned * dataset.ordered, sizes),
            np.append(
                ~dataset.ordered & (learned == 0) & (not dataset.design.dependent), sizes == 0
            ),
            dataset.design.mass,
            dataset.codes[nodes:] == 0,
        )
        if len(self.evidence_shares):
            observed = np.ones((len(moments.scored),) * 2, np.float32)
            observed[:nodes, :nodes] = self.evidence_shares
            moments = replace(
                moments, observed=observed * (moments.observed if len(moments.observed) else 1)
            )
        if not pairs and (dataset.lags or len(self.evidence_shares)):
            moments.scored[:] = count_scored_given_past(dataset, moments, leads)
        if pairs:
            # Only the child's spread follows both of the others, so squares show which one it is.
            members = np.unique([triple[:3] for triple in triples])
            squared = np.minimum(leads + learned + 1, widths)[members]
            moments.scored[:nodes] = self.moments.scored
            moments.scored[members] = np.maximum(moments.scored[members], squared)
        return replace(
            moments,
            counted=self.counted,
            leads=leads,
            absorbed=absorbed,
            interactions=np.array(interactions, np.int64).reshape(-1, 5),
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


def choose_features(dataset: Dataset) -> Features:
    """Make every modelling choice for a table."""
    if dataset.design.dependent:
        return _of_dependent_rows(dataset)
    measurements = dict(dataset.measurements)
    families = Features(dataset, np.full(len(dataset.kinds), not measurements), measurements)
    if not measurements or dataset.linear:
        return families
    widths = families.degrees
    many_states = _have_many_states(np.where(dataset.ordered, 0, widths))
    pilot = Pilot(dataset.codes, widths * ~many_states, measurements, dataset.design.mass)
    families.counted[[*choose_counted(dataset, pilot), *many_states.nonzero()[0]]] = True
    featured = dataset.active & ~families.counted
    if not featured.any():
        families.counted[:] = True
        return families
    linear = choose_linear(pilot).union(*dataset.linear_relations)
    for node, cells in measurements.items():
        cells = ranked_among_all(pilot, node, cells)
        lead = cells.tamed() if node in linear else cells.normal_scores()
        measurements[node] = replace(cells, values=lead)
    families.curves.update(learn_steps(dataset, pilot, measurements))
    for node in many_states.nonzero()[0].tolist():
        effects = learn_effects(dataset, pilot, measurements, featured, node, widths[node])
        families.curves[node] = effects
    return families


def _of_dependent_rows(dataset: Dataset) -> Features:
    """Only features can be rid of a unit's level or a trend, so nothing else is counted."""
    measurements = {n: replace(m, values=m.steady()) for n, m in dataset.measurements.items()}
    plain = Features(dataset, np.zeros(len(dataset.kinds), bool), measurements)
    degrees, rows = plain.degrees, slice(None)
    plain.counted[:] = (degrees > MAX_INDICATORS) & ~dataset.ordered
    if plain.counted.any() and (featured := dataset.active & ~plain.counted).any():
        pilot = Pilot(
            dataset.codes,
            degrees * featured,
            {n: m for n, m in measurements.items() if featured[n]},
            dataset.design.mass,
        )
        for node in plain.counted.nonzero()[0].tolist():
            if node in dataset.lags:  # the same effects, a step later
                codes, effects = dataset.codes[node], plain.curves[dataset.lags[node][0]]
                groups = np.where(codes == MISSING, 0, np.minimum(codes, degrees[node]) + 1)
                plain.curves[node] = effects._replace(groups=groups)
                continue
            effects = learn_effects(dataset, pilot, measurements, featured, node, degrees[node])
            plain.curves[node] = effects
    leads = {node: plain.lead(node, rows) for node in dataset.active.nonzero()[0].tolist()}
    deviations, shares = find_deviations(dataset, leads)
    for node in deviations.keys() & measurements.keys():
        measurements[node] = measured_anew(measurements[node], deviations.pop(node)[0])
    return replace(plain, categories=deviations, evidence_shares=shares)


class _Product:
    """The products of two columns' leading features, less what a sum of the two explains."""

    def __init__(self, families: Features, pair: tuple[int, int]) -> None:
        self._families, self._pair, rows = families, pair, slice(_PRODUCT_ROWS)
        terms, products = self._terms(rows)
        weighted = np.nan_to_num(terms) * (
            families.dataset.design.mass[rows] * np.isfinite(products[0])
        )
        gram, across = (weighted @ np.nan_to_num(block).T for block in (terms, products))
        self._slopes = np.linalg.lstsq(gram, across, 1e-10)[0].T

    def __call__(self, rows: np.ndarray | slice) -> np.ndarray:
        terms, products = self._terms(rows)
        return products - self._slopes @ terms

    def _terms(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        moments = self._families.moments
        blocks = [self._families.features(n, rows) for n in self._pair]
        a, b = (block[: moments.leads[n]] for n, block in zip(self._pair, blocks, strict=True))
        products = (a[:, None] * b).reshape(-1, a.shape[1])
        return np.vstack([np.ones(a.shape[1]), *blocks]), products


def count_scored_given_past(dataset: Dataset, moments: Moments, leads: np.ndarray) -> np.ndarray:
    """Any two drifting series seem to follow curves of each other, until the past is known."""
    past = [moments.starts[node] + at for node in dataset.lags for at in range(leads[node])]
    past, left = past[: int(moments.cases[0]) // 3], moments.covariance[0]
    left = left - left[:, past] @ np.linalg.pinv(left[np.ix_(past, past)], 1e-8, True) @ left[past]
    spreads = np.sqrt(np.where(left.diagonal() > 1e-6, left.diagonal(), np.inf))
    left = left / spreads / spreads[:, None]
    return count_scored(left, moments.starts, leads, moments.cases[0] - len(past), moments.observed)


def _have_many_states(indicators: np.ndarray) -> np.ndarray:
    many = indicators > MAX_INDICATORS
    for width in range(MAX_INDICATORS, 1, -1):
        if indicators[~many].sum() > _MAX_TOTAL_INDICATORS:
            many |= indicators == width
    return many
