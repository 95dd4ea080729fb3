"""What `learn` returns."""

import itertools
import math
import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit import drawing, saving
from lowcit.evidence import SURE, Evidence, Explanations
from lowcit.evidence.conflicts import find_conflicts
from lowcit.evidence.directions import Directions
from lowcit.evidence.tables import check_pair, tabulate, tabulate_with_lags
from lowcit.graphs import Knowledge
from lowcit.graphs.dagitty import to_dagitty
from lowcit.graphs.dags import read_graph_on
from lowcit.graphs.equivalence import to_cpdag
from lowcit.independence.decisions import pair
from lowcit.independence.low_order import ADJACENT
from lowcit.independence.protocol import Outcome
from lowcit.learning.orders import Ordering
from lowcit.learning.presentation import ResultPresentation
from lowcit.networks import Network, Schema, fit_network
from lowcit.reports.views import View, focused, likely_part
from lowcit.support.arguments import check_choice, check_jobs
from lowcit.support.hosts import HOSTS, adapter
from lowcit.support.workers import Workers

_NEAR_MISS = 0.05
"""The probability of an edge from which an absent pair is not surely absent."""
_UNTESTED = Outcome(math.nan, math.nan, math.nan, degenerate=False, sign=0, independent=False)
"""Stands in for the outcome of an arrow that had no test."""
_EDGE_COLUMNS = {
    "compelled": bool,
    "p_value": float,
    "strength": float,
    "reason": str,
    "edge_probability": float,
    "direction_probability": float,
    "sign": int,
}


