"""A column's regression on its parents, with the terms that its rows support.

Every parent has a line or an effect for each state. Curves, steps and products enter where they
raise the marginal likelihood. Each term's coefficients have a normal prior, whose variance is
estimated from the rows (empirical Bayes), so the effects of a rare state shrink towards none.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from lowcit.networks.losses import Loss
from lowcit.networks.terms import MAX_DENSE_STATES, Axis, Parent, Term, interpolation

_VARIANCES = 2.0 ** np.arange(-30, 7)
_ENTRY_NATS = 2.0
"""What a term must gain, beyond the log of the number of terms that it was picked from."""
_MAX_ROUNDS = 8
_MAX_PRODUCT_CELLS = 2 * MAX_DENSE_STATES
_MAX_PRODUCT_PARENTS = 10


class Regression(NamedTuple):
    terms: list[Term]
    degrees: float
    """The effective number of parameters."""


def regress(
    cells: np.ndarray, kinds: Sequence[tuple[int, bool]], loss: Loss, *, fine: bool = True
) -> Regression:
    """`kinds` has each parent's states (0 for a measurement) and whether it has an order.

    Unless `fine`, there are no steps or products, and a parent acts only if the rows show it.
    """
    varied = np.flatnonzero(np.ptp(cells, axis=1) > 0).tolist()
    parents = [Parent(at, cells, loss.mass, *kinds[at]) for at in varied]
    fit = _Fit(cells, loss)
    if fine:
        for parent in parents:
            fit.blocks.append(fit.block((parent.plain,), 0))
        fit.optimise()
    for _ in range(_MAX_ROUNDS if parents else 0):
        entered = [fit.offer(*rivals) for rivals in _candidates(parents, fit, fine)]
        fit.optimise()
        if not any(entered):
            break
    terms = [Term((), loss.start[None] + fit.blocks[0].values())]
    terms += [Term(tuple(Axis(*a[:2]) for a in b.axes), b.values()) for b in fit.blocks[1:]]
    return Regression(terms, fit.degrees)


def _candidates(
    parents: list[Parent], fit: "_Fit", fine: bool
) -> Iterator[tuple[list["_Block"], float]]:
    """Groups of rival terms, each with the nats that the best of them must gain."""
    ways = range(len(fit.loss.loadings))
    for parent, way in itertools.product(parents, ways):
        yield [fit.block((parent.plain,), way)], _ENTRY_NATS
        if parent.states:
            yield [fit.block((parent.rich,), way)], _ENTRY_NATS
            continue
        rivals = [fit.block((parent.curve,), way)]
        if fine:
            weights, scales = fit.information(way)
            slopes = fit.slopes @ fit.loss.loadings[way].T / np.sqrt(scales)
            if step := parent.step(slopes, weights):
                rivals.append(fit.block((step,), way, surcharge=math.log(parent.cases) / 2))
        yield rivals, _ENTRY_NATS
    mains = zip(parents, fit.blocks[1:], strict=False) if fine else ()
    strongest = [parent for parent, _ in sorted(mains, key=lambda main: -main[1].gain)]
    pairs = list(itertools.combinations(strongest[:_MAX_PRODUCT_PARENTS], 2))
    for a, b in pairs:
        products = [(a.plain, b.plain), (a.rich, b.rich)]
        rivals = [
            fit.block(axes, way)
            for axes, way in itertools.product(products, ways)
            if len(axes[0].knots) * len(axes[1].knots) <= _MAX_PRODUCT_CELLS
        ]
        yield list(dict.fromkeys(rivals)), _ENTRY_NATS + math.log(len(pairs))


class _Block:
    """A term that is being fitted, with coefficients as [feature, direction]."""

    def __init__(
        self,
        axes: tuple[Axis, ...],
        cells: np.ndarray,
        loading: np.ndarray,
        way: int,
        surcharge: float,
    ) -> None:
        self.axes, self.loading, self.way, self.surcharge = axes, loading, way, surcharge
        self.reading = interpolation(axes, cells)
        self.writing = self.reading.T
        self.diagonal = any(axis.basis is None for axis in axes)
        self.basis: Any = (
            sparse.eye_array(self.reading.shape[1]) if self.diagonal else np.ones((1, 1))
        )
        for axis in () if self.diagonal else axes:
            self.basis = np.kron(self.basis, np.asarray(axis.basis))
        self.coefficients = np.zeros((self.basis.shape[1], len(loading)))
        self.variance, self.gain = 1.0, math.inf

    def values(self, coefficients: np.ndarray | None = None) -> np.ndarray:
        return (
            self.basis
            @ (self.coefficients if coefficients is None else coefficients)
            @ self.loading
        )

    def pull(self, slopes: np.ndarray) -> np.ndarray:
        """The log-likelihood's slope by the coefficients, from that by the term's values."""
        return self.basis.T @ (slopes @ self.loading.T)

    def align(self, weights: np.ndarray, scales: np.ndarray) -> None:
        """Turn the features so that their information is diagonal, which leaves the prior alone."""
        if self.diagonal:
            spectrum = self.writing @ weights
        else:
            weighted = self.reading.copy()
            weighted.data *= weights.repeat(weighted.indptr[1])
            gram = self.basis.T @ (self.writing @ weighted).toarray() @ self.basis
            spectrum, turn = np.linalg.eigh(gram)
            self.basis, self.coefficients = self.basis @ turn, turn.T @ self.coefficients
        self.information, self.total = np.outer(spectrum.clip(0), scales), weights.sum()

    def weigh(self, slopes: np.ndarray) -> np.ndarray:
        """Choose the prior's variance, with the other terms held; returns the best coefficients."""
        pull = self.pull(self.writing @ slopes) + self.information * self.coefficients
        precisions = self.information.ravel() + 1 / _VARIANCES[:, None]
        gains = (pull.ravel() ** 2 / precisions - np.log(precisions * _VARIANCES[:, None])).sum(1)
        self.variance, self.gain = _VARIANCES[gains.argmax()], gains.max() / 2 - self.surcharge
        return pull / (self.information + 1 / self.variance)


