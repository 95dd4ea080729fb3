"""The most probable coefficients of all of a regression's terms together.

The features of the small terms are written out as one matrix for each way of the loss. A pass over
the rows is then a product of matrices, and their Gram matrix gives Newton's step. That step is
exact for a mean. For the other losses it is the first guess of L-BFGS, which learns the rest.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowcit.networks.blocks import Block
from lowcit.networks.losses import Evaluation, Information, Loss, Way

_TOLERANCE = 0.003
"""The search stops when a step promises fewer nats than this for each effective parameter. Chance
in the rows alone costs half a nat for each."""
_MAX_STEPS = 50
"""A search takes at most so many steps. Only rows that the parents all but determine need more."""
_REMEMBERED_STEPS = 8
"""L-BFGS learns the curvature from so many last steps."""
_MAX_HALVINGS = 20
"""A step that does not help at a millionth of its length is lost in rounding."""
_LEAST_INFORMATION = 0.1
"""A feature is left at zero if the rows say less about it than this share of what its prior does.
Fitting it would gain about half the square of that in nats, over all the rows together. So it is
with the finest waves of most curves."""
_FEATURES_FOR_A_CORNER = 24
"""A term with more features for each corner is quicker to read from its grid than from a matrix."""
_BATCH_ROWS = 2000
"""So many rows of the features stay in the processor's cache."""
_RIDGE = 1e-5
"""The Gram matrix's diagonal is raised by this share, which is more than its rounding."""