@dataclass(frozen=True, repr=False, eq=False)
class Result(View):
    """A learned structure, with the evidence for it.

    The graphs are `dag` and `cpdag`, and `edges` has a row for each arrow.

    Attributes
    ----------
    kinds : dict
        How each column was read: "nominal", "ordinal", "continuous" or "ignored".
    tests_by_order : dict
        The number of tests carried out, by the size of their conditioning set.
    variant : str
        "robust" or "paper".
    test : str
        The name of the test.
    score : str or None
        The name of the score; None if tests alone decided.
    alpha : float
        The level of the tests.
    rows : int
        The rows of the table, or the cases that its counts stand for.
    missing_share : float
        The share of the cells that are missing.
    functions : dict
        The columns that others determine exactly, each with the others that it needs.
    warnings : list of str
        The warnings of the run.
    ordering : Ordering or None
        The search for the ordering, unless one was given.
    knowledge : Knowledge
        The background knowledge, in lowcit's form.
    evidence : object
        The record behind `edges` and `explain`. Its layout is not public.
    schema : object
        How the table was read, by which further rows get their cells and their design. Its
        layout is not public.
    """

    kinds: dict[Hashable, str]
    tests_by_order: dict[int, int]
    variant: str
    test: str
    score: str | None
    alpha: float
    rows: int
    missing_share: float
    functions: dict[Hashable, list[Hashable]]
    warnings: list[str]
    ordering: Ordering | None
    knowledge: Knowledge
    evidence: Evidence
    schema: Schema

    @cached_property
    def dag(self) -> nx.DiGraph:
        """The acyclic graph on all the columns. Its arrows carry the columns of `edges`.

        It cannot be edited. To try another graph, edit `dag.copy()` and pass that to
        `lowcit.from_graph`.
        """
        return nx.freeze(self.evidence.within_rows(self.unrolled_dag))

    @cached_property
    def unrolled_dag(self) -> nx.DiGraph:
        """`dag`, with a further node such as "ads[t-2]" for each lag that has an arrow."""
        dag = nx.empty_graph(self.kinds, nx.DiGraph)
        for source, target, *cells in self._rows:
            dag.add_edge(source, target, **dict(zip(_EDGE_COLUMNS, cells, strict=True)))
        return nx.freeze(dag)

    @cached_property
    def measured_dag(self) -> nx.DiGraph:
        """`unrolled_dag` with an arrow for each of the `leaks`: all that the rows depend on.

        Fitted networks and adjustment sets use this graph.
        """
        if not self.evidence.leaks:
            return self.unrolled_dag
        dag = self.unrolled_dag.copy()
        for source, target, *cells in self._leak_rows:
            dag.add_edge(source, target, **dict(zip(_EDGE_COLUMNS, cells, strict=True)))
        return nx.freeze(dag)

    @cached_property
    def cpdag(self) -> nx.DiGraph:
        """The DAG's equivalence class, narrowed by knowledge and experiments.

        An undirected edge is both arcs.
        """
        return nx.freeze(self.evidence.within_rows(self.evidence.equivalence_class()))

    @cached_property
    def order(self) -> list[Hashable]:
        """The ordering, given or found."""
        return [self.evidence.labels[node] for node in self._nodes]

    @cached_property
    def prior_graph(self) -> nx.Graph:
        """The pairs that no test of order 0 or 1 separated."""
        graph = nx.empty_graph(self.kinds)
        labels = self.evidence.labels
        pairs = np.argwhere(np.triu(self.evidence.separator == ADJACENT)).tolist()
        graph.add_edges_from((labels[a], labels[b]) for a, b in pairs)
        return nx.freeze(self.evidence.within_rows(graph))

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A DataFrame with a row for each arrow of `dag`, and these columns.

        source, target
            The arrow's tail and head.
        compelled
            False where the equivalence class leaves the direction open.
        p_value
            Of the test named in `reason`. It follows selection, so it overstates the evidence.
        strength
            The conditional mutual information in that test, in nats, less its bias.
        reason
            Why the arrow is there.
        edge_probability
            The chance that the two are adjacent; NaN without a score.
        direction_probability
            The chance that the arrow then points this way; NaN without a score.
        sign
            1 or -1 for a monotone effect between ordered or binary columns, else 0.
        """
        position = {label: place for place, label in enumerate(self.kinds)}
        rows = [(source, *cells) for source, *cells in self._rows if source in position]
        return tabulate(sorted(rows, key=lambda row: position[row[0]]), _EDGE_COLUMNS)

    @cached_property
    def lagged(self) -> pd.DataFrame:
        """A row for each effect of `source` on `target`, `lag` steps later. Empty without `time`.

        The other columns are those of `edges`. A column's own past is such an effect too.
        """
        return self._with_lags([row for row in self._rows if row[0] in self.evidence.lags])

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """A row for each dependence that is no edge, with the columns of `lagged`.

        If b is measured with noise, a -> b -> c leaves a and c dependent given b. A hidden driver
        of many columns does the same. `reason` names the cause, and `lag` is 0 within a row. A
        leak has no probabilities, and its direction only follows `order`.
        """
        return self._with_lags(self._leak_rows)

    @property
    def misfit(self) -> float:
        """About 1 where the rows have the independences of `dag`, and larger where they do not.

        Each absent pair is tested given the parents of its later column, by lowcit's own test,
        and this is the mean of their squared z, each capped at 36. Beyond 33 columns, 16 pairs
        are drawn for each. It is NaN if no pair is absent, or if the rows were not read.
        """
        return self.evidence.background.misfit

    @cached_property
    def near_misses(self) -> pd.DataFrame:
        """The absent pairs whose `edge_probability` is 0.05 or more, the likeliest first.

        `source` comes before `target` in `order`. Without a score, it is empty.
        """
        rows = []
        if self.score:
            chance = self.evidence.absent_probability[np.ix_(self._nodes, self._nodes)]
            places = np.argwhere(np.triu(chance >= _NEAR_MISS)).tolist()
            places.sort(key=lambda ends: -chance[tuple(ends)])
            rows = [(self.order[a], self.order[b], chance[a, b]) for a, b in places]
        return tabulate(rows, {"edge_probability": float})

    @cached_property
    def conflicts(self) -> pd.DataFrame:
        """What the rows hold against the knowledge or the given order, with these columns.

        source, target
            The arrow that the knowledge forbids, requires or directs.
        knowledge
            "forbidden" for an arrow whose ends stay clearly dependent without it, "required" for
            one whose ends are independent, and "direction" for one that hides an independence.
            In a result of `from_graph`, "absent" is a pair that has no arrow but is dependent.
        p_value, reason
            Of the test that shows it, and the finding in words.
        """
        labels = self.evidence.labels
        rows = [(labels[a], labels[b], *cells) for a, b, *cells in find_conflicts(self.evidence)]
        return tabulate(rows, {"knowledge": str, "p_value": float, "reason": str})

    def explain(self, a: Hashable, b: Hashable) -> str:
        """Say why a pair is adjacent or separated, and what directs its arrow.

        Parameters
        ----------
        a, b : label
            Two columns, in either order.

        Returns
        -------
        str
            The reasons, beginning with "adjacent:", "separated:" or "leak:". They give the level
            of any test and, with a score, the probability of an edge.
        """
        check_pair(a, b, self.kinds)
        source, target = (b, a) if self.dag.has_edge(b, a) else (a, b)
        ends = self.evidence.index[source], self.evidence.index[target]
        words = Explanations(self.evidence)
        if not self.dag.has_edge(source, target):
            return words.of_pair_without_edge(*ends)
        edge = self.dag.edges[source, target]
        doubtful = edge["compelled"] and edge["direction_probability"] < SURE
        return (
            f"adjacent: {words.with_level(edge['reason'])}{words.of_chance(*ends)}"
            f"{words.of_lags(*ends)}.{words.of_copies(*ends)} The direction {source} -> {target} "
            f"{self._directions.predicate(*ends)}.{words.of_background(*ends) if doubtful else ''}"
        )

    def separating_sets(self) -> dict[frozenset[Hashable], tuple[Hashable, ...]]:
        """List the sets given which the test accepts that a pair is independent.

        Returns
        -------
        dict from a frozenset of two labels to a tuple of labels
            A pair with no arrow is absent if it was never tested, or if some dependence remains
            that is too weak for an arrow. With `time`, each holds given the past too.
        """
        labels = self.evidence.labels
        nodes = sorted(self._nodes)
        places, sets = self.evidence.separating_sets()
        named = [tuple(labels[node] for node in given) for given in sets]
        pairs = itertools.combinations([labels[node] for node in nodes], 2)
        pair_places = places[np.ix_(nodes, nodes)][np.triu_indices(len(nodes), 1)].tolist()
        return {
            frozenset(ends): named[place]
            for ends, place in zip(pairs, pair_places, strict=True)
            if place >= 0
        }

    def search_space(self, host: str = "pgmpy", *, recovered: bool = False) -> Any:
        """Give the prior graph as knowledge that forbids every other pair, for a host's own search.

        Parameters
        ----------
        host : "pgmpy" or "causallearn"
            The package whose kind of knowledge is wanted.
        recovered : bool
            Whether to allow also the arrows of `dag` that the prior graph lost.

        Returns
        -------
        ExpertKnowledge or BackgroundKnowledge
            That of pgmpy, or that of causal-learn.
        """
        graph = nx.Graph(self.prior_graph)
        graph.add_edges_from(self.dag.edges if recovered else ())
        leaks = self.leaks[self.leaks.lag == 0]
        graph.add_edges_from(zip(leaks.source, leaks.target, strict=True))
        return adapter(check_choice(host, "host", HOSTS), "knowledge").to_search_space(graph)

    def fit(
        self,
        data: Any,
        *,
        binned: bool = False,
        interventions: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> Network:
        """Fit the DAG to a table, for predictions and likelihoods on new rows.

        Each column gets the model of its parents that its rows support: a table, or a regression
        with curves, steps, products and shrunken effects. Missing cells are handled by EM. The
        network also has any trend, seasons and levels of units that `learn` allowed for.

        Parameters
        ----------
        data : DataFrame or 2-D array
            The rows to fit, with any column that `learn` was given as `counts` or `weights`.
        binned : bool
            Whether measurements are cut into the bins of `discretize`.
        interventions : boolean DataFrame or False, optional
            As in `to_pgmpy`.
        n_jobs : int, optional
            Families are fitted side by side on so many threads (None: every core). The result
            does not depend on it.
        show_progress : bool
            Whether a fit that takes over a second shows a bar.

        Returns
        -------
        Network
            With `predict`, `predict_proba`, `predict_interval`, `sample`, `score_samples`, `save`
            and `to_pgmpy`.
        """
        workers = Workers(check_jobs(n_jobs), show_progress)
        return fit_network(
            self.measured_dag,
            self.schema,
            data,
            binned=binned,
            interventions=interventions,
            workers=workers,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a JSON file, which `lowcit.load` reads in this or any later release.

        The file holds no rows, but it does name the columns and their states. If saving fails, any
        earlier file stays as it was.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        saving.save(self, path)

    def to_dagitty(self) -> str:
        """Write the DAG in the text of dagitty, which `lowcit.from_graph` reads too.

        Returns
        -------
        str
            Every column and every arrow of `unrolled_dag`. An open direction is written as `dag`
            has it, so settle those before dagitty draws conclusions from them.
        """
        return to_dagitty(self.unrolled_dag)

    def to_causallearn(self) -> Any:
        """Convert the equivalence class for causal-learn.

        Returns
        -------
        CausalGraph
            With `G` and `sepset`.
        """
        return adapter("causallearn", "results").to_causal_graph(self)

    def to_pgmpy(
        self,
        data: Any = None,
        *,
        prior: str | None = "auto",
        binned: bool = False,
        interventions: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> Any:
        """The DAG as a pgmpy `DAG`; with data, as a fitted network.

        Missing cells are handled by EM. Isolated nodes stay. Identifiers and ignored columns are
        left out of a fitted network, as are constants from a Gaussian one. The slopes are those
        within units and apart from any trend. pgmpy holds neither of these, and a warning says so.

        Parameters
        ----------
        data : DataFrame or 2-D array, optional
            The rows to fit, with any column that `learn` was given as `counts` or `weights`.
        prior : "auto" or None
            "auto" smooths each table towards simpler ones where its rows are few, so that no row
            is impossible. None is maximum likelihood, which a Gaussian network always uses.
        binned : bool
            Whether a table of continuous columns alone also gives a discrete network.
        interventions : boolean DataFrame or False, optional
            The cells of `data` that an experimenter set, or False for none. By default, those
            that `learn` was given; if there were any, other rows are then refused.
        n_jobs : int, optional
            Families are fitted side by side on so many threads (None: every core). The result
            does not depend on it.
        show_progress : bool
            Whether a fit that takes over a second shows a bar.

        Returns
        -------
        DAG, DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            Linear Gaussian if every column is continuous, with a warning that names any arrow
            that a line cannot represent. Else discrete, over the states of `discretize`. Each
            arrow has the columns of `edges` as attributes.
        """
        workers = Workers(check_jobs(n_jobs), show_progress)
        options = {
            "prior": prior,
            "binned": binned,
            "interventions": interventions,
            "workers": workers,
        }
        dag = self.unrolled_dag if data is None else self.measured_dag
        return adapter("pgmpy", "fitted").to_network(dag, self.schema, data, **options)

    def discretize(self, data: Any) -> pd.DataFrame:
        """Rows in the states of the discrete network that `to_pgmpy` fits.

        Parameters
        ----------
        data : DataFrame or 2-D array
            Any rows, with all or some of the network's columns.

        Returns
        -------
        DataFrame
            Those columns as categoricals, on the same index. Continuous ones are binned, a value
            beyond the learned range into the outer bin. Missing cells stay missing, and a state
            that the learned table neither held nor declared becomes so, with a warning.
        """
        return self.schema.discretize(self.measured_dag, data)

    def plot(
        self,
        ax: Any = None,
        *,
        focus: Any = None,
        min_probability: float = 0,
        against: Any = None,
        title: str | None = None,
    ) -> Any:
        """Draw the equivalence class, with doubtful edges and directions marked as such.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes to draw in. By default a new figure is made.
        focus : label or list of labels, optional
            Draw only these columns and their neighbours.
        min_probability : float
            Leave out the edges whose `edge_probability` is lower.
        against : Result, or graph of networkx, pgmpy or causal-learn, optional
            Draw the difference from this one's equivalence class.
        title : str, optional
            Shown above the picture, literally.

        Returns
        -------
        matplotlib Axes
            The axes drawn in. Their `figure` can be saved.
        """
        if against is None:
            return super().plot(ax, focus=focus, min_probability=min_probability, title=title)
        if isinstance(against, Result):
            other = against.cpdag
        else:
            other = to_cpdag(read_graph_on(against, list(self.kinds), "against"))
        shown = self._presentation()
        graph = self.evidence.within_rows(likely_part(shown, min_probability))
        graph, other = focused([graph, other], focus)
        style = shown.style_of(graph)
        del style["strength"], style["sign"]
        return drawing.plot_difference(graph, other, **style, title=title, ax=ax)

    def plot_convergence(self, ax: Any = None) -> Any:
        """Draw the best fitness of each generation of the search for the ordering.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes to draw in. By default a new figure is made.

        Returns
        -------
        matplotlib Axes
            The axes drawn in. Their `figure` can be saved.
        """
        if self.ordering is None:
            raise ValueError("The ordering was given, so there was no search to plot.")
        return self.ordering.plot(ax)

    def _presentation(self, on_page: bool = False) -> ResultPresentation:
        return ResultPresentation(self, on_page)

    @cached_property
    def _directions(self) -> Directions:
        return Directions(self.evidence)

    @property
    def _nodes(self) -> list[int]:
        """The table's own columns, in `order`."""
        return [node for node in self.evidence.order if not self.evidence.is_past(node)]

    @cached_property
    def _rows(self) -> list[tuple[Any, ...]]:
        """The source, the target and `_EDGE_COLUMNS` of each arrow, the lagged ones too."""
        evidence = self.evidence
        words = Explanations(evidence)
        reversible = set(evidence.reversible())
        rows = []
        for tail, head in evidence.arrows:
            # A lag has a parent only as a copy of another lag.
            if evidence.is_past(head):
                continue
            outcome = evidence.decisions[pair(tail, head)].outcome or _UNTESTED
            compelled = (tail, head) not in reversible
            rows.append(
                (
                    evidence.labels[tail],
                    evidence.labels[head],
                    compelled,
                    outcome.p_value,
                    outcome.strength,
                    words.of_arrow(tail, head),
                    *evidence.probabilities(tail, head, compelled),
                    0 if math.isnan(outcome.sign) else int(outcome.sign),
                )
            )
        return rows

    @cached_property
    def _leak_rows(self) -> list[tuple[Any, ...]]:
        """As `_rows`, for the leaks."""
        labels = self.evidence.labels
        words = Explanations(self.evidence)
        return [
            (
                labels[leak.tail],
                labels[leak.head],
                False,
                leak.outcome.p_value,
                leak.outcome.strength,
                words.of_leak(leak),
                math.nan,
                math.nan,
                0 if math.isnan(leak.outcome.sign) else int(leak.outcome.sign),
            )
            for leak in self.evidence.leaks
        ]

    def _with_lags(self, rows: list[tuple[Any, ...]]) -> pd.DataFrame:
        """A table of these arrows, in which a source that is a lag is its column and its lag."""
        return tabulate_with_lags(rows, _EDGE_COLUMNS, self.evidence.lags, self.kinds)
