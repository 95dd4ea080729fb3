"""A network of states and measurements, in which each family has the model that suits it.

Values are [node, row]: codes, or measurements in their own units. Cells are the same on each node's
`Scale`. Both are NaN where missing.
"""

import math
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowcit.data.bins import Bins
from lowcit.data.design import Design
from lowcit.networks.discrete import DiscreteFit, fit_tables
from lowcit.networks.families import (
    Family,
    LogitFitter,
    Measured,
    MeasuredFitter,
    Offset,
    bic_penalty,
    find_piles,
    thin,
)
from lowcit.networks.gaussian import fit_line
from lowcit.networks.particles import Particles
from lowcit.networks.schema import Coding
from lowcit.networks.smoothing import Smoother
from lowcit.networks.structure import Structure, count
from lowcit.networks.terms import Axis, ColumnKind, Term
from lowcit.support.workers import ONE_THREAD, Workers

_MAX_SMOOTHED_CELLS = 2**16
"""A family of states whose table has more cells gets a regression alone, as most would be empty."""
_IMPUTATIONS = 4
"""Stochastic EM takes at most so many steps. They are few, as each fits families again."""
_SETTLED_SHARE = 0.01
"""Each step shrinks a family's distance from the end by about the share of its rows with gaps. It
takes part in as many last steps as bring the distance down to this."""
_MOST_GAPS_FOR_KEPT_TERMS = 0.2
"""If a larger share of a family's rows has gaps, its terms are chosen again, on all the rows."""
_MAX_ROWS_OF_A_START = 4000
"""The first fit of such a family only starts the draws off, and so takes at most so many rows."""
_MAX_ROWS_BEFORE_THE_LAST_FIT = 20_000
"""Only a family's last fit takes more rows. A term that so many do not show is worth about a
thousandth of a nat in a row."""
_MAX_CELLS_OF_A_FIRST_FIT = 2**19
"""Its rows times the child's states are at most so many, since choosing terms takes many passes."""
_MAX_IMPUTED_CASES = 20_000
"""A row with gaps is drawn once for each case that it counts, or less often past so many cases."""
_LEAST_SKEW_FOR_LOGS = 0.5
"""Logarithms are tried only on a column with more skewness, since trying doubles the work."""
_LEAST_ROWS_PER_MEMBER = 10
"""With fewer complete rows for each member, a family's first fit uses incomplete rows too."""
SIMULATED_ROWS = 100_000
"""The tables for pgmpy are fitted to so many drawn rows, so that the draws add little noise."""


class Scale(NamedTuple):
    """From a measurement's own units to standard ones, perhaps through its logarithm."""

    centre: float = 0.0
    spread: float = 1.0
    least: float = 0.0
    """If positive, logarithms are taken, and below this value their tangent."""
    most: float = math.inf
    """Under logarithms, a larger value counts as this in a predicted mean."""
    piles: tuple[float, ...] = ()
    """The values that have a probability, not a density."""

    @classmethod
    def candidates(cls, values: np.ndarray, mass: np.ndarray) -> list["Scale"]:
        """The plain scale, and that of logarithms if the values are positive and skewed."""
        piles = tuple(find_piles(values, mass))
        most = 2 * values.max()
        off_piles = ~np.isin(values, piles)
        values = values[off_piles]
        shares = mass[off_piles] / mass[off_piles].sum()

        def standardising(numbers: np.ndarray, least: float) -> Scale:
            centre = shares @ numbers
            spread = math.sqrt(shares @ (numbers - centre) ** 2)
            if not spread > 1e-14 * abs(centre):
                spread = 1  # Only rounding varies.
            return cls(centre=centre, spread=spread, least=least, most=most, piles=piles)

        plain = standardising(values, least=0)
        if values.min() > 0 and shares @ plain.standard(values) ** 3 > _LEAST_SKEW_FOR_LOGS:
            return [plain, standardising(np.log(values), least=values.min() / 2)]
        return [plain]

    def standard(self, values: np.ndarray) -> np.ndarray:
        if self.least:
            tangent_below = np.minimum(values / self.least - 1, 0)
            values = np.log(np.maximum(values, self.least)) + tangent_below
        return (values - self.centre) / self.spread

    def original(self, cells: np.ndarray) -> np.ndarray:
        """The inverse of `standard`."""
        values = self.centre + self.spread * cells
        if not self.least:
            return values
        floor = math.log(self.least)
        return np.exp(values.clip(min=floor)) * (1 + (values - floor).clip(max=0))

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        """The log of the derivative of `standard`; 0 for a missing cell, and on a pile."""
        if self.least:
            slopes = -np.log(self.spread * np.maximum(values, self.least))
        else:
            slopes = -np.log(self.spread)
        return np.where(np.isnan(values) | np.isin(values, self.piles), 0, slopes)


