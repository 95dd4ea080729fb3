"""Exact arithmetic modulo a prime: points of a model, derivatives there, ranks and null spaces."""

from collections.abc import Sequence

import flint
import numpy as np

from lowcit.latent.model import LatentModel
from lowcit.networks import _circuit_kernels
from lowcit.networks.circuit import CircuitBuilder, Factor
from lowcit.networks.structure import Layout, strides_of

PRIME = 2**31 - 1


class WeightedSum:
    """The sum over all states of the tables of `nodes` times a table of weights on each scope.

    Its derivative by the parameters is a combination of the Jacobian's rows. With one scope, and
    its ancestors for `nodes`, its derivative by the weights is the distribution of that scope.
    """

    def __init__(
        self,
        model: LatentModel,
        nodes: Sequence[int],
        scopes: Sequence[Sequence[int]],
        prime: int = PRIME,
    ) -> None:
        self._layout, self._prime = Layout(model, nodes), prime
        row = np.zeros(1, np.int64)
        factors, self._end = [], 0
        for axes in (*map(model.family, nodes), *scopes):
            factors.append(Factor(strides_of(model, axes), row + self._end, row))
            self._end += model.cells(axes)
        self.weights = self._end - self._layout.size
        builder = CircuitBuilder(model, self._end, ones=1)
        builder.eliminate(factors)
        self._circuit, self._stored = builder.build(), builder.stored

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Random parameters whose conditional distributions sum to one."""
        theta = rng.integers(self._prime, size=self._layout.size)
        theta[self._layout.bounds[1:] - 1] += 1 - self._layout.totals(theta)
        return theta % self._prime

    def by_parameters(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative by the free parameters; each distribution's last one takes up the rest."""
        slopes, last = self._slopes(theta, weights)[: len(theta)], self._layout.bounds[1:] - 1
        return np.delete(slopes - slopes[last].repeat(self._layout.widths), last) % self._prime

    def by_weights(self, theta: np.ndarray) -> np.ndarray:
        return self._slopes(theta, np.ones(self.weights, np.int64))[len(theta) : self._end]

    def _slopes(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values, slopes = np.zeros((2, self._stored), np.int64)
        values[: self._end + 1] = np.concatenate([theta, weights, [1]])
        _circuit_kernels.differentiate(*self._circuit, values, slopes, self._prime)
        return slopes


def margin_of(model: LatentModel, nodes: Sequence[int], prime: int = PRIME) -> WeightedSum:
    """The sum whose `by_weights` is the flattened distribution of `nodes`."""
    return WeightedSum(model, model.ancestors(nodes), [nodes], prime)


def rank(matrix: np.ndarray) -> int:
    return _to_flint(matrix).rank()


def null_space(matrix: np.ndarray) -> np.ndarray:
    """A basis of the vectors that the matrix sends to zero, as rows in reduced form."""
    reduced, pivots = row_reduce(matrix)
    free = np.setdiff1d(np.arange(matrix.shape[1]), pivots)
    basis = np.zeros((len(free), matrix.shape[1]), np.int64)
    basis[np.arange(len(free)), free] = 1
    basis[:, pivots] = -reduced[:, free].T % PRIME
    return basis


def row_reduce(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nonzero rows of the reduced echelon form, and the column of each one's leading 1."""
    reduced, count = _to_flint(matrix).rref()
    width = matrix.shape[1]
    if count == width:
        return np.eye(width, dtype=np.int64), np.arange(width)
    rows = np.fromiter(map(int, reduced.entries()), np.int64, count * width).reshape(count, width)
    return rows, (rows != 0).argmax(axis=1)


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The matrix product, in 16-bit halves so that sums of up to 65,536 terms cannot overflow."""
    high, low = np.divmod(right, 2**16)
    return ((left @ high % PRIME << 16) + left @ low % PRIME) % PRIME


def invert(values: np.ndarray) -> np.ndarray:
    inverses = [pow(value, PRIME - 2, PRIME) for value in values.ravel().tolist()]
    return np.array(inverses, np.int64).reshape(values.shape)


def _to_flint(matrix: np.ndarray) -> flint.nmod_mat:
    rows, columns = matrix.shape
    return flint.nmod_mat(rows, columns, matrix.ravel().tolist(), PRIME)
