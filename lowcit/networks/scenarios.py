"""Answers for rows that may each stand in several ways, under a model of any kind.

A row has several *scenarios* if its past was simulated, or if it holds a number that lies between
two states. Values are the model's, as [node, row] or [node, row, scenario].
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.families import Family, Measured, Noise
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.mixed import MixedFit, Scale
from lowcit.networks.particles import Outcomes
from lowcit.networks.terms import Axis, Term

Model = DiscreteFit | GaussianFit | MixedFit

_EXACT_AT_ONCE = 512
"""The outcomes of so many scenarios are listed at a time, since each may have thousands."""
_DRAWN_AT_ONCE = 8_192
"""The same for simulated scenarios, which have far fewer."""
_LINE_ENDS = np.array([-1e4, 1e4])
"""In standard units. A term is level beyond its knots, so those of a line lie far out."""


class Scenarios(NamedTuple):
    rows: np.ndarray
    """Their places in the table that was asked about."""
    values: np.ndarray
    shares: np.ndarray
    """[row, scenario]: the probability of each."""
    previous: np.ndarray | None = None
    """[node, row, scenario]: where each wandering column stood at the step before."""
    drawn: bool = False
    """Whether they are many simulated ones, so that a rough answer for each will do."""

    @classmethod
    def single(
        cls, rows: np.ndarray, values: np.ndarray, previous: np.ndarray | None = None
    ) -> "Scenarios":
        previous = None if previous is None else previous[..., None]
        return cls(rows, values[..., None], np.ones((len(rows), 1)), previous)

    @property
    def flat(self) -> np.ndarray:
        """The values, with each scenario as a row."""
        return self.values.reshape(len(self.values), -1)

    def on(self, rows: np.ndarray | slice) -> "Scenarios":
        previous = None if self.previous is None else self.previous[:, rows]
        return Scenarios(
            self.rows[rows], self.values[:, rows], self.shares[rows], previous, self.drawn
        )

    def without(self, node: int) -> "Scenarios":
        values = self.values.copy()
        values[node] = np.nan
        return self._replace(values=values)

    def in_chunks(self) -> Iterator["Scenarios"]:
        """A few rows at a time, so that their outcomes fit into memory."""
        size = max((_DRAWN_AT_ONCE if self.drawn else _EXACT_AT_ONCE) // self.shares.shape[1], 1)
        for start in range(0, len(self.rows), size):
            yield self.on(slice(start, start + size))

    def between_states(self, nodes: list[int]) -> Iterator["Scenarios"]:
        """With whole codes for these nodes. A code of 2.3 is state 2 in 70%, and else state 3."""
        codes = self.values[nodes]
        fractions = np.nan_to_num(codes % 1)
        is_between = fractions.any(axis=(0, 2))
        if not is_between.any():
            yield self
            return
        yield self.on(~is_between)
        between = self.on(is_between)
        fractions = fractions[:, is_between]
        if self.drawn:
            bounds = np.random.default_rng(0).random(between.shares.shape)
        else:
            # A code goes up if its fraction passes a bound, so the fractions serve as bounds.
            sorted_fractions = np.sort(fractions[fractions.any(axis=(1, 2)), :, 0].T)
            bounds = np.pad(sorted_fractions, ((0, 0), (1, 0)))
            copies = np.zeros(bounds.shape[1], int)
            between = between._replace(
                values=between.values[..., copies],
                shares=np.diff(bounds, append=1),
                previous=None if between.previous is None else between.previous[..., copies],
            )
        between.values[nodes] = np.floor(between.values[nodes]) + (fractions > bounds)
        yield between

    def mean(self, answers: np.ndarray) -> np.ndarray:
        """From [row and scenario, answer] to [row, answer]."""
        by_scenario = answers.reshape(*self.shares.shape, -1)
        return np.asarray(np.einsum("rs,rsa->ra", self.shares, by_scenario))

    def outcomes(self, model: MixedFit, target: int) -> Outcomes:
        """The target's values as the model has them, and their weights: [row, scenario, any]."""
        pool_seed = 0 if self.drawn else None
        cells, weights = model.particles.outcomes(model.standard(self.flat), target, pool_seed)
        shape = (*self.shares.shape, -1)
        values = _original(model.scales[target], cells).reshape(shape)
        return Outcomes(values, weights.reshape(shape) * self.shares[..., None])


def draw(
    model: MixedFit, values: np.ndarray, is_set: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The values, with each missing one drawn given the others, of which some were set by hand."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    cells = model.particles.draw(model.standard(values), is_set.T, int(rng.integers(2**31)))
    return np.where(is_missing, list(map(_original, model.scales, cells.T)), values)


def as_mixed(model: Model) -> MixedFit:
    """The same distribution in the form that particles can draw from."""
    if isinstance(model, MixedFit):
        return model
    structure = model.structure
    if isinstance(model, DiscreteFit):
        return MixedFit(structure, [Scale()] * len(structure.nodes), list(model.tables.values()))
    scales = list(map(Scale, model.centre, model.scale))
    return MixedFit(structure, scales, list(map(_line_as_family, model.lines, model.noise)))


def _line_as_family(line: np.ndarray, noise: float) -> Family:
    slopes = [
        Term((Axis(parent, _LINE_ENDS),), slope * _LINE_ENDS[:, None])
        for parent, slope in enumerate(line[:-1])
    ]
    return Measured(
        piles=np.empty(0),
        logits=[],
        mean=[Term((), line[None, -1:]), *slopes],
        spread=[Term((), np.log([[noise]]))],
        noise=Noise(shares=np.ones(1), means=np.zeros(1), spreads=np.ones(1)),
        bic=0.0,
    )


def _original(scale: Scale, cells: np.ndarray) -> np.ndarray:
    """As in a predicted mean, the tail of an exponential ends not far beyond the fitted rows."""
    if scale.least:
        cells = np.minimum(cells, scale.standard(np.array(scale.most)))
    return scale.original(cells)
