"""One term of a regression while it is being weighed or fitted.

A term's table is `basis @ coefficients`, which a `Way` spreads over the outputs. The coefficients
are [feature, direction], and have a normal prior whose variance is estimated from the rows.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from lowcit.networks._term_kernels import weigh_variances
from lowcit.networks.losses import Information, Way
from lowcit.networks.terms import Axis, Interpolation, Reading, Term

_PRIOR_VARIANCES = 2.0 ** np.arange(-30, 7)
"""A term's prior variance is the best of these. In standard units they reach from no effect at all
to one that is hardly shrunk."""


class Choice(NamedTuple):
    """What a later fit needs to start from a block. It holds nothing of the rows."""

    axes: tuple[Axis, ...]
    way: int
    variance: float
    coefficients: np.ndarray


class Block:
    """A term on one or two axes. `surcharge` nats come off its gain."""

    def __init__(
        self, readings: tuple[Reading, ...], way: int, directions: int, surcharge: float = 0
    ) -> None:
        self.way = way
        """Which of the loss's ways it moves the outputs in."""
        self.variance = 1.0
        """The variance of each coefficient's prior."""
        self.gain = math.inf
        """The nats that the term adds to the log of the marginal likelihood, when last weighed."""
        self.basis = _product_basis([reading.basis for reading in readings])
        """[cell of `interpolation`, feature], or None for a feature in each cell."""
        self.corners = math.prod(len(reading.interpolation.offsets) for reading in readings)
        size = readings[0].interpolation.size if self.basis is None else self.basis.shape[1]
        self.coefficients = np.zeros((size, directions))
        self.feature_information = np.zeros(size)
        """The rows' information about each feature, as of the last `align`."""
        self._readings = readings
        self._surcharge = surcharge
        self._aligned_to: np.ndarray | None = None
        self._spectrum = np.zeros(size)
        self._rotation: np.ndarray | None = None
        self._aligned_weight = 1.0

    def interpolation(self) -> Interpolation:
        """That of a product is made anew, as keeping those of all the pairs takes much memory."""
        return reduce(Interpolation.times, [reading.interpolation for reading in self._readings])

    def choice(self) -> Choice:
        axes = tuple(reading.axis for reading in self._readings)
        return Choice(axes, self.way, self.variance, self.coefficients)

    def term(self, way: Way) -> Term:
        """The fitted term, which keeps no basis and nothing of the rows."""
        axes = [reading.axis for reading in self._readings]
        basis = _product_basis([axis.basis for axis in axes])
        table = self.coefficients if basis is None else basis @ self.coefficients
        bare_axes = tuple(Axis(axis.parent, axis.knots) for axis in axes)
        return Term(bare_axes, np.ascontiguousarray(way.to_outputs(table.T).T, float))

    def add_moves(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        """Add to `out`, as [direction, row], what the term is under these coefficients."""
        table = coefficients if self.basis is None else self.basis @ coefficients
        self.interpolation().add_readings(table, out)

    def write_features(self, chosen: np.ndarray, out: np.ndarray) -> None:
        """Write some of the features to `out`, which is [feature, row] and all zeros."""
        assert self.basis is not None
        if len(self._readings) == 1:
            self.interpolation().add_readings(self.basis[:, chosen], out)
            return
        firsts, seconds = (reading.features for reading in self._readings)
        for feature, line in zip(chosen.tolist(), out, strict=True):
            first, second = divmod(feature, len(seconds))
            np.multiply(firsts[first], seconds[second], out=line)

    def gradient(self, slopes: np.ndarray) -> np.ndarray:
        """The log-likelihood's slope by the coefficients, from that by [row, direction]."""
        by_cell = self.interpolation().totals(slopes)
        return by_cell if self.basis is None else self.basis.T @ by_cell

    def align(self, row_weights: np.ndarray) -> None:
        """Find the turn of the features that makes their information diagonal."""
        if row_weights is self._aligned_to:
            return
        self._aligned_to = row_weights
        self._aligned_weight = float(row_weights.sum())
        if self.basis is None:
            self._spectrum = self.interpolation().totals(row_weights[:, None])[:, 0].astype(float)
            self.feature_information = self._spectrum
            return
        gram = self.basis.T @ self.interpolation().gram(row_weights) @ self.basis
        self.feature_information = gram.diagonal()
        if len(gram) == 1:
            self._spectrum = gram[0]
        else:
            spectrum, self._rotation = np.linalg.eigh(gram)
            self._spectrum = np.maximum(spectrum, 0)

    def degrees(self, information: Information) -> float:
        """The effective number of parameters: each counts as far as the rows decide it."""
        ratios = self._information(information) * self.variance
        return float((ratios / (1 + ratios)).sum())

    def newton_step(self, gradient: np.ndarray, information: Information) -> np.ndarray:
        """The step that this gradient of the log-posterior asks for, with the other terms held."""
        precisions = self._information(information) + 1 / self.variance
        step = self._turned(gradient) / precisions
        return step if self._rotation is None else self._rotation @ step

    def weigh(self, gradient: np.ndarray, information: Information) -> None:
        """Choose the prior's variance and set the gain, by Laplace with the other terms held."""
        curvatures = self._information(information)
        gradient_at_zero = self._turned(gradient) + curvatures * self._turned(self.coefficients)
        gains = np.zeros(len(_PRIOR_VARIANCES))
        scratch = np.ones(len(_PRIOR_VARIANCES))
        weigh_variances(
            gradient_at_zero.ravel(), curvatures.ravel(), _PRIOR_VARIANCES, scratch, gains
        )
        best = gains.argmax()
        self.variance = float(_PRIOR_VARIANCES[best])
        self.gain = gains[best] - self._surcharge

    def _turned(self, values: np.ndarray) -> np.ndarray:
        return values if self._rotation is None else self._rotation.T @ values

    def _information(self, information: Information) -> np.ndarray:
        """About each turned coefficient. Since `align`, only the sum of the weights is followed."""
        growth = information.total / self._aligned_weight
        return self._spectrum[:, None] * (growth * information.directions)


def _product_basis(bases: list[np.ndarray | None]) -> np.ndarray | None:
    """The Kronecker product of one or two bases. An axis without a basis is never one of two."""
    if len(bases) == 1:
        return bases[0]
    first, second = bases
    assert first is not None and second is not None
    product = first[:, None, :, None] * second[None, :, None, :]
    return product.reshape(len(first) * len(second), -1)
