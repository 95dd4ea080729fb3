"""From a score's losses to probabilities, in a table that may or may not be sparse.

A direction is compelled by independences: the rival graph needs more edges, and pays the penalty
for them. That is evidence only where a pair without an edge is truly independent. So the
neighbourhood of each arrow is taken to come from one of two groups (after Efron 2008):

- sparse, where few edges are weak and the z of an absent pair is standard normal;
- diffuse, where many are, and that z is wider, as all depends weakly on all.

The pairs that touch the arrow's ends say which, and the whole table gives the prior. The
probability of a direction is then the mean of its probabilities in the two. In either, a loss is
divided by the local variance of z, as a quasi-likelihood is by its dispersion.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, expit

from lowcit.evidence.absences import Absences, squared_z
from lowcit.graphs.dags import components_of
from lowcit.support.switches import Switch

SURE = 0.95
"""The probability from which an edge or a direction is stated with no mark of doubt."""

_MAX_SQUARED_Z = 36.0
"""One missed edge, however strong, is one fault."""
_MISSED = 0.01
"""The share of absent pairs that are missed edges, in either group."""
_VARIANCES = np.array([1.0, 2, 4, 8, 16])
"""Of an absent pair's z: in a sparse neighbourhood, and in ever more diffuse ones."""
_SPARSE = 0
"""The place of the sparse group among those."""
_WEAK_SHARES = np.array([0.05, 0.2, 0.2, 0.2, 0.2])
"""Of a node's pairs that have a weak edge. Strong edges occur in either group."""
_WEAK_EDGE = 0.02
"""In nats: a partial correlation of 0.2."""
_PRIOR = np.array([4, 0.05, 0.05, 0.05, 0.05])
"""In arrows. A table too small to show a background is taken for sparse."""
_CONTAGION = 4
"""For each end, the odds of a sparse neighbourhood fall by this power of the misfit of all that it
is connected to. On real tables, a few pairs that fit amid many that do not are mostly luck."""
_PRIOR_PAIRS = 4
"""A local misfit starts from so many pairs that fit."""
_USUAL_DEGREE = 4
"""The neighbours that a column is expected to have, before the rows are seen."""
_EM_STEPS = 10
"""For the shares of the groups, which need only be rough."""
_SPARSE_TEMPERATURE = 2.0
"""Divides a loss, since the best rival graph stands for many. Fitted to simulated networks."""
_DIFFUSE_TEMPERATURE = 10.0
"""The same in a diffuse neighbourhood. Fitted to real tables whose first columns are known, and
to the edges of benchmarks that others wrote."""
_MOST_IF_DIFFUSE = 0.96
"""No loss rules out that hidden causes or a misread mechanism made it."""
_EDGE_TAIL = 0.1
"""So often an edge has a far better rival than the search found, as half-samples reveal. It
then counts as diffuse."""
_LEAKING = 0.3
"""The chance that an edge in a triangle of a diffuse neighbourhood only passes through its
third column, however strong it is.
It is about a half on others' benchmarks, and a tenth on noisy simulations."""
_MOST_BESIDE_LEAKS = 1 - _LEAKING
"""A direction in a diffuse graph with leaks is no surer than an edge that may be one."""
_ROUGH = 1.5
"""A graph is called an approximation from this misfit, where 1 is a fit."""
_ROUGH_LEVEL = 0.001
"""The level at which chance must then be ruled out."""

CONTAGION = Switch(
    "contagion", "A direction is doubted more if anything that it is connected to misfits."
)
DOUBTED_TRIANGLES = Switch(
    "doubted triangles", "Amid weak dependence, an edge in a triangle is doubted, however strong."
)
EDGE_TAIL = Switch("edge tail", "An edge keeps some doubt, in case the search missed a rival.")


