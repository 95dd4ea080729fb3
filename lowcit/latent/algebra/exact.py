"""Exact arithmetic modulo a prime: points of a model, derivatives there, ranks and null spaces."""

from collections.abc import Sequence

import flint
import numpy as np

from lowcit.latent.model import LatentModel
from lowcit.networks import _circuit_kernels
from lowcit.networks.circuit import CircuitBuilder, Factor
from lowcit.networks.structure import Layout, strides_of

PRIME = 2**31 - 1
"""The modulus. It is large, so that random points are generic, yet a product fits in 64 bits."""
SPARE_ROWS = 2
"""The random rows drawn beyond a matrix's highest possible rank, in case some are unlucky."""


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
        self._layout = Layout(model, nodes)
        self._prime = prime
        self._last_entries = last_entries(self._layout)
        # The circuit's inputs are the parameters and then the weights, for a single row of data.
        one_row = np.zeros(1, np.int64)
        factors = []
        self._input_count = 0
        for axes in (*map(model.family, nodes), *scopes):
            starts = one_row + self._input_count
            factors.append(Factor(strides_of(model, axes), starts, one_row))
            self._input_count += model.cells(axes)
        self.weight_count = self._input_count - self._layout.size
        builder = CircuitBuilder(model, self._input_count, ones=1)
        builder.eliminate(factors)
        self._circuit = builder.build()
        self._stored = builder.stored

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Random parameters whose conditional distributions sum to one."""
        parameters = rng.integers(self._prime, size=self._layout.size)
        parameters[self._last_entries] += 1 - self._layout.totals(parameters)
        return parameters % self._prime

    def by_parameters(self, parameters: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative by the free parameters; each distribution's last one takes up the rest."""
        slopes = self._slopes(parameters, weights)[: len(parameters)]
        slopes_of_last = slopes[self._last_entries].repeat(self._layout.widths)
        return np.delete(slopes - slopes_of_last, self._last_entries) % self._prime

    def by_weights(self, parameters: np.ndarray) -> np.ndarray:
        """The derivative by the weights, where they are all one."""
        slopes = self._slopes(parameters, np.ones(self.weight_count, np.int64))
        return slopes[len(parameters) : self._input_count]

    def _slopes(self, parameters: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative by every value that the circuit stores."""
        values, slopes = np.zeros((2, self._stored), np.int64)
        values[: self._input_count + 1] = np.concatenate([parameters, weights, [1]])
        _circuit_kernels.differentiate(*self._circuit, values, slopes, self._prime)
        return slopes


def last_entries(layout: Layout) -> np.ndarray:
    """Where the last entry of each conditional distribution lies, the one that is not free."""
    return layout.bounds[1:] - 1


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
    high_product = (left @ high) % PRIME
    low_product = (left @ low) % PRIME
    return (high_product * 2**16 + low_product) % PRIME


def invert(values: np.ndarray) -> np.ndarray:
    """Each value's inverse, by Fermat's little theorem. Zero stays zero."""
    inverses = [pow(value, PRIME - 2, PRIME) for value in values.ravel().tolist()]
    return np.array(inverses, np.int64).reshape(values.shape)


def _to_flint(matrix: np.ndarray) -> flint.nmod_mat:
    rows, columns = matrix.shape
    return flint.nmod_mat(rows, columns, matrix.ravel().tolist(), PRIME)