class _DenseTerms:
    """The features of some blocks of one way, written out as [feature, row]."""

    def __init__(
        self, blocks: list[Block], kept: list[np.ndarray], information: Information
    ) -> None:
        self._blocks = blocks
        self._kept = kept
        sizes = [len(features) for features in kept]
        bounds = np.cumsum([0, *sizes]).tolist()
        self._spans = list(map(slice, bounds[:-1], bounds[1:]))
        self._features = np.zeros((bounds[-1], len(information.rows)), np.float32)
        for block, features, span in zip(blocks, kept, self._spans, strict=True):
            block.write_features(features, self._features[span])
        self.coefficients = np.vstack(
            [b.coefficients[k] for b, k in zip(blocks, kept, strict=True)]
        )
        self.variances = np.repeat([block.variance for block in blocks], sizes)[:, None]

        spreads = np.sqrt(self.variances)
        gram = _gram(self._features, information.rows) * spreads * spreads.T
        gram.flat[:: len(gram) + 1] *= 1 + _RIDGE
        # In the prior's units the curvature is the identity, plus the Gram matrix times the weight
        # of a direction. One turn makes it diagonal for all the directions.
        self._rotation = None
        if len(information.directions) == 1:
            curvature = gram * information.directions + np.eye(len(gram))
            self._inverse = np.linalg.inv(curvature) * spreads * spreads.T
        else:
            spectrum, rotation = np.linalg.eigh(gram)
            self._rotation = rotation * spreads
            self._inverse = 1 / (1 + np.outer(np.maximum(spectrum, 0), information.directions))

    def add_moves(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        out += coefficients.T.astype(np.float32) @ self._features

    def gradient(self, slopes: np.ndarray) -> np.ndarray:
        return self._features @ slopes.T

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        if self._rotation is None:
            return self._inverse @ gradient
        return self._rotation @ (self._inverse * (self._rotation.T @ gradient))

    def keep(self, coefficients: np.ndarray) -> None:
        for block, features, span in zip(self._blocks, self._kept, self._spans, strict=True):
            block.coefficients = np.zeros(block.coefficients.shape)
            block.coefficients[features] = coefficients[span]


class _GridTerm:
    """A block of many features, which is read from its grid and steps as if it were alone."""

    def __init__(self, block: Block, information: Information) -> None:
        self._block = block
        self._information = information
        self.coefficients = block.coefficients
        self.variances = np.full((len(block.coefficients), 1), block.variance)

    def add_moves(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        self._block.add_moves(coefficients, out)

    def gradient(self, slopes: np.ndarray) -> np.ndarray:
        return self._block.gradient(np.ascontiguousarray(slopes.T))

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        return self._block.newton_step(gradient, self._information)

    def keep(self, coefficients: np.ndarray) -> None:
        self._block.coefficients = coefficients


class _Part(NamedTuple):
    """Some terms, and where their coefficients lie in a point."""

    terms: _DenseTerms | _GridTerm
    span: slice

    def of(self, point: np.ndarray) -> np.ndarray:
        return point[self.span].reshape(self.terms.coefficients.shape)


class _Visit(NamedTuple):
    """What is known of one point."""

    point: np.ndarray
    sums: np.ndarray
    evaluation: Evaluation
    value: float
    """Minus the log of the posterior."""


class Posterior:
    """The posterior of some blocks' coefficients, as a function of one vector.

    The blocks are aligned, and `information` is that of each way of the loss that they use.
    """

    def __init__(
        self, blocks: Sequence[Block], loss: Loss, information: dict[int, Information]
    ) -> None:
        self._loss = loss
        self._parts: list[_Part] = []
        self._by_way: list[tuple[Way, list[_Part]]] = []
        size = 0
        for way, of_way in information.items():
            parts = []
            for terms in _grouped([block for block in blocks if block.way == way], of_way):
                parts.append(_Part(terms, slice(size, size + terms.coefficients.size)))
                size += terms.coefficients.size
            self._parts += parts
            self._by_way.append((loss.ways[way], parts))
        self._prior_precisions = np.empty(size)
        for part in self._parts:
            part.of(self._prior_precisions)[:] = 1 / part.terms.variances

    def maximise(self, degrees: float) -> np.ndarray:
        """Give the blocks their best coefficients; returns the sums."""
        start = np.concatenate([part.terms.coefficients.ravel() for part in self._parts])
        visit = self._visit(start)
        gradient = self._gradient(visit)
        history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_REMEMBERED_STEPS)
        for _ in range(_MAX_STEPS):
            step = self._direction(gradient, history)
            promised = gradient @ step / 2
            if history and promised < _TOLERANCE * degrees:
                break
            better = self._search(visit, step, promised)
            if better is None:
                break
            moved = better.point - visit.point
            visit = better
            previous_gradient = gradient
            gradient = self._gradient(visit)
            change = previous_gradient - gradient
            curvature = moved @ change
            if not curvature > 0:
                break  # The loss is convex, so only rounding is left.
            history.append((moved, change, curvature))
        for part in self._parts:
            part.terms.keep(part.of(visit.point))
        return visit.sums

    def _visit(self, point: np.ndarray) -> _Visit:
        sums = self._loss.start.astype(np.float32)[:, None]
        for way, parts in self._by_way:
            moves = np.zeros((way.directions, len(self._loss.mass)), np.float32)
            for part in parts:
                part.terms.add_moves(part.of(point), moves)
            outputs = way.to_outputs(moves)
            outputs += sums
            sums = outputs
        evaluation = self._loss.evaluate(sums)
        penalty = (self._prior_precisions * point) @ point / 2
        return _Visit(point, sums, evaluation, evaluation.value + penalty)

    def _gradient(self, visit: _Visit) -> np.ndarray:
        """Of the log of the posterior."""
        gradient = -self._prior_precisions * visit.point
        for way, parts in self._by_way:
            slopes = way.to_directions(visit.evaluation.slopes)
            for part in parts:
                part.of(gradient)[:] += part.terms.gradient(slopes)
        return gradient

    def _direction(
        self, gradient: np.ndarray, history: Sequence[tuple[np.ndarray, np.ndarray, float]]
    ) -> np.ndarray:
        """The two loops of L-BFGS (Nocedal and Wright, algorithm 7.4) around Newton's step."""
        unexplained = gradient.copy()
        shares = []
        for moved, change, curvature in reversed(history):
            shares.append(moved @ unexplained / curvature)
            unexplained -= shares[-1] * change
        step = self._newton_step(unexplained)
        if history:
            # Newton's step is scaled to the curvature that the last move met.
            _, change, curvature = history[-1]
            step *= curvature / (change @ self._newton_step(change))
        for (moved, change, curvature), share in zip(history, reversed(shares), strict=True):
            step += (share - change @ step / curvature) * moved
        return step

    def _newton_step(self, gradient: np.ndarray) -> np.ndarray:
        step = np.empty(len(gradient))
        for part in self._parts:
            part.of(step)[:] = part.terms.newton_step(part.of(gradient))
        return step

    def _search(self, visit: _Visit, step: np.ndarray, promised: float) -> _Visit | None:
        """A point along the step that is better, if there is one."""
        length = 1.0
        for _ in range(_MAX_HALVINGS):
            if not length * promised > 1e-4:
                break
            trial = self._visit(visit.point + length * step)
            if trial.value < visit.value:
                return trial
            # This is the lowest point of the parabola through both, within safe bounds.
            descent = 2 * promised * length
            lowest = descent / (2 * (trial.value - visit.value + descent))
            length *= lowest if lowest > 0.1 else 0.1
        return None


def _gram(features: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The features' weighted products, summed in batches so that no second matrix is needed."""
    gram = np.zeros((len(features), len(features)))
    roots = np.sqrt(row_weights)
    for start in range(0, len(roots), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        weighted = features[:, rows] * roots[rows]
        gram += weighted @ weighted.T
    return gram


def _grouped(blocks: list[Block], information: Information) -> list[_DenseTerms | _GridTerm]:
    """The large blocks each alone, and the others together."""
    groups: list[_DenseTerms | _GridTerm] = []
    small = []
    kept = []
    for block in blocks:
        against_prior = block.feature_information * (block.variance * information.directions.max())
        features = np.flatnonzero(against_prior > _LEAST_INFORMATION)
        if block.basis is None or len(features) > _FEATURES_FOR_A_CORNER * block.corners:
            groups.append(_GridTerm(block, information))
        else:
            small.append(block)
            kept.append(features)
    if small:
        groups.append(_DenseTerms(small, kept, information))
    return groups
