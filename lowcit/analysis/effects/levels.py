"""A level for each unit, and perhaps for each period, without a coefficient for any of them."""

import numpy as np
from scipy import sparse

from lowcit.support.least_squares import inverse_root


class Levels:
    """The fixed effects of some weighted rows. A row of no weight still gets its levels."""

    def __init__(self, mass: np.ndarray, units: np.ndarray, periods: np.ndarray | None) -> None:
        self._mass = mass
        # The factor with more levels is removed by its means, so only the other needs a matrix.
        factors = [units] if periods is None else sorted([units, periods], key=np.max, reverse=True)
        self._major = indicators(factors[0])
        totals = self._major @ mass
        self._inverse_totals = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        self.count = int(np.count_nonzero(totals))
        """How many levels the rows determine."""
        self._minor = None
        if periods is not None:
            self._minor = indicators(factors[1])
            minor_totals = self._minor @ mass
            crossed = (self._minor * mass) @ self._major.T
            spanned = ((crossed * self._inverse_totals) @ crossed.T).toarray()
            self._whitener = inverse_root(np.diag(minor_totals) - spanned, minor_totals.max())
            self.count += self._whitener.shape[1]

    def fitted(self, columns: np.ndarray) -> np.ndarray:
        """[column, row] or [row]: the regression of these on the levels."""
        return self.solve(columns * self._mass)

    def solve(self, weighted: np.ndarray) -> np.ndarray:
        """As `fitted`, for values that were multiplied by their rows' weights already."""
        by_major = self._by_major(weighted)
        if self._minor is None:
            return by_major
        totals = (weighted - self._mass * by_major) @ self._minor.T
        by_minor = totals @ self._whitener @ self._whitener.T @ self._minor
        return by_major + by_minor - self._by_major(self._mass * by_minor)

    def _by_major(self, weighted: np.ndarray) -> np.ndarray:
        return (weighted @ self._major.T * self._inverse_totals) @ self._major


def indicators(codes: np.ndarray) -> sparse.csr_array:
    """[code, row]: 1 where the row has the code."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
