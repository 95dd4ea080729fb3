"""A network of states and measurements, in which each family has the model that suits it."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowcit.data.bins import Bins
from lowcit.data.design import Design
from lowcit.networks.discrete import DiscreteFit, fit_tables
from lowcit.networks.families import Family, Measured, find_piles, fit_logits, fit_measured
from lowcit.networks.gaussian import fit_line
from lowcit.networks.particles import Particles
from lowcit.networks.schema import Coding
from lowcit.networks.smoothing import Smoother
from lowcit.networks.structure import Structure, count
from lowcit.networks.terms import Term

_MAX_TABLE_CELLS = 2**16
_IMPUTATIONS = 4
_MAX_IMPUTED_CASES = 20_000
_LEAST_SKEW_FOR_LOGS = 0.5
_LEAST_ROWS = 10
_SIMULATED_ROWS = 100_000


class Scale(NamedTuple):
    """From a measurement's own units to standard ones, perhaps through its logarithm."""

    centre: float = 0.0
    spread: float = 1.0
    least: float = 0.0
    """If positive, logarithms are taken, and below this value their tangent."""
    most: float = math.inf
    piles: tuple[float, ...] = ()
    """The values that have a probability, not a density."""

    @classmethod
    def candidates(cls, values: np.ndarray, mass: np.ndarray) -> Iterator["Scale"]:
        """The plain scale, and that of logarithms if the values are positive and skewed."""
        piles, most = tuple(find_piles(values, mass)), 2 * values.max()
        apart = ~np.isin(values, piles)
        values, shares = values[apart], mass[apart] / mass[apart].sum()

        def fitted(cells: np.ndarray, least: float) -> Scale:
            centre = shares @ cells
            spread = math.sqrt(shares @ (cells - centre) ** 2)
            return cls(centre, spread if spread > 1e-14 * abs(centre) else 1, least, most, piles)

        yield (plain := fitted(values, 0))
        if values.min() > 0 and shares @ plain.standard(values) ** 3 > _LEAST_SKEW_FOR_LOGS:
            yield fitted(np.log(values), values.min() / 2)

    def standard(self, values: np.ndarray) -> np.ndarray:
        if self.least:
            values = np.log(np.maximum(values, self.least)) + np.minimum(values / self.least - 1, 0)
        return (values - self.centre) / self.spread

    def original(self, cells: np.ndarray) -> np.ndarray:
        values = self.centre + self.spread * cells
        if not self.least:
            return values
        floor = math.log(self.least)
        return np.exp(values.clip(floor)) * (1 + (values - floor).clip(max=0))

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Of `standard`; 0 for a missing cell, and on a pile."""
        slopes = -np.log(self.spread * (np.maximum(values, self.least) if self.least else 1))
        return np.where(np.isnan(values) | np.isin(values, self.piles), 0, slopes)


@dataclass(frozen=True)
class MixedFit:
    """Values are [node, row]: codes or measurements, and NaN where missing."""

    structure: Structure
    """In topological order, with 0 for the size of a measurement."""
    scales: list[Scale]
    families: list[Family]

    @cached_property
    def particles(self) -> Particles:
        return Particles(self.structure, self.families)

    def standard(self, values: np.ndarray) -> np.ndarray:
        return np.array(list(map(Scale.standard, self.scales, values))).T

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray) -> np.ndarray:
        slopes = sum(map(Scale.log_slopes, self.scales, np.where(is_set, np.nan, values)))
        return self.particles.log_likelihoods(self.standard(values), is_set.T) + slopes

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """[row, state] of a target's probabilities, or a column of its means."""
        scale, cells = self.scales[target], self.standard(values)
        if not scale.least:
            return scale.original(self.particles.expect(cells, target))
        # The mean of an exponential would hang on a tail in which no row was ever seen.
        limits = scale.standard(np.array([scale.least, scale.most]))
        return math.exp(scale.centre) * self.particles.expect(cells, target, scale.spread, *limits)

    def binned(self, codings: Mapping[Hashable, Coding]) -> DiscreteFit:
        """Tables that are fitted to rows drawn from this network."""
        labels, drawn = self.structure.nodes, self.particles.simulate(_SIMULATED_ROWS).T
        for node, label in enumerate(labels):
            if isinstance(bins := codings[label], Bins) and not self.structure.sizes[node]:
                drawn[node] = bins.cuts.searchsorted(self.scales[node].original(drawn[node]))
        rows = Design(np.ones(_SIMULATED_ROWS), None, {})
        return fit_tables(self.structure, codings, drawn.astype(np.int32), rows)


