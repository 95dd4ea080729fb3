"""Finding the effects that another column moderates, as products of two parents.

Run backwards, even a sum of causes looks like an interaction unless its noise is normal. So three
columns interact only if that shows whichever of them is taken for the child. The product of each
two then becomes a feature of any family that holds both, and the graph settles which is the child.
"""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.special import chdtri

from lowcit.families.curves import CONTEXT_INDICATORS
from lowcit.families.features import Features, Interaction
from lowcit.support.least_squares import solve_standardised
from lowcit.support.switches import Switch

PRODUCTS_OF_CONTEXTS = Switch(
    "no products of contexts", "A category that seems to interact in many triples gets no products."
)

_MAX_ROWS, _MIN_ROWS, _MAX_WORK = 5_000, 500, 2e9
_ALL_PAIRS_WORK, _LIKELY_PARTNERS = 1e8, 4
_LEVEL = 0.01
_LEAST_GAIN = 0.03
"""In nats for each case. No model is exact, so enough rows would show some product everywhere."""
_MAX_TRIPLES = 3
"""A context in more changes the spreads too. Its products would then favour wrong directions."""
_WILD = 4.0
"""Residuals are clipped at so many standard deviations, since a product of tails is erratic."""


def find_interactions(
    families: Features, parents: list[list[int]], active: np.ndarray, penalty: float
) -> list[Interaction]:
    """The further triples that interact, given a graph. The likeliest child comes first."""
    dataset, moments = families.dataset, families.moments
    nodes = (active & (moments.leads > 0) & (moments.absorbed == 0)).nonzero()[0]
    if len(nodes) < 3 or dataset.linear:
        return []
    sample = _Sample(families, nodes)
    level, cases = _LEVEL / math.comb(len(nodes), 3), dataset.design.size

    def judge(triple: frozenset[int]) -> tuple[float, int, float]:
        """The nats that the likeliest child gains beyond their cost, that child, and its lead."""
        degrees, gains = math.prod(moments.leads[list(triple)]), {}
        given = set().union(*(parents[member] for member in triple))
        # A category may be all but determined by the others, and then shows nothing.
        natural = triple - sample.mostly_set
        for child in sorted(natural & families.measurements.keys() or natural):
            statistic, gain = sample.weigh(child, triple, given)
            if statistic < chdtri(degrees, _LEVEL / len(nodes)):
                return 0.0, child, 0.0
            gains[child] = gain * cases
        best, second, *_ = *sorted(gains.values(), reverse=True), 0.0
        cost = penalty * (degrees * math.log1p(cases) / 2 - math.log(level))
        child = max(gains, key=gains.__getitem__)
        return best - max(cost, _LEAST_GAIN * cases), child, best - second

    suspects = [
        triple
        for triple in sample.suspects(parents, level)
        if triple not in sample.triples
        and not families.counted[list(triple)].all()
        and triple - sample.mostly_set
    ]
    gains, found = {triple: judge(triple)[0] for triple in suspects[: 2 * len(nodes)]}, []
    # A neighbour of one member can pass for it, until the true product has been allowed for.
    for triple in sorted(gains, key=gains.__getitem__, reverse=True):
        gain, child, lead = judge(triple) if gains[triple] > 0 else (0.0, -1, 0.0)
        if gain > 0:
            a, b = sorted(triple - {child})
            found.append(Interaction(child, a, b, min(lead, math.log(cases * len(nodes)))))
            sample.triples.append(triple)
    shared = Counter(member for triple in sample.triples for member in triple)
    contexts = {
        node
        for node, count in shared.items()
        if count > _MAX_TRIPLES and moments.leads[node] >= CONTEXT_INDICATORS
    }
    without = [interaction for interaction in found if not interaction.members & contexts]
    if len(without) < len(found) and PRODUCTS_OF_CONTEXTS.is_on():
        return without
    return found