class _Fit:
    """The terms so far, the first of them a constant, and their sums in each row."""

    def __init__(self, cells: np.ndarray, loss: Loss) -> None:
        self.cells, self.loss, self.degrees = cells, loss, float(len(loss.loadings[-1]))
        self._made: dict[tuple[int, ...], _Block] = {}
        self.blocks = [self.block((), len(loss.loadings) - 1)]
        self._move(np.tile(loss.start, (cells.shape[1], 1)))

    def block(self, axes: tuple[Axis, ...], way: int, surcharge: float = 0) -> _Block:
        if (key := (way, *map(id, axes))) not in self._made:
            self._made[key] = _Block(axes, self.cells, self.loss.loadings[way], way, surcharge)
        return self._made[key]

    def information(self, way: int) -> tuple[np.ndarray, np.ndarray]:
        if way not in self._information:
            self._information[way] = self.loss.information(self.sums, self.loss.loadings[way])
        return self._information[way]

    def offer(self, rivals: list[_Block], nats: float) -> bool:
        """Let the best of these terms enter, if it gains so much."""
        steps = {}
        for block in (block for block in rivals if block not in self.blocks):
            weights, scales = self.information(block.way)
            # Most terms are far from entering, and for those the last alignment will do.
            if block.gain > nats / 2:
                block.align(weights, scales)
            block.information *= weights.sum() / block.total
            block.total = weights.sum()
            steps[block] = block.weigh(self.slopes)
        best = max(steps, key=lambda block: block.gain, default=None)
        if best is None or best.gain < nats:
            return False
        for share in 0.5 ** np.arange(10):  # Newton's step may overshoot
            best.coefficients = share * steps[best]
            sums = self.sums + best.reading @ best.values()
            if self.loss.evaluate(sums)[0] < self.value:
                break
        self.blocks.append(best)
        self._move(sums)
        return True

    def optimise(self) -> None:
        """All the coefficients together, and then each term's variance."""
        blocks = self.blocks
        for block in blocks:
            block.align(*self.information(block.way))
        reading = sparse.hstack([block.reading for block in blocks], format="csr")
        writing, grid = reading.T, np.cumsum([block.reading.shape[1] for block in blocks])[:-1]
        ends = np.cumsum([block.coefficients.size for block in blocks])[:-1]
        priors = np.concatenate([np.full(b.coefficients.size, 1 / b.variance) for b in blocks])
        scale = (priors + np.concatenate([b.information.ravel() for b in blocks])) ** -0.5

        def sums_at(point: np.ndarray) -> np.ndarray:
            for block, flat in zip(blocks, np.split(point * scale, ends), strict=True):
                block.coefficients = flat.reshape(block.coefficients.shape)
            return self.loss.start + reading @ np.vstack([block.values() for block in blocks])

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = self.loss.evaluate(sums_at(point))
            pulls = map(_Block.pull, blocks, np.split(writing @ slopes, grid))
            shrinking = priors * point * scale
            pull = np.concatenate([pull.ravel() for pull in pulls]) - shrinking
            return value + shrinking @ (point * scale) / 2, -pull * scale

        start = np.concatenate([block.coefficients.ravel() for block in blocks]) / scale
        # In these units a slope of 0.01 is a hundredth of a standard error.
        options = {"gtol": 0.01, "ftol": 0, "maxiter": 100}
        found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        sums = sums_at(found.x)
        self.degrees = float((1 - priors * scale**2).sum())
        self.loss.rescale(sums, self.degrees)
        self._move(sums)
        for block in blocks[1:]:
            block.align(*self.information(block.way))
            block.weigh(self.slopes)

    def _move(self, sums: np.ndarray) -> None:
        self.sums, (self.value, self.slopes) = sums, self.loss.evaluate(sums)
        self._information: dict[int, tuple[np.ndarray, np.ndarray]] = {}