class MixedFitter:
    """Fits each family to the rows that are complete for it, and then to rows that it fills in."""

    def __init__(
        self, structure: Structure, ordered: list[bool], values: np.ndarray, rows: Design
    ) -> None:
        self.structure, self.kinds = structure, list(zip(structure.sizes, ordered, strict=True))
        # In an order of their content, so that the draws do not depend on the table's.
        order = np.lexsort([rows.mass, *values])
        order = order[rows.mass[order] > 0]
        self.values, self.rows = values[:, order], rows.on(order)
        self.is_set = self.rows.mask(structure.nodes).T
        self.cells, self.scales = self.values.copy(), [Scale()] * len(values)
        self.gaussian = not any(structure.sizes)
        """Whether no family does better, by BIC, than a line with normal noise."""
        self.first = MixedFit(structure, self.scales, list(map(self._start, range(len(values)))))

    def finish(self) -> MixedFit:
        """Stochastic EM, which is unbiased where cells are missing at random."""
        fit, missing, rows = self.first, np.isnan(self.values), self.rows
        gapped = [n for n in range(len(missing)) if missing[list(self.structure.family(n))].any()]
        cases = np.where(missing.any(axis=0), rows.counts, 1)
        copies = np.ceil(cases * min(1, _MAX_IMPUTED_CASES / cases.sum())).astype(int)
        mass, squares = ((amount / copies).repeat(copies) for amount in (rows.mass, rows.squares))
        cells, is_set, missing = (
            a.repeat(copies, axis=1) for a in (self.cells, self.is_set, missing)
        )
        for seed in range(_IMPUTATIONS if gapped else 0):
            filled, families = fit.particles.fill(cells.T, is_set.T, seed).T, list(fit.families)
            for node in gapped:
                family = filled[list(self.structure.family(node))]
                used = ~(np.isnan(family).any(axis=0) | is_set[node])
                # Cells that were drawn from the model are no more evidence for it.
                if seen := mass @ (used & ~missing[node]):
                    share = seen / (mass @ used)
                    weights = share * mass[used], share * squares[used]
                    families[node] = self._fit(node, family[:, used], *weights)
            fit = replace(fit, families=families)
        return fit

    def _start(self, node: int) -> Family:
        """Also chooses the scale of a measurement."""
        members, mass = list(self.structure.family(node)), self.rows.mass
        parents, values = self.cells[members[:-1]], self.values[node]
        seen = ~np.isnan(values)
        used = seen & ~self.is_set[node] & ~np.isnan(parents).any(axis=0)
        if used.sum() < _LEAST_ROWS * len(members):  # as a start, gaps get other rows' values
            used = seen & ~self.is_set[node] if (seen & ~self.is_set[node]).any() else seen
            for cells in parents:
                gaps = np.isnan(cells)
                cells[gaps] = np.random.default_rng(0).choice(
                    cells[~gaps] if (~gaps).any() else [0], gaps.sum()
                )
        weights = mass[used], self.rows.squares[used]
        if self.structure.sizes[node]:
            return self._fit(node, np.vstack([parents, values])[:, used], *weights)
        if not seen.any():
            raise ValueError(f"Every cell of {self.structure.nodes[node]!r} is missing.")
        fits = []
        for scale in Scale.candidates(values[seen], mass[seen]):
            self.scales[node] = scale
            model = self._fit(node, np.vstack([parents, scale.standard(values)])[:, used], *weights)
            assert isinstance(model, Measured)
            fits.append((model.bic + mass[used] @ scale.log_slopes(values[used]), scale, model))
        bic, self.scales[node], model = max(fits, key=lambda fit: fit[0])
        self.cells[node] = self.scales[node].standard(values)
        if self.gaussian:
            line = _line_bic(self.values[members][:, used], mass[used])
            self.gaussian = bic < line and not self.scales[node].piles
        return model

    def _fit(self, node: int, cells: np.ndarray, mass: np.ndarray, squares: np.ndarray) -> Family:
        kinds = [self.kinds[member] for member in self.structure.family(node)]
        shape = [states for states, _ in kinds]
        if not shape[-1]:
            scale = self.scales[node]
            return fit_measured(cells, kinds, mass, scale.standard(np.array(scale.piles)))
        if not len(mass):
            return [Term((), np.zeros((1, shape[-1])))]
        if not 0 < math.prod(shape) <= _MAX_TABLE_CELLS:
            return fit_logits(cells, kinds, mass).terms
        counts, squares = (count(cells.astype(int), shape, weights) for weights in (mass, squares))
        return Smoother(counts, squares, kinds).table(counts)


def _line_bic(values: np.ndarray, mass: np.ndarray) -> float:
    """With the margin of two parameters more, since lines give exact answers, and quickly."""
    spreads = np.nanstd(values, axis=1, keepdims=True) + 1e-300
    cells = np.nan_to_num((values - np.nanmean(values, axis=1, keepdims=True)) / spreads)
    noise, cases = spreads[-1, 0] * fit_line(cells.T, mass, 0)[1], mass.sum()
    return (
        -cases * (math.log(noise) + math.log(math.tau * math.e) / 2)
        - (len(values) - 1) * math.log1p(cases) / 2
    )