@dataclass(frozen=True)
class MixedFit:
    """A scale and a family for each node. A node with states has the scale that changes nothing."""

    structure: Structure
    """In topological order, with 0 for the size of a measurement."""
    scales: list[Scale]
    families: list[Family]

    @cached_property
    def particles(self) -> Particles:
        return Particles(self.structure, self.families)

    def standard(self, values: np.ndarray) -> np.ndarray:
        """The cells of these values, as [row, node]."""
        return np.array(list(map(Scale.standard, self.scales, values))).T

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray) -> np.ndarray:
        """For each row, the log-density of the cells that are observed and not set."""
        scored = np.where(is_set, np.nan, values)
        log_jacobian = sum(map(Scale.log_slopes, self.scales, scored))
        return self.particles.log_likelihoods(self.standard(values), is_set.T) + log_jacobian

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """A target's probabilities as [row, state], or a column of its means."""
        scale = self.scales[target]
        cells = self.standard(values)
        if not scale.least:
            return scale.original(self.particles.expect(cells, target))
        # Without a ceiling, the mean of an exponential would hang on a tail where no row was seen.
        floor, ceiling = scale.standard(np.array([scale.least, scale.most]))
        ratios = self.particles.expect(
            cells, target, growth=scale.spread, floor=floor, ceiling=ceiling
        )
        return math.exp(scale.centre) * ratios

    def binned(
        self, codings: Mapping[Hashable, Coding], workers: Workers = ONE_THREAD
    ) -> DiscreteFit:
        """Tables that are fitted to rows drawn from this network."""
        drawn = self.particles.simulate(SIMULATED_ROWS).T
        return tables_of_draws(self.structure, codings, drawn, self._original, workers=workers)

    def _original(self, node: int, values: np.ndarray) -> np.ndarray:
        return self.scales[node].original(values)


def tables_of_draws(
    structure: Structure,
    codings: Mapping[Hashable, Coding],
    drawn: np.ndarray,
    original: Callable[[int, np.ndarray], np.ndarray],
    smoothed: bool = True,
    workers: Workers = ONE_THREAD,
) -> DiscreteFit:
    """Bin the draws, which are [node, row], in place, and fit tables to them.

    `original` gives a node's drawn values in the table's own units, in which its bins are cut.
    """
    for node, label in enumerate(structure.nodes):
        coding = codings[label]
        if isinstance(coding, Bins) and not structure.sizes[node]:
            drawn[node] = coding.cuts.searchsorted(original(node, drawn[node]))
    rows = Design(np.ones(drawn.shape[1]), None, {})
    return fit_tables(structure, codings, drawn.astype(np.int32), rows, smoothed, workers=workers)


class _CopiedRows(NamedTuple):
    """The rows of stochastic EM, in which one with gaps is repeated to get several draws."""

    cells: np.ndarray
    is_set: np.ndarray
    mass: np.ndarray
    squares: np.ndarray

    def thinned(self, most_rows: int) -> "_CopiedRows":
        drawn, mass = thin(self.mass, most_rows)
        return _CopiedRows(
            cells=self.cells.take(drawn, axis=1),
            is_set=self.is_set.take(drawn, axis=1),
            mass=mass,
            squares=self.squares[drawn] * (mass / self.mass[drawn]),
        )


