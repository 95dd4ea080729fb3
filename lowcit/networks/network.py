"""`Network`: a fitted network that answers for rows as the user has them."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit import saving
from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.mixed import MixedFit
from lowcit.networks.schema import Coding, Reader, lags_of
from lowcit.support.hosts import adapter
from lowcit.support.warnings import listed


class Network:
    """A fitted Bayesian network, as `Result.fit` returns it.

    Its methods take rows as the learned table had them. Any cell may be missing, and any column
    absent; these are summed out. A state that the network does not know counts as missing, with a
    warning. The network holds no row, and can be pickled.

    Parameters
    ----------
    dag, reader, model, bins : object
        Supplied by `Result.fit`.

    Attributes
    ----------
    dag : networkx.DiGraph
        The fitted columns and their arrows.
    states : dict
        The states of each column that is not a measurement.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import lowcit
    >>> size, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> town = np.resize(["north", "south"], 2000)
    >>> flats = pd.DataFrame({"size": size, "town": town})
    >>> flats["rent"] = 10 + 2 * size + 3 * (town == "south") + noise
    >>> network = lowcit.learn(flats).fit(flats)
    >>> network.predict(pd.DataFrame({"size": [1.0], "town": ["south"]}), "rent").round().tolist()
    [15.0]
    """

    def __init__(
        self,
        dag: nx.DiGraph,
        reader: Reader,
        model: DiscreteFit | GaussianFit | MixedFit,
        bins: Mapping[Hashable, Coding],
    ) -> None:
        self.dag = nx.freeze(dag)
        self._reader = reader
        self._model = model
        self._bins = bins
        self.states = {
            label: coding.names
            for label, coding in reader.codings.items()
            if not isinstance(coding, str)
        }

    def predict(self, rows: Any, target: Hashable) -> pd.Series:
        """Predict one column from whatever else each row holds.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            If they have the target's column, it is not read.
        target : label
            Any column of the network.

        Returns
        -------
        Series
            On the index of `rows`: a measurement's mean, or else the most probable state.
        """
        answers, index = self._expect(rows, target)
        if target in self.states:
            cells = self._states(target)[answers.argmax(axis=1)]
        else:
            cells = _in_unit(answers[:, 0], self._reader.codings[target])
        return pd.Series(cells, index, name=target)

    def predict_proba(self, rows: Any, target: Hashable) -> pd.DataFrame:
        """Give the probability of each state of one column, given whatever else each row holds.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            If they have the target's column, it is not read.
        target : label
            A column with states. A measurement has them only under ``fit(data, binned=True)``.

        Returns
        -------
        DataFrame
            On the index of `rows`, with a column for each state.
        """
        if target in self.dag and target not in self.states:
            raise ValueError(
                f"{target!r} is a measurement and has no states. Use predict for its mean, or "
                "fit(data, binned=True) for the probabilities of its bins."
            )
        answers, index = self._expect(rows, target)
        return pd.DataFrame(answers, index, self._states(target))

    def score_samples(self, rows: Any) -> pd.Series:
        """Say how likely each row is.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            Each is scored as one case in which nothing was set by hand.

        Returns
        -------
        Series
            On the index of `rows`, the log-probability of the cells that are present, in nats. For
            measurements it is a density in their own units, or in seconds for times. In a series
            it is given the row's past.
        """
        labels = self._model.structure.nodes
        values, index = self._reader.values(rows, labels)
        # The past is given and not scored, just as a cell that was set by hand.
        lags = lags_of(self._reader.timeline)
        is_lag = np.array([label in lags for label in labels])
        is_given = is_lag[:, None] & ~np.isnan(values)
        scores = self._model.log_likelihoods(values, is_given)
        return pd.Series(scores, index, name="log_likelihood")

    def to_pgmpy(self) -> Any:
        """Export the network to pgmpy, which takes only tables or only lines.

        Returns
        -------
        DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            The same distribution, if it is of one of these kinds. Else its measurements are
            binned, and the tables are fitted to rows drawn from it.
        """
        model = self._model
        reader = self._reader
        if isinstance(model, MixedFit):
            bins = {label: self._bins[label] for label in self.dag}
            model = model.binned(bins)
            reader = replace(reader, codings=bins)
        return adapter("pgmpy", "fitted").export(self.dag, model, reader)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network to a JSON file, which `lowcit.load` reads in this or any later release.

        The file holds no rows, but it does name the columns and their states, and each unit with
        its level. If saving fails, any earlier file stays as it was.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        saving.save(self, path)

    def __repr__(self) -> str:
        measured = len(self.dag) - len(self.states)
        return (
            f"Network({len(self.states)} with states, {measured} measured, "
            f"{self.dag.number_of_edges()} arrows)"
        )

    def _states(self, target: Hashable) -> pd.Index:
        return pd.Index(self.states[target], tupleize_cols=False)

    def _expect(self, rows: Any, target: Hashable) -> tuple[np.ndarray, pd.Index]:
        """The target's probabilities as [row, state], or a column of its means; and the index."""
        labels = self._model.structure.nodes
        if target not in self.dag:
            raise ValueError(f"The network has no column {target!r}, only {listed(self.dag)}.")
        values, index = self._reader.values(rows, labels, unread=[target])
        return self._model.expect(values, labels.index(target)), index


def _in_unit(numbers: np.ndarray, unit: str) -> np.ndarray:
    """Numbers as they are, or seconds as dates or durations."""
    if unit == "number":
        return numbers
    microseconds = np.rint(numbers * 1e6).astype(np.int64)
    return microseconds.view("datetime64[us]" if unit == "date" else "timedelta64[us]")
