"""The coefficients of a sum of terms, each with a normal prior whose variance is estimated.

A term's table is `basis @ coefficients @ loading`: the basis spreads features over the grid of
knots, and the loading spreads directions over the outputs. `regression` chooses the terms.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lowcit.networks.losses import Loss
from lowcit.networks.terms import Axis, Term, interpolation

_PRIOR_VARIANCES = 2.0 ** np.arange(-30, 7)
"""A term's prior variance is the best of these. In standard units they reach from no effect at all
to one that is hardly shrunk."""
_OPTIMISER_OPTIONS = {"gtol": 0.01, "ftol": 0, "maxiter": 100}
"""L-BFGS works in standard errors, so it stops within about a hundredth of one."""


class Block:
    """A term that is being fitted or considered, with coefficients as [feature, direction]."""

    def __init__(
        self, axes: tuple[Axis, ...], cells: np.ndarray, loss: Loss, way: int, surcharge: float
    ) -> None:
        self.axes = axes
        self.way = way
        """Which of the loss's loadings it has."""
        self.interpolation = interpolation(axes, cells)
        """[row, cell of the grid]"""
        self.variance = 1.0
        """The variance of each coefficient's prior."""
        self.gain = math.inf
        """The nats that the term adds to the log of the marginal likelihood, when last weighed."""
        self._loading = loss.loadings[way]
        self._surcharge = surcharge
        self._to_grid = self.interpolation.T
        self._is_diagonal = any(axis.basis is None for axis in axes)
        self._basis: Any
        if self._is_diagonal:
            self._basis = sparse.eye_array(self.interpolation.shape[1])
        else:
            self._basis = np.ones((1, 1))
            for axis in axes:
                self._basis = np.kron(self._basis, np.asarray(axis.basis))
        self.coefficients = np.zeros((self._basis.shape[1], len(self._loading)))
        self.information: np.ndarray = np.zeros(self.coefficients.shape)
        """Fisher's information about each coefficient, as of the last `align`."""
        self._aligned_weight = 0.0

    def values(self) -> np.ndarray:
        """The term's table, as [cell of the grid, output]."""
        return self._basis @ self.coefficients @ self._loading

    def gradient(self, grid_slopes: np.ndarray) -> np.ndarray:
        """The log-likelihood's slope by the coefficients, from that by the term's table."""
        return self._basis.T @ (grid_slopes @ self._loading.T)

    def align(self, row_weights: np.ndarray, direction_weights: np.ndarray) -> None:
        """Turn the features so that their information is diagonal, which leaves the prior alone."""
        if self._is_diagonal:
            spectrum = self._to_grid @ row_weights
        else:
            weighted = self.interpolation.copy()
            corners_in_a_row = weighted.indptr[1]
            weighted.data *= row_weights.repeat(corners_in_a_row)
            gram = self._basis.T @ (self._to_grid @ weighted).toarray() @ self._basis
            spectrum, rotation = np.linalg.eigh(gram)
            self._basis = self._basis @ rotation
            self.coefficients = rotation.T @ self.coefficients
        self.information = np.outer(spectrum.clip(min=0), direction_weights)
        self._aligned_weight = row_weights.sum()

    def rescale_information(self, row_weights: np.ndarray) -> None:
        """Follow a change in the sum of the rows' weights, which is far cheaper than `align`."""
        self.information *= row_weights.sum() / self._aligned_weight
        self._aligned_weight = row_weights.sum()

    def weigh(self, slopes: np.ndarray) -> np.ndarray:
        """Choose the prior's variance and set the gain, with the other terms held.

        Both come from Laplace's approximation. Returns the coefficients after Newton's step.
        """
        gradient_at_zero = self.gradient(self._to_grid @ slopes)
        gradient_at_zero = gradient_at_zero + self.information * self.coefficients
        variances = _PRIOR_VARIANCES[:, None]
        precisions = self.information.ravel() + 1 / variances
        fits = gradient_at_zero.ravel() ** 2 / precisions
        gains = (fits - np.log(precisions * variances)).sum(axis=1) / 2
        self.variance = _PRIOR_VARIANCES[gains.argmax()]
        self.gain = gains.max() - self._surcharge
        return gradient_at_zero / (self.information + 1 / self.variance)


