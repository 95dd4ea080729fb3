"""`Network`: a fitted network that answers for rows as the user has them."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit import saving
from lowcit.networks.answers import Question
from lowcit.networks.dynamics import Dynamics
from lowcit.networks.exporting import tables_within, warn_of_what_is_lost
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.mixed import MixedFit
from lowcit.networks.sampling import Sampler
from lowcit.networks.scenarios import Model
from lowcit.networks.schema import Coding, Reader, States, lags_of
from lowcit.networks.writing import Form, written
from lowcit.support.arguments import RandomState, check_alpha, check_count, generator
from lowcit.support.hosts import adapter
from lowcit.support.warnings import listed

_MIN_AMOUNTS_FOR_A_MEAN = 10
"""A column of so many numbers is a count or a score, whose mode would be a poor prediction."""


class Network:
    """A fitted Bayesian network, as `Result.fit` returns it.

    Its methods take rows as the learned table had them. Any cell may be missing, and any column
    absent; these are summed out. A state that the network does not know counts as missing, with a
    warning. The network holds no row, and can be saved or pickled.

    The network of a series has its trend and seasons. It takes each row's past from the earlier
    rows among those given, so rows of future times with blank cells give a forecast. The network
    of a panel, or of clustered rows, holds the name and the levels of each unit.

    Parameters
    ----------
    dag, reader, model, bins, forms, dynamics, steady, lines : object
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

    # A pickle of release 0.3.0 has none of these.
    _forms: Mapping[Hashable, Form] | None = None
    _dynamics: Dynamics | None = None
    _steady: "Network | None" = None
    """The same without wandering or memory, for rows that have no time and for pgmpy's tables."""
    _lines: GaussianFit | None = None
    """For pgmpy, if the rows depend on each other and hold only measurements."""

    def __init__(
        self,
        dag: nx.DiGraph,
        reader: Reader,
        model: Model,
        bins: Mapping[Hashable, Coding],
        forms: Mapping[Hashable, Form] | None = None,
        dynamics: Dynamics | None = None,
        steady: "Network | None" = None,
        lines: GaussianFit | None = None,
    ) -> None:
        self.dag = nx.freeze(dag)
        self._reader = reader
        self._model = model
        self._bins = bins
        self._forms = forms
        self._dynamics = dynamics
        self._steady = steady
        self._lines = lines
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
            A row's own cell of the target is not read. In a series, those of earlier rows are.
        target : label
            Any column of the network.

        Returns
        -------
        Series
            On the index of `rows`: the mean of a measurement, or of a column of ten or more
            ordered numbers, and else the most probable state. For a series that wanders by
            factors, such as a share price, the mean is geometric.
        """
        question = self._ask(rows, target)
        answers = question.expect()
        coding = self._reader.codings[target]
        form = self._form(target, question)
        if isinstance(coding, str):
            cells = written(answers[:, 0], coding, form._replace(whole=False))
        elif (
            isinstance(coding, States)
            and coding.amounts
            and answers.shape[1] >= _MIN_AMOUNTS_FOR_A_MEAN
        ):
            cells = pd.Index(answers @ np.array(coding.names, float))
        else:
            cells = written(answers.argmax(axis=1), coding, form)
        return pd.Series(cells.array, question.index, name=target)

    def predict_interval(
        self, rows: Any, target: Hashable, confidence: float = 0.9
    ) -> pd.DataFrame:
        """Give the range in which one column is likely to lie, given whatever else each row holds.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            As in `predict`.
        target : label
            A measurement, or a column whose states have an order.
        confidence : float
            The probability that a row's cell lies in its interval, both ends included.

        Returns
        -------
        DataFrame
            On the index of `rows`, with the columns "low" and "high" in the target's own units. A
            measurement is as likely to lie below as above. Ordered states get the shortest run
            that has at least this probability.
        """
        confidence = check_alpha(confidence, "confidence")
        self._check_target(target)
        coding = self._reader.codings[target]
        if isinstance(coding, States) and not coding.ordered:
            raise ValueError(
                f"The states of {target!r} have no order, so they have no interval. Use "
                "predict_proba for the probability of each."
            )
        question = self._ask(rows, target)
        lows, highs = question.interval(confidence).T
        form = self._form(target, question)
        ends = {
            "low": written(lows, coding, form).array,
            "high": written(highs, coding, form).array,
        }
        return pd.DataFrame(ends, question.index)

    def predict_proba(self, rows: Any, target: Hashable) -> pd.DataFrame:
        """Give the probability of each state of one column, given whatever else each row holds.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            As in `predict`.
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
        question = self._ask(rows, target)
        states = pd.Index(self.states[target], tupleize_cols=False)
        return pd.DataFrame(question.expect(), question.index, states)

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
        question = self._question(rows, None)
        return pd.Series(question.log_likelihoods(), question.index, name="log_likelihood")

    def sample(
        self,
        n: int,
        *,
        do: Mapping[Hashable, Any] | None = None,
        past: Any = None,
        random_state: RandomState = 0,
    ) -> pd.DataFrame:
        """Draw new rows from the network, perhaps with some columns set by hand.

        Parameters
        ----------
        n : int
            The number of rows. In a series they are the next steps. In a panel they go to the
            units in turn, so 3 steps of 50 units are 150 rows.
        do : mapping from label to a value, or to `n` values, optional
            These columns are set, whatever their causes, and their effects follow. That is only
            as sure as the directions of the arrows.
        past : DataFrame, optional
            For a series, the rows to continue. Without it, the new rows follow the fitted times.
        random_state : int, Generator or None
            Seeds the draws.

        Returns
        -------
        DataFrame
            The network's columns in the table's own units and order, with any time and unit.
        """
        sampler = Sampler(self._reader, self._model, self._dynamics, self._forms or {})
        return sampler.sample(check_count(n, "n"), do, past, generator(random_state))

    def to_pgmpy(self) -> Any:
        """Export the network to pgmpy, which takes only tables or only lines.

        Returns
        -------
        DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            The same distribution, if it is of one of these kinds. Else its measurements are
            binned, and the tables are fitted to rows drawn from it. For dependent rows it has the
            slopes within units and apart from the time, and a warning says what it cannot hold.
        """
        if self._steady is not None and self._lines is None:
            return self._steady.to_pgmpy()
        model = self._model
        reader = self._reader
        bins = {label: self._bins[label] for label in self.dag if label in self._bins}
        if self._dynamics is not None:
            warn_of_what_is_lost(self._dynamics, reader.arrangement)
            model = self._lines or tables_within(self._dynamics, model, bins)
        elif isinstance(model, MixedFit):
            model = model.binned(bins)
        if not isinstance(model, GaussianFit):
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

    def _form(self, target: Hashable, question: Question) -> Form:
        fitted = (self._forms or {}).get(target, Form())
        return fitted.allowing(question.values[question.target])

    def _check_target(self, target: Hashable) -> None:
        if target in self.dag:
            return
        if target in self._reader.arrangement.labels:
            raise ValueError(
                f"{target!r} gives the time or the unit of the rows, so it is not predicted. To "
                "make it an ordinary column, learn without time=, and with groups=False and lags=0."
            )
        raise ValueError(f"The network has no column {target!r}, only {listed(self.dag)}.")

    def _ask(self, rows: Any, target: Hashable) -> Question:
        self._check_target(target)
        return self._question(rows, target)

    def _question(self, rows: Any, target: Hashable) -> Question:
        """About this target, or with None about whole rows."""
        reader = self._reader
        network = self
        if self._steady is not None and (
            target in lags_of(reader.timeline) or not reader.has_time(rows)
        ):
            network = self._steady
        return Question.of(reader, network._model, network._dynamics, rows, target)