class _Sample:
    """The first rows' features, standardised, with a missing cell at the mean."""

    def __init__(self, families: Features, nodes: np.ndarray) -> None:
        moments, design = families.moments, families.dataset.design
        self.nodes, self.leads = nodes, moments.leads
        self.triples = [found.members for found in families.interactions]
        rows = slice(int(np.clip(_MAX_WORK / self.leads[nodes].sum() ** 2, _MIN_ROWS, _MAX_ROWS)))
        self.mass = design.mass[rows] / design.mass[rows].mean()
        self.squares = design.squares[rows] / design.mass[rows].mean() ** 2
        self.features, self.present = {}, {}
        for node in moments.scored.nonzero()[0].tolist():
            block = families.features(node, rows)[: moments.scored[node]]
            self.present[node] = np.isfinite(block[0])
            present = self.mass * self.present[node]
            block = np.nan_to_num(block)
            block -= (block @ present / (present.sum() or 1))[:, None]
            self.features[node] = _standardised(block * (present > 0)).astype(np.float32)
        self.unset = {
            node: families.dataset.codes[row_filter, rows] == 0
            for node, row_filter in enumerate(families.dataset.filter_of.tolist())
            if row_filter >= 0
        }
        self.mostly_set = {node for node, unset in self.unset.items() if unset.mean() < 0.5}

    def suspects(self, parents: list[list[int]], level: float) -> list[frozenset[int]]:
        """The triples whose residuals have a third moment, the clearest first."""
        residuals = np.vstack(
            [
                self._residuals(node, self._lead(node), parents[node], self._usable([node], node))
                + self._lead(node) * ~self.unset.get(node, np.True_)
                for node in self.nodes.tolist()
            ]
        )
        residuals = _standardised(residuals).clip(-_WILD, _WILD).astype(np.float32)
        owners, size = self.nodes.repeat(self.leads[self.nodes]), len(residuals)
        if size**3 * len(self.mass) / 2 <= _ALL_PAIRS_WORK:
            first, second = np.triu_indices(size, 1)
        else:  # a moderated column spreads more where one of its two causes is extreme
            spreads = _standardised(residuals**2 - (residuals**2).mean(axis=1, keepdims=True))
            likeness = abs(spreads @ spreads.T) * (owners != owners[:, None])
            second = (-likeness).argsort(axis=1, kind="stable")[:, :_LIKELY_PARTNERS].ravel()
            first = np.arange(size).repeat(len(second) // size)
        threshold, weights = chdtri(1, level), self.mass.astype(np.float32)
        clearest: dict[frozenset[int], float] = {}
        for at in range(0, len(first), 256):
            a, b = first[at : at + 256], second[at : at + 256]
            products = residuals[a] * residuals[b]
            sums = (products * weights) @ residuals.T
            by_chance = products**2 @ self.squares.astype(np.float32) + 1e-9
            for pair, c in np.argwhere(sums**2 > threshold / 2 * by_chance[:, None]).tolist():
                triple = frozenset(owners[[a[pair], b[pair], c]].tolist())
                if len(triple) == 3:
                    variance = (products[pair] * residuals[c]) ** 2 @ self.squares
                    if (statistic := sums[pair, c] ** 2 / variance) > threshold:
                        clearest[triple] = max(statistic, clearest.get(triple, 0))
        return sorted(clearest, key=lambda triple: (-clearest[triple], sorted(triple)))

    def weigh(self, child: int, triple: frozenset[int], others: set[int]) -> tuple[float, float]:
        """A chi-squared statistic for the product of the other two, and its nats for each case."""
        lead, given = self._lead(child), sorted((others | triple) - {child})
        # Cells put at their mean would change a slope wherever they grow more common.
        needed = [child, *given]
        if 2 * self._usable(needed).sum() < self._usable(triple).sum():
            needed = list(triple)
        kept = self._usable(needed, child)
        both = self._residuals(child, np.vstack([lead, self._product(triple, child)]), given, kept)
        left, product = (_orthonormal(block, self.mass) for block in np.split(both, [len(lead)]))
        cross = (left * self.mass) @ product.T
        variances = (left**2 * self.squares) @ (product**2).T
        correlations = np.minimum(np.linalg.svd(cross, compute_uv=False) ** 2, 0.99)
        gain = -np.log1p(-correlations).sum() / 2 * (self.mass * self._usable(needed)).mean()
        return (cross**2 / np.maximum(variances, 1e-300)).sum(), gain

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
        given = sorted(set(given).union(*triples) - {child} & self.features.keys())
        terms = np.vstack(
            [
                np.ones(len(self.mass)),
                *(self.features[node] for node in given),
                *(self._product(triple, child) for triple in triples),
            ]
        )
        weights = self.mass * kept
        weighted = terms if (weights == 1).all() else terms * weights
        slopes = solve_standardised(weighted @ terms.T, weighted @ targets.T)
        return np.where(kept, targets - slopes.T @ terms, 0)


def _standardised(block: np.ndarray) -> np.ndarray:
    return block / np.sqrt(np.maximum((block**2).mean(axis=1, keepdims=True), 1e-12))


def _orthonormal(block: np.ndarray, mass: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh((block * mass) @ block.T)
    kept = variances > 1e-6 * len(mass)
    return (axes * kept / np.sqrt(np.where(kept, variances, 1))).T @ block