class AdditiveFit:
    """A constant and the terms that have entered so far, with their sums in each row."""

    def __init__(self, cells: np.ndarray, loss: Loss) -> None:
        self.loss = loss
        self.degrees = float(len(loss.loadings[-1]))
        """The effective number of parameters."""
        self.entered: list[Block] = []
        self._cells = cells
        self._made: dict[tuple[int, ...], Block] = {}
        self._constant = self.block((), way=len(loss.loadings) - 1)
        self._move_to(np.tile(loss.start, (cells.shape[1], 1)))

    def terms(self) -> list[Term]:
        """The fitted terms, the constant first. They keep no basis, and nothing of the rows."""
        terms = [Term((), self.loss.start[None] + self._constant.values())]
        for block in self.entered:
            axes = tuple(Axis(axis.parent, axis.knots) for axis in block.axes)
            terms.append(Term(axes, block.values()))
        return terms

    def block(self, axes: tuple[Axis, ...], way: int, surcharge: float = 0) -> Block:
        """The one block on these axes with this loading. `surcharge` nats come off its gain."""
        key = (way, *map(id, axes))
        if key not in self._made:
            self._made[key] = Block(axes, self._cells, self.loss, way, surcharge)
        return self._made[key]

    def information(self, way: int) -> tuple[np.ndarray, np.ndarray]:
        """`Loss.information` at the present sums."""
        if way not in self._information:
            self._information[way] = self.loss.information(self._sums, self.loss.loadings[way])
        return self._information[way]

    def offer(self, rivals: Sequence[Block], least_gain: float) -> None:
        """Let the best of these terms enter, if it gains so many nats."""
        proposals = {}
        for block in rivals:
            if block in self.entered:
                continue
            row_weights, direction_weights = self.information(block.way)
            # Most terms are far from entering, and for those the last alignment will do.
            if block.gain > least_gain / 2:
                block.align(row_weights, direction_weights)
            block.rescale_information(row_weights)
            proposals[block] = block.weigh(self.slopes)
        best = max(proposals, key=lambda block: block.gain, default=None)
        if best is None or best.gain < least_gain:
            return
        self._enter(best, proposals[best])

    def optimise(self) -> None:
        """Fit all the coefficients together, and then each term's variance."""
        # Importing this is slow, and a session that fits no network should not wait for it.
        from scipy.optimize import minimize

        blocks = [self._constant, *self.entered]
        for block in blocks:
            self._align(block)
        posterior = _JointPosterior(blocks, self.loss)
        solution = minimize(
            posterior.objective,
            posterior.present_point(),
            jac=True,
            method="L-BFGS-B",
            options=_OPTIMISER_OPTIONS,
        )
        sums = posterior.move_to(solution.x)
        self.degrees = posterior.degrees()
        self.loss.rescale(sums, self.degrees)
        self._move_to(sums)
        for block in self.entered:
            self._align(block)
            block.weigh(self.slopes)

    def _align(self, block: Block) -> None:
        row_weights, direction_weights = self.information(block.way)
        block.align(row_weights, direction_weights)

    def _enter(self, block: Block, newton_step: np.ndarray) -> None:
        """Add a term. Newton's step may overshoot, so it is halved until it helps."""
        for share in 0.5 ** np.arange(10):
            block.coefficients = share * newton_step
            sums = self._sums + block.interpolation @ block.values()
            loss_value, _ = self.loss.evaluate(sums)
            if loss_value < self._loss_value:
                break
        self.entered.append(block)
        self._move_to(sums)

    def _move_to(self, sums: np.ndarray) -> None:
        self._sums = sums
        self._loss_value, self.slopes = self.loss.evaluate(sums)
        self._information: dict[int, tuple[np.ndarray, np.ndarray]] = {}


class _JointPosterior:
    """The posterior of some aligned blocks' coefficients, as a function of one vector.

    A point holds each coefficient in units of its standard error, so that the optimiser sees about
    the same curvature in every direction.
    """

    def __init__(self, blocks: list[Block], loss: Loss) -> None:
        self._blocks = blocks
        self._loss = loss
        self._interpolation = sparse.hstack([block.interpolation for block in blocks], format="csr")
        self._to_grids = self._interpolation.T
        self._grid_splits = np.cumsum([block.interpolation.shape[1] for block in blocks])[:-1]
        sizes = [block.coefficients.size for block in blocks]
        self._point_splits = np.cumsum(sizes)[:-1]
        self._prior_precisions = np.repeat([1 / block.variance for block in blocks], sizes)
        information = np.concatenate([block.information.ravel() for block in blocks])
        self._errors = (self._prior_precisions + information) ** -0.5

    def present_point(self) -> np.ndarray:
        return np.concatenate([block.coefficients.ravel() for block in self._blocks]) / self._errors

    def degrees(self) -> float:
        """The effective number of parameters: each counts as far as the rows decide it."""
        return float((1 - self._prior_precisions * self._errors**2).sum())

    def move_to(self, point: np.ndarray) -> np.ndarray:
        """Give the blocks the coefficients of this point; returns the sums in each row."""
        parts = np.split(point * self._errors, self._point_splits)
        for block, part in zip(self._blocks, parts, strict=True):
            block.coefficients = part.reshape(block.coefficients.shape)
        tables = np.vstack([block.values() for block in self._blocks])
        return self._loss.start + self._interpolation @ tables

    def objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log of the posterior, and its gradient."""
        loss_value, slopes = self._loss.evaluate(self.move_to(point))
        grid_slopes = np.split(self._to_grids @ slopes, self._grid_splits)
        gradients = [
            block.gradient(part).ravel()
            for block, part in zip(self._blocks, grid_slopes, strict=True)
        ]
        shrinkage = self._prior_precisions * point * self._errors
        penalty = shrinkage @ (point * self._errors) / 2
        return loss_value + penalty, (shrinkage - np.concatenate(gradients)) * self._errors
