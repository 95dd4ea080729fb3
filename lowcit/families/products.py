"""Finding the effects that another column moderates, as products of two parents.

Run backwards, even a sum of causes looks like an interaction unless its noise is normal. So three
columns interact only if that shows whichever of them is taken for the child. The product of each
two then becomes a feature of any family that holds both, and the graph settles which is the child.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from lowcit.families.curves import CONTEXT_INDICATORS
from lowcit.families.features import Features, Interaction
from lowcit.support.least_squares import solve_standardised
from lowcit.support.switches import Switch

PRODUCTS_OF_CONTEXTS = Switch(
    "no products of contexts", "A category that seems to interact in many triples gets no products."
)

_MAX_ROWS = 5_000
"""Products are sought in at most so many rows, which show any that gains enough."""
_MIN_ROWS = 500
"""However wide the table, so many rows are used, since fewer would show only the strongest."""
_MAX_WORK = 2e9
"""Between those limits, this bounds the rows times the leading features squared."""
_ALL_PAIRS_WORK = 1e8
"""Up to so many multiplications, the product of every pair of features is tried."""
_LIKELY_PARTNERS = 4
"""Beyond that, each feature is tried with so many others, which bounds the work."""
_LEVEL = 0.01
"""This is the chance of a false interaction anywhere in the table."""
_LEAST_GAIN = 0.03
"""A product must gain so many nats a case, or enough rows would show some product everywhere."""
_MAX_TRIPLES = 3
"""A context in more triples changes the spreads too, so its products favour wrong directions."""
_WILD = 4.0
"""Residuals are clipped at so many standard deviations, since a product of tails is erratic."""


class _Verdict(NamedTuple):
    gain: float
    """The nats that the likeliest child gains beyond their cost."""
    child: int
    lead: float
    """By how many nats that is more than the next member gains."""


def find_interactions(
    features: Features, parents: list[list[int]], active: np.ndarray, penalty: float
) -> list[Interaction]:
    """The further triples that interact, given a graph. The likeliest child comes first."""
    moments = features.moments
    nodes = (active & (moments.leads > 0) & (moments.absorbed == 0)).nonzero()[0]
    if len(nodes) < 3 or features.dataset.linear:
        return []
    sample = _ProductSample(features, nodes)
    level = _LEVEL / math.comb(len(nodes), 3)
    cases = features.dataset.design.size

    def judge(triple: frozenset[int]) -> _Verdict:
        degrees = math.prod(moments.leads[list(triple)])
        given = set().union(*(parents[member] for member in triple))
        natural = triple - sample.mostly_set
        # A category may be all but determined by the others, and then shows nothing.
        measured = natural & features.measurements.keys()
        gains = {}
        for child in sorted(measured or natural):
            statistic, gain = sample.weigh(child, triple, given)
            if statistic < chdtri(degrees, _LEVEL / len(nodes)):
                return _Verdict(0.0, child, 0.0)
            gains[child] = gain * cases
        child = max(gains, key=gains.__getitem__)
        best = gains.pop(child)
        cost = penalty * (degrees * math.log1p(cases) / 2 - math.log(level))
        lead = best - max(gains.values(), default=0.0)
        return _Verdict(best - max(cost, _LEAST_GAIN * cases), child, lead)

    suspects = [
        triple
        for triple in sample.suspects(parents, level)
        if triple not in sample.triples
        and not features.counted[list(triple)].all()
        and triple - sample.mostly_set
    ]
    first_gains = {triple: judge(triple).gain for triple in suspects[: 2 * len(nodes)]}
    interactions = []
    for triple in sorted(first_gains, key=first_gains.__getitem__, reverse=True):
        if not first_gains[triple] > 0:
            continue
        # A neighbour of one member can pass for it, until the true product has been allowed for.
        verdict = judge(triple)
        if verdict.gain > 0:
            a, b = sorted(triple - {verdict.child})
            lead = min(verdict.lead, math.log(cases * len(nodes)))
            interactions.append(Interaction(verdict.child, a, b, lead))
            sample.triples.append(triple)
    return _without_contexts(interactions, sample.triples, moments.leads)


def _without_contexts(
    interactions: list[Interaction], triples: list[frozenset[int]], leads: np.ndarray
) -> list[Interaction]:
    """Those interactions that hold no category of several states that is in many triples."""
    memberships = Counter(member for triple in triples for member in triple)
    contexts = {
        node
        for node, count in memberships.items()
        if count > _MAX_TRIPLES and leads[node] >= CONTEXT_INDICATORS
    }
    others = [interaction for interaction in interactions if not interaction.members & contexts]
    if len(others) < len(interactions) and PRODUCTS_OF_CONTEXTS.is_on():
        return others
    return interactions


class _ProductSample:
    """The first rows' features, standardised, with a missing cell at the mean."""

    def __init__(self, features: Features, nodes: np.ndarray) -> None:
        moments = features.moments
        dataset = features.dataset
        self.nodes = nodes
        self.leads = moments.leads
        self.triples = [interaction.members for interaction in features.interactions]
        rows = slice(int(np.clip(_MAX_WORK / self.leads[nodes].sum() ** 2, _MIN_ROWS, _MAX_ROWS)))
        mean_mass = dataset.design.mass[rows].mean()
        self.mass = dataset.design.mass[rows] / mean_mass
        self.squares = dataset.design.squares[rows] / mean_mass**2
        self.features = {}
        self.present = {}
        for node in moments.scored.nonzero()[0].tolist():
            block = features.features(node, rows)[: moments.scored[node]]
            self.present[node] = np.isfinite(block[0])
            weights = np.where(self.present[node], self.mass, 0)
            block = np.nan_to_num(block)
            block -= (block @ weights / (weights.sum() or 1))[:, None]
            self.features[node] = _standardised(np.where(weights > 0, block, 0)).astype(np.float32)
        self.unset = {
            node: dataset.codes[row_filter, rows] == 0
            for node, row_filter in enumerate(dataset.filter_of.tolist())
            if row_filter >= 0
        }
        self.mostly_set = {node for node, unset in self.unset.items() if unset.mean() < 0.5}

    def suspects(self, parents: list[list[int]], level: float) -> list[frozenset[int]]:
        """The triples whose residuals have a third moment, the clearest first."""
        blocks = [self._shocks(node, parents[node]) for node in self.nodes.tolist()]
        residuals = _standardised(np.vstack(blocks)).clip(-_WILD, _WILD).astype(np.float32)
        owners = self.nodes.repeat(self.leads[self.nodes])
        first, second = _likely_pairs(residuals, owners)
        threshold = chdtri(1, level)
        weights = self.mass.astype(np.float32)
        clearest: dict[frozenset[int], float] = {}
        for start in range(0, len(first), 256):
            a, b = first[start : start + 256], second[start : start + 256]
            products = residuals[a] * residuals[b]
            sums = (products * weights) @ residuals.T
            # A rough variance, the same for every third feature, rules out most of them cheaply.
            by_chance = products**2 @ self.squares.astype(np.float32) + 1e-9
            for pair, third in np.argwhere(sums**2 > threshold / 2 * by_chance[:, None]).tolist():
                triple = frozenset(owners[[a[pair], b[pair], third]].tolist())
                if len(triple) < 3:
                    continue
                variance = (products[pair] * residuals[third]) ** 2 @ self.squares
                statistic = sums[pair, third] ** 2 / variance
                if statistic > threshold:
                    clearest[triple] = max(statistic, clearest.get(triple, 0))
        return sorted(clearest, key=lambda triple: (-clearest[triple], sorted(triple)))

    def weigh(self, child: int, triple: frozenset[int], others: set[int]) -> tuple[float, float]:
        """A chi-squared statistic for the product of the other two, and its nats for each case."""
        lead = self._lead(child)
        given = sorted((others | triple) - {child})
        # Cells put at their mean would change a slope wherever they grow more common.
        needed = [child, *given]
        if 2 * self._usable(needed).sum() < self._usable(triple).sum():
            needed = list(triple)
        targets = np.vstack([lead, self._product(triple, child)])
        residuals = self._residuals(child, targets, given, self._usable(needed, child))
        of_child = _orthonormal(residuals[: len(lead)], self.mass)
        of_product = _orthonormal(residuals[len(lead) :], self.mass)
        cross = (of_child * self.mass) @ of_product.T
        variances = (of_child**2 * self.squares) @ (of_product**2).T
        squared_correlations = np.minimum(np.linalg.svd(cross, compute_uv=False) ** 2, 0.99)
        usable_share = np.where(self._usable(needed), self.mass, 0).mean()
        gain = -np.log1p(-squared_correlations).sum() / 2 * usable_share
        return (cross**2 / np.maximum(variances, 1e-300)).sum(), gain

    def _shocks(self, node: int, parents: list[int]) -> np.ndarray:
        """What its parents leave of a column's leading features, which is all where it was set."""
        lead = self._lead(node)
        residuals = self._residuals(node, lead, parents, self._usable([node], node))
        return np.where(self.unset.get(node, True), residuals, lead)

    def _usable(self, nodes: Iterable[int], child: int = -1) -> np.ndarray:
        """The rows that hold these columns, and in which the child was not set."""
        present = [self.present[node] for node in nodes if node in self.present]
        return np.all(present, axis=0) & self.unset.get(child, True)

    def _lead(self, node: int) -> np.ndarray:
        return self.features[node][: self.leads[node]]

    def _product(self, triple: frozenset[int], child: int) -> np.ndarray:
        a, b = map(self._lead, sorted(triple - {child}))
        return (a[:, None] * b).reshape(-1, len(self.mass))

    def _residuals(
        self, child: int, targets: np.ndarray, given: list[int], kept: np.ndarray
    ) -> np.ndarray:
        """On the given columns' features, and on the products that the child is known to be in."""
        triples = [triple for triple in self.triples if child in triple]
        given = sorted((set(given).union(*triples) - {child}) & self.features.keys())
        terms = np.vstack(
            [
                np.ones(len(self.mass)),
                *(self.features[node] for node in given),
                *(self._product(triple, child) for triple in triples),
            ]
        )
        weights = np.where(kept, self.mass, 0)
        weighted = terms if (weights == 1).all() else terms * weights
        slopes = solve_standardised(weighted @ terms.T, weighted @ targets.T)
        return np.where(kept, targets - slopes.T @ terms, 0)


def _likely_pairs(residuals: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second features of the pairs whose products are tried."""
    size, rows = residuals.shape
    if size**3 * rows / 2 <= _ALL_PAIRS_WORK:
        first, second = np.triu_indices(size, 1)
        return first, second
    # A moderated column spreads more where one of its two causes is extreme.
    spreads = _standardised(residuals**2 - (residuals**2).mean(axis=1, keepdims=True))
    likeness = np.where(owners != owners[:, None], abs(spreads @ spreads.T), 0)
    partners = (-likeness).argsort(axis=1, kind="stable")[:, :_LIKELY_PARTNERS]
    return np.arange(size).repeat(partners.shape[1]), partners.ravel()


def _standardised(block: np.ndarray) -> np.ndarray:
    return block / np.sqrt(np.maximum((block**2).mean(axis=1, keepdims=True), 1e-12))


def _orthonormal(block: np.ndarray, mass: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh((block * mass) @ block.T)
    kept = variances > 1e-6 * len(mass)
    return (axes / np.sqrt(np.where(kept, variances, np.inf))).T @ block
