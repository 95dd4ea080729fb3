"""lowcit's test in the form that pgmpy calls it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from pgmpy.ci_tests._base import _BaseCITest

from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.independence.choice import ask_directly, default_test
from lowcit.support.warnings import listed


class MixedTest(_BaseCITest):
    """The default test of `lowcit.learn`, for pgmpy's `PC` and its metrics.

    It keeps its level for any mix of nominal, ordinal and continuous columns, and allows for
    missing cells. A column that `learn` would set aside, such as an identifier, is independent of
    all others. Passed to `learn` itself, it stands for ``test="auto"``.

    Parameters
    ----------
    data : DataFrame
        Read once, as in `lowcit.learn`.
    kinds, counts, weights : optional
        As in `lowcit.learn`.
    use_cache : bool
        Whether answers are kept.
    literal : optional
        As in `lowcit.learn`.

    Attributes
    ----------
    p_value_ : float
        Of the last query.
    statistic_, effect_size_ : float
        Its conditional mutual information, in nats.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from pgmpy.causal_discovery import PC
    >>> dose, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> data = pd.DataFrame({"dose": dose, "cured": np.where(dose > noise, "yes", "no")})
    >>> len(PC(ci_test=MixedTest(data), show_progress=False).fit(data).skeleton_.edges)
    1
    """

    _tags = {  # noqa: RUF012
        "name": "lowcit",
        "data_types": ("discrete", "continuous", "mixed"),
        "default_for": None,
        "requires_data": True,
    }

    def __init__(
        self,
        data: Any,
        kinds: Mapping[Hashable, str] | None = None,
        counts: Hashable = None,
        weights: Hashable = None,
        use_cache: bool = True,
        literal: Any = (),
    ) -> None:
        self.data = data
        self.kinds = kinds
        self.counts = counts
        self.weights = weights
        self.literal = literal
        super().__init__(use_cache=use_cache)
        self._dataset = read_dataset(
            data, kinds=kinds, counts=counts, weights=weights, literal=literal
        )
        # Any level will do, since only the p-values are used.
        self._test = default_test(choose_features(self._dataset), alpha=0.05)
        self._nodes = {label: node for node, label in enumerate(self._dataset.labels)}

    def run_test(self, X: Hashable, Y: Hashable, Z: Iterable[Hashable]) -> tuple[float, float]:
        """Test two columns given some others.

        Parameters
        ----------
        X, Y : label
            The two columns.
        Z : list of labels
            The conditioning set.

        Returns
        -------
        statistic, p_value : float
            The conditional mutual information in nats, and the p-value.
        """
        given = list(Z)
        self._validate_inputs(X, Y, given)
        if unknown := [label for label in (X, Y, *given) if label not in self._nodes]:
            raise ValueError(f"The test's data lacks the columns {listed(unknown)}.")
        x, y = sorted((self._nodes[X], self._nodes[Y]))
        given_nodes = tuple(sorted({self._nodes[label] for label in given}))
        key = (x, y, given_nodes)
        statistic, p_value = self._result_cache.get(key) or self._answer(x, y, given_nodes)
        if self.use_cache:
            self._result_cache[key] = (statistic, p_value)
        self.statistic_ = statistic
        self.effect_size_ = statistic
        self.p_value_ = p_value
        return statistic, p_value

    def is_independent(
        self, X: Hashable, Y: Hashable, Z: Iterable[Hashable] = (), significance_level: float = 0.05
    ) -> bool:
        """Decide whether two columns are independent given some others.

        Parameters
        ----------
        X, Y : label
            The two columns.
        Z : list of labels
            The conditioning set.
        significance_level : float
            The level of the test.

        Returns
        -------
        bool
            True if the p-value is at least the level.
        """
        # PC's threads share this object, so `p_value_` may already be another query's.
        _, p_value = self.run_test(X, Y, Z)
        return p_value >= significance_level

    def _answer(self, x: int, y: int, given: tuple[int, ...]) -> tuple[float, float]:
        outcome = ask_directly(self._test, self._dataset, x, y, given)
        return float(outcome.strength), float(outcome.p_value)