@dataclass(frozen=True)
class Background:
    """How much weak dependence a graph leaves over, in all and around each arrow."""

    misfit: float
    is_rough: bool
    """Whether the graph is plainly only an approximation."""
    totals: np.ndarray
    """[node]: the sum of the squared z of its absent pairs."""
    counts: np.ndarray
    """[node]: their number."""
    log_likelihoods: np.ndarray
    """[node, group]"""
    log_prior: np.ndarray
    """[group]"""

    @classmethod
    def of(
        cls, absences: Absences, edges: list[tuple[int, int]], strengths: np.ndarray, nodes: int
    ) -> "Background":
        squares = np.minimum(squared_z(absences.p_value), _MAX_SQUARED_Z)
        arrows = np.array(edges, np.int64).reshape(-1, 2)
        totals = _sum_by_node(absences, squares, nodes)
        counts = _sum_by_node(absences, None, nodes)
        weak_edges = np.bincount(arrows[strengths < _WEAK_EDGE].ravel(), minlength=nodes)
        log_likelihoods = _log_likelihoods(absences, squares, weak_edges)
        prior = _group_shares(_chances(log_likelihoods[arrows].sum(axis=1)))

        component = np.array(components_of(nodes, edges), np.int64)
        misfits = _shrunk(np.bincount(component, totals), np.bincount(component, counts))
        if misfits.max() > 1 and CONTAGION.is_on():
            log_likelihoods[:, _SPARSE] -= _CONTAGION * np.log(misfits[component])

        sample = squares[absences.uniform]
        misfit = float(sample.mean()) if len(sample) else np.nan
        return cls(
            misfit=misfit,
            is_rough=bool(misfit > _ROUGH and chdtrc(len(sample), sample.sum()) < _ROUGH_LEVEL),
            totals=totals,
            counts=counts,
            log_likelihoods=log_likelihoods,
            log_prior=np.log(prior),
        )

    def local_misfit(self, pairs: np.ndarray) -> np.ndarray:
        """Of the absent pairs that touch either end; at least 1."""
        return _shrunk(self.totals[pairs].sum(axis=-1), self.counts[pairs].sum(axis=-1))

    def sparse_chance(self, pairs: np.ndarray) -> np.ndarray:
        """The probability that the pair's neighbourhood is of the sparse group."""
        return _chances(self.log_likelihoods[pairs].sum(axis=-2) + self.log_prior)[..., _SPARSE]

    def edge_probability(self, arrows: np.ndarray, dropped: np.ndarray) -> np.ndarray:
        """From the nats lost without each edge, which a wider z inflates by its variance."""
        nats = dropped / self.local_misfit(arrows)
        trust = self.sparse_chance(arrows)
        if EDGE_TAIL.is_on():
            trust = trust * (1 - _EDGE_TAIL)
        if_sparse = expit(nats / _SPARSE_TEMPERATURE)
        if_diffuse = expit(nats / _DIFFUSE_TEMPERATURE)
        return if_diffuse + trust * (if_sparse - if_diffuse)

    def direct_chance(self, arrows: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        """For each of a graph's arrows, the chance that it is no leak which the models missed.

        A leak needs a third column that is joined to both its ends. It is weaker than what it
        leaks from, so an edge that is the strongest at both its ends is none.
        """
        strengths = np.nan_to_num(strengths)
        strongest = np.zeros(len(self.counts))
        np.maximum.at(strongest, arrows, strengths[:, None])
        may_leak = _in_triangles(arrows) & (strengths < strongest[arrows].max(axis=1))
        if not may_leak.any() or not DOUBTED_TRIANGLES.is_on():
            return np.ones(len(arrows))
        diffuse = 1 - self.sparse_chance(arrows)
        return np.where(may_leak, 1 - _LEAKING * diffuse, 1)

    def direction_probability(
        self, arrows: np.ndarray, dropped: np.ndarray, reversed_: np.ndarray, has_leaks: bool
    ) -> np.ndarray:
        """From the nats lost with each arrow reversed.

        A reversal is never worth more than the edge: the rest is the penalty for other edges.
        """
        nats = np.minimum(reversed_, np.maximum(dropped, 0))
        if_sparse = expit(nats / self.local_misfit(arrows) / _SPARSE_TEMPERATURE)
        # Without its leaks, a reversed arrow loses whatever those would have made up for.
        most = _MOST_BESIDE_LEAKS if has_leaks else _MOST_IF_DIFFUSE
        if_diffuse = expit(self.diffuse_log_odds(arrows, nats)).clip(0.5, most)
        return if_diffuse + self.sparse_chance(arrows) * (if_sparse - if_diffuse)

    def diffuse_log_odds(self, pairs: np.ndarray, nats: np.ndarray) -> np.ndarray:
        """What so many nats for a direction are worth in a diffuse neighbourhood.

        The search has drawn the widest z into edges, so the misfit understates their variance.
        """
        return nats / (self.local_misfit(pairs) + 1) / _DIFFUSE_TEMPERATURE

    def absent_probability(
        self, pairs: np.ndarray, p_value: np.ndarray, drawn: np.ndarray, cases: float
    ) -> np.ndarray:
        """The chance of an edge that the graph lacks, from the test of its ends.

        Its z comes from the background of the other pairs, or from an edge whose prior is worth
        one row. The search has declined the edge, so the odds only approach even.
        """
        squares = np.minimum(squared_z(p_value), _MAX_SQUARED_Z)
        # A pair that was drawn stands in the sums of both its ends, and must not judge itself.
        times_counted = np.where(drawn, 2, 0)
        total = self.totals[pairs].sum(axis=-1) - times_counted * squares
        variance = _shrunk(total, self.counts[pairs].sum(axis=-1) - times_counted)
        log_factor = (squares / variance - np.log1p(cases / variance)) / 2
        chance = expit(log_factor + np.log(self.prior_odds))
        return chance / (1 + chance)

    @property
    def prior_odds(self) -> float:
        """Of an edge: a node has a few neighbours, and in a small table fewer."""
        return _USUAL_DEGREE / (len(self.counts) + 2 * _USUAL_DEGREE)


def _in_triangles(arrows: np.ndarray) -> np.ndarray:
    neighbours = defaultdict(set)
    ends = arrows.tolist()
    for a, b in ends:
        neighbours[a].add(b)
        neighbours[b].add(a)
    return np.array([not neighbours[a].isdisjoint(neighbours[b]) for a, b in ends], bool)


def _sum_by_node(absences: Absences, terms: np.ndarray | None, nodes: int) -> np.ndarray:
    """Over the absent pairs that touch each node; with no terms, their number."""
    return np.bincount(absences.earlier, terms, nodes) + np.bincount(absences.later, terms, nodes)


def _log_likelihoods(absences: Absences, squares: np.ndarray, weak_edges: np.ndarray) -> np.ndarray:
    """[node, group]: of its absent pairs' z, and of its number of weak edges."""
    density = _density(squares, _VARIANCES[:, None])
    density += _MISSED * (_density(squares, _MAX_SQUARED_Z) - density)
    by_group = np.log(density * (1 - _WEAK_SHARES[:, None]))
    of_absences = [_sum_by_node(absences, terms, len(weak_edges)) for terms in by_group]
    return weak_edges[:, None] * np.log(_WEAK_SHARES) + np.array(of_absences).T


def _group_shares(likelihoods: np.ndarray) -> np.ndarray:
    """The arrows in each group, by EM from their likelihoods, which are [arrow, group]."""
    arrows = _PRIOR
    for _ in range(_EM_STEPS):
        arrows = _PRIOR + arrows * (1 / likelihoods.dot(arrows)).dot(likelihoods)
    return arrows


def _density(squares: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """Of a normal z, but for a constant factor."""
    return np.exp(squares / (-2 * variance)) / np.sqrt(variance)


def _chances(log_odds: np.ndarray) -> np.ndarray:
    """The probabilities along the last axis."""
    return np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=-1, keepdims=True))


def _shrunk(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The mean of some squared z, drawn towards 1 and never below it."""
    return np.maximum((total + _PRIOR_PAIRS) / (count + _PRIOR_PAIRS), 1)