class _StatesFitter:
    """A smoothed table if the parents have few states, and else the terms of the logits."""

    def __init__(self, kinds: list[ColumnKind]) -> None:
        self._kinds = kinds
        self._logits = LogitFitter(kinds)
        self._smoother: Smoother | None = None
        self._tuned_cases = 0.0

    def fit(self, cells: np.ndarray, mass: np.ndarray, squares: np.ndarray) -> Family:
        shape = [kind.states for kind in self._kinds]
        if not len(mass):
            return [Term((), np.zeros((1, shape[-1])))]  # With no rows, all states are alike.
        has_measured_parent = 0 in shape
        if has_measured_parent or math.prod(shape) > _MAX_SMOOTHED_CELLS:
            return self._logits.fit(cells, mass).terms
        codes = cells.astype(int)
        counts = count(codes, shape, mass)
        # The smoothing that suits a sample is too much for twice the rows.
        if self._smoother is None or mass.sum() > 2 * self._tuned_cases:
            self._tuned_cases = mass.sum()
            self._smoother = Smoother(counts, count(codes, shape, squares), self._kinds)
        return self._smoother.table(counts)


class MixedFitter:
    """Fits each family to the rows that are complete for it; `finish` then uses those with gaps.

    The `offsets` of some measurements are in the units of the values.
    """

    def __init__(
        self,
        structure: Structure,
        ordered: list[bool],
        values: np.ndarray,
        rows: Design,
        offsets: Mapping[int, Offset],
        workers: Workers = ONE_THREAD,
    ) -> None:
        self._workers = workers
        self._offsets = offsets
        # An offset is straight between its knots, and would not be so in logarithms.
        self._kept_plain = {member for node in offsets for member in structure.family(node)}
        self._structure = structure
        self._kinds = list(map(ColumnKind, structure.sizes, ordered))
        # The rows go in an order of their content, so that the draws do not depend on the table's.
        order = np.lexsort([rows.mass, *values])
        order = order[rows.mass[order] > 0]
        self._values = values.take(order, axis=1)
        self._rows = rows.on(order)
        self._is_set = np.ascontiguousarray(self._rows.mask(structure.nodes).T)
        # A measurement's scale is chosen with its first fit, for which its children's wait.
        self._scales = [Scale()] * len(values)
        self._cells = self._values.copy()
        self._has_scale = [threading.Event() for _ in values]
        self._fitters: dict[int, _StatesFitter | MeasuredFitter] = {}
        self._gap_shares = [self._gap_share(node) for node in range(len(values))]
        self.gaussian = not (any(structure.sizes) or offsets)
        """Whether no family does better, by BIC, than a line with normal noise."""
        self._first_families = workers.map(self._fit_first, range(len(values)), "Fitting columns")

    def finish(self) -> MixedFit:
        """Stochastic EM, which is unbiased where cells are missing at random."""
        fit = MixedFit(self._structure, self._scales, self._first_families)
        steps = list(map(_steps_needed, self._gap_shares))
        for node, needed in enumerate(steps):
            if not needed and len(self._rows.mass) > self._most_first_rows(node):
                steps[node] = 1
        if not any(steps):
            return fit
        every_row = self._copied_rows()
        sample = every_row.thinned(_MAX_ROWS_BEFORE_THE_LAST_FIT)
        for steps_left in range(max(steps), 0, -1):
            nodes = [node for node, needed in enumerate(steps) if needed >= steps_left]
            for node in nodes:
                # By its second step, the cells were drawn from a model that had seen all the rows.
                if self._chooses_again(node) and steps[node] == steps_left + 1:
                    self._forget_terms(node)
            rows = every_row if steps_left == 1 else sample
            fit = self._step(fit, nodes, rows, seed=steps_left)
        return fit

    def _step(self, fit: MixedFit, nodes: list[int], rows: _CopiedRows, seed: int) -> MixedFit:
        """Fill the gaps, and fit these families again."""
        filled = fit.particles.fill(rows.cells.T, rows.is_set.T, seed)
        filled = np.ascontiguousarray(filled.T)
        families = list(fit.families)

        def refit(node: int) -> None:
            families[node] = self._refit(node, families[node], filled, rows)

        self._workers.map(refit, nodes, "Fitting rows with gaps")
        return replace(fit, families=families)

    def _gap_share(self, node: int) -> float:
        """The share of the mass in which a family has a gap."""
        has_gap = np.isnan(self._values[self._members(node)]).any(axis=0)
        return float(self._rows.mass @ has_gap / self._rows.mass.sum())

    def _chooses_again(self, node: int) -> bool:
        return self._gap_shares[node] > _MOST_GAPS_FOR_KEPT_TERMS

    def _forget_terms(self, node: int) -> None:
        if self._kinds[node].states:
            self._fitters[node] = _StatesFitter(self._kinds_of(node))
        else:
            self._fitters[node] = self._measured_fitter(node, self._scales[node])

    def _measured_fitter(self, node: int, scale: Scale) -> MeasuredFitter:
        piles = scale.standard(np.array(scale.piles))
        # A baseline was fitted to all the rows, and so says too little of those off the piles.
        has_offset = node in self._offsets and not scale.piles
        offset = self._standard_offset(node, scale) if has_offset else Offset()
        return MeasuredFitter(self._kinds_of(node), piles, offset)

    def _standard_offset(self, node: int, scale: Scale) -> Offset:
        """On the parents' scales and on this one."""
        parent_scales = [self._scales[parent] for parent in self._structure.parents[node]]

        def standard(term: Term, unit: float) -> Term:
            axes = [
                Axis(axis.parent, parent_scales[axis.parent].standard(axis.knots))
                for axis in term.axes
            ]
            return Term(tuple(axes), term.values / unit)

        given = self._offsets[node]
        centring = Term((), np.array([[-scale.centre]]))
        return given._replace(
            mean=[standard(term, scale.spread) for term in (centring, *given.mean)],
            spread=[standard(term, 1) for term in given.spread],
        )

    def _kinds_of(self, node: int) -> list[ColumnKind]:
        return [self._kinds[member] for member in self._members(node)]

    def _members(self, node: int) -> list[int]:
        return list(self._structure.family(node))

    def _fit_first(self, node: int) -> Family:
        """Fit a family before any cell is imputed. For a measurement, also choose the scale."""
        try:
            # The tasks start in topological order, so each parent's is running or done.
            for parent in self._structure.parents[node]:
                if not self._kinds[parent].states:
                    self._has_scale[parent].wait()
            parents, is_used = self._first_rows(node)
            used = np.flatnonzero(is_used)
            drawn, mass = thin(self._rows.mass[used], self._most_first_rows(node))
            used = used[drawn]
            parents = parents.take(used, axis=1)
            if self._kinds[node].states:
                return self._fit_first_states(node, parents, used, mass)
            return self._fit_first_measured(node, parents, used, mass)
        finally:
            self._has_scale[node].set()

    def _most_first_rows(self, node: int) -> int:
        # Among measurements alone, the first fits also decide whether lines will do.
        if self._chooses_again(node) and any(self._structure.sizes):
            return _MAX_ROWS_OF_A_START
        outputs = max(self._kinds[node].states, 1)
        return min(_MAX_ROWS_BEFORE_THE_LAST_FIT, _MAX_CELLS_OF_A_FIRST_FIT // outputs)

    def _fit_first_states(
        self, node: int, parents: np.ndarray, used: np.ndarray, mass: np.ndarray
    ) -> Family:
        fitter = _StatesFitter(self._kinds_of(node))
        self._fitters[node] = fitter
        cells = np.vstack([parents, self._values[node, used]])
        squares = self._rows.squares[used] * (mass / self._rows.mass[used])
        return fitter.fit(cells, mass, squares)

    def _fit_first_measured(
        self, node: int, parents: np.ndarray, used: np.ndarray, mass: np.ndarray
    ) -> Measured:
        """Of the scales, take that on which the BIC in the column's own units is best."""
        seen = ~np.isnan(self._values[node])
        if not seen.any():
            raise ValueError(f"Every cell of {self._structure.nodes[node]!r} is missing.")
        values = self._values[node, used]
        fits = []
        scales = Scale.candidates(self._values[node, seen], self._rows.mass[seen])
        for scale in scales[:1] if node in self._kept_plain else scales:
            fitter = self._measured_fitter(node, scale)
            density = fitter.fit_density(np.vstack([parents, scale.standard(values)]), mass)
            fits.append((density.bic + mass @ scale.log_slopes(values), scale, fitter, density))
        bic, scale, fitter, density = max(fits, key=lambda fit: fit[0])
        self._fitters[node] = fitter
        self._scales[node] = scale
        self._cells[node] = scale.standard(self._values[node])
        self._has_scale[node].set()
        if self.gaussian:
            line_bic = _line_bic(self._values[self._members(node)][:, used], mass)
            if scale.piles or not bic < line_bic:
                self.gaussian = False
        return fitter.with_logits(density, np.vstack([parents, scale.standard(values)]), mass)

    def _first_rows(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The parents' cells, and which rows a family's first fit uses."""
        members = self._members(node)
        parents = self._cells[members[:-1]]
        seen = ~np.isnan(self._values[node])
        observed = seen & ~self._is_set[node]
        complete = observed & ~np.isnan(parents).any(axis=0)
        if complete.sum() >= _LEAST_ROWS_PER_MEMBER * len(members):
            return parents, complete
        # As a start, the parents' gaps get other rows' values.
        for cells in parents:
            gaps = np.isnan(cells)
            donors = [0] if gaps.all() else cells[~gaps]
            cells[gaps] = np.random.default_rng(0).choice(donors, gaps.sum())
        return parents, observed if observed.any() else seen

    def _copied_rows(self) -> _CopiedRows:
        cases = np.where(np.isnan(self._values).any(axis=0), self._rows.counts, 1)
        copies = np.ceil(cases * min(1, _MAX_IMPUTED_CASES / cases.sum())).astype(int)
        return _CopiedRows(
            cells=self._cells.repeat(copies, axis=1),
            is_set=self._is_set.repeat(copies, axis=1),
            mass=(self._rows.mass / copies).repeat(copies),
            squares=(self._rows.squares / copies).repeat(copies),
        )

    def _refit(self, node: int, previous: Family, filled: np.ndarray, rows: _CopiedRows) -> Family:
        """Fit a family to the rows as they were filled in, if its child was seen in any."""
        cells = filled[self._members(node)]
        used = ~(np.isnan(cells).any(axis=0) | rows.is_set[node])
        observed_mass = rows.mass @ (used & ~np.isnan(rows.cells[node]))
        if not observed_mass:
            return previous
        # Cells that were drawn from the model are no more evidence for it.
        share = observed_mass / (rows.mass @ used)
        mass = share * rows.mass[used]
        cells = cells.compress(used, axis=1)
        fitter = self._fitters[node]
        if isinstance(fitter, _StatesFitter):
            return fitter.fit(cells, mass, share * rows.squares[used])
        return fitter.with_logits(fitter.fit_density(cells, mass), cells, mass)


def _steps_needed(gap_share: float) -> int:
    """The steps of stochastic EM for a family, whose first fit left out this share of the rows."""
    if not gap_share:
        return 0
    steps = 1
    while steps < _IMPUTATIONS and gap_share ** (steps + 1) > _SETTLED_SHARE:
        steps += 1
    return steps


def _line_bic(values: np.ndarray, mass: np.ndarray) -> float:
    """The BIC of a line with normal noise, for a family's values with the child last.

    Its intercept and noise go free of charge, since lines give exact answers, and quickly.
    """
    spreads = np.nanstd(values, axis=1, keepdims=True) + 1e-300
    cells = np.nan_to_num((values - np.nanmean(values, axis=1, keepdims=True)) / spreads)
    _, standard_noise = fit_line(cells.T, mass)
    noise = spreads[-1, 0] * standard_noise
    cases = mass.sum()
    log_likelihood = -cases * (math.log(noise) + math.log(math.tau * math.e) / 2)
    return log_likelihood - bic_penalty(len(values) - 1, cases)
