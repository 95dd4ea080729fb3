"""What `learn` returns."""

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import drawing
from lowcit.fitting import Schema
from lowcit.graphs.dags import read_graph_on
from lowcit.graphs.equivalence import to_cpdag
from lowcit.refinement.verdicts import pair
from lowcit.search.orders import Ordering
from lowcit.search.reasons import Reasons
from lowcit.support.arguments import check_choice
from lowcit.support.hosts import HOSTS, adapter

_EDGE_COLUMNS = {
    "source": object,
    "target": object,
    "compelled": bool,
    "p_value": float,
    "strength": float,
    "reason": str,
}
_MOST_PRINTED, _MOST_IN_HTML = 20, 100


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A learned structure, with the evidence for it."""

    dag: nx.DiGraph
    """On all the column labels, and always acyclic."""
    cpdag: nx.DiGraph
    """The DAG's equivalence class, narrowed by any knowledge. An undirected edge is both arcs."""
    order: list[Hashable]
    """The ordering, given or found."""
    prior_graph: nx.Graph
    """The pairs that no test of order 0 or 1 parted."""
    tests_by_order: dict[int, int]
    """The number of distinct tests carried out, by the size of their conditioning set."""
    variant: str
    test: str
    alpha: float
    rows: int
    missing_share: float
    functions: dict[Hashable, list[Hashable]]
    """The columns that others determine exactly, with those others."""
    ordering: Ordering | None
    """The search for the ordering, unless one was given."""
    reasons: Reasons
    schema: Schema
    """Each column's states or quantiles, from which `to_pgmpy` and `discretize` work."""

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row for each arrow of `dag`.

        `compelled` is False where the direction was chosen freely. `p_value` is that of the test
        named in `reason`; it follows selection, so it overstates the evidence. `strength` is the
        conditional mutual information in nats.
        """
        rows = []
        for source, target in self.dag.edges:
            ends = self.reasons.index[source], self.reasons.index[target]
            outcome = self.reasons.verdicts[pair(*ends)].outcome
            figures = (math.nan,) * 2 if outcome is None else (outcome.p_value, outcome.strength)
            compelled = not self.cpdag.has_edge(target, source)
            rows.append((source, target, compelled, *figures, self.reasons.of_arrow(*ends)))
        return pd.DataFrame(rows, columns=list(_EDGE_COLUMNS), dtype=object).astype(_EDGE_COLUMNS)

    def explain(self, a: Hashable, b: Hashable) -> str:
        """Why this pair is, or is not, joined."""
        for label in (a, b):
            if label not in self.dag:
                raise ValueError(f"There is no column {label!r}.")
        if a == b:
            raise ValueError(f"explain needs two different columns, not {a!r} twice.")
        source, target = (b, a) if self.dag.has_edge(b, a) else (a, b)
        ends = self.reasons.index[source], self.reasons.index[target]
        if not self.dag.has_edge(source, target):
            return f"parted: {self.reasons.of_gap(*ends)}"
        if self.cpdag.has_edge(target, source):
            chooser = "was chosen freely" if self.ordering else "follows the given order"
            direction = f"{chooser}; the data fit either"
        elif self._plain_class.has_edge(target, source):
            direction = "follows from the knowledge"
        else:
            direction = "is compelled by the data"
        reason = self.reasons.of_arrow(*ends)
        return f"joined: {reason}. The direction {source} -> {target} {direction}."

    def separating_sets(self) -> dict[frozenset[Hashable], tuple[Hashable, ...]]:
        """For each pair that is not joined, the set given which it was parted."""
        labels = self.reasons.labels
        return {
            frozenset((labels[a], labels[b])): tuple(
                labels[node] for node in self.reasons.separating_set(a, b)
            )
            for b in range(len(labels))
            for a in range(b)
            if not self.reasons.joined(a, b)
        }

    def search_space(self, host: str = "pgmpy", *, recovered: bool = False) -> Any:
        """The prior graph as knowledge that forbids every other pair, for a host's own search.

        It is an `ExpertKnowledge` for "pgmpy" and a `BackgroundKnowledge` for "causallearn".
        With `recovered`, it also allows the arrows of `dag` that the prior graph lost.
        """
        graph = nx.Graph(self.prior_graph)
        graph.add_edges_from(self.dag.edges if recovered else ())
        return adapter(check_choice(host, "host", HOSTS), "knowledge").to_search_space(graph)

    def to_causallearn(self) -> Any:
        """The CPDAG as a causal-learn `CausalGraph`, with its `sepset`."""
        return adapter("causallearn", "results").to_causal_graph(self)

    def to_pgmpy(
        self,
        data: Any = None,
        *,
        prior: str | None = "auto",
        binned: bool = False,
        interventions: Any = None,
    ) -> Any:
        """The DAG as a pgmpy `DAG`; with data, as a fitted network.

        Missing cells are handled by EM. Isolated nodes stay. Identifiers and ignored columns are
        left out of a fitted network, as are constants from a Gaussian one.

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

        Returns
        -------
        DAG, DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            Linear Gaussian if every column is continuous, with a warning that names any arrow
            that a line cannot represent. Else discrete, over the states of `discretize`. Each
            arrow has the attribute `compelled`.
        """
        options = {"prior": prior, "binned": binned, "interventions": interventions}
        return adapter("pgmpy", "fitted").to_network(self._marked_dag, self.schema, data, **options)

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
        return self.schema.discretize(self.dag, data)

    def to_dot(self) -> str:
        """The CPDAG in Graphviz's language, with line widths by strength."""
        return drawing.to_dot(self.cpdag, strength=self._strength)

    def plot(self, ax: Any = None, *, against: Any = None, title: str | None = None) -> Any:
        """Draw the CPDAG, or how it differs from another result or graph; returns the axes.

        A DAG given as `against` stands for its equivalence class.
        """
        if against is None:
            return drawing.plot_graph(self.cpdag, strength=self._strength, title=title, ax=ax)
        if isinstance(against, Result):
            return drawing.plot_difference(self.cpdag, against.cpdag, title=title, ax=ax)
        other = to_cpdag(read_graph_on(against, list(self.dag), "against"))
        return drawing.plot_difference(self.cpdag, other, title=title, ax=ax)

    def plot_convergence(self, ax: Any = None) -> Any:
        """Draw the best fitness of each generation of the search for the ordering."""
        if self.ordering is None:
            raise ValueError("The ordering was given, so there was no search to plot.")
        return self.ordering.plot(ax)

    def __repr__(self) -> str:
        lines = [
            f"  {edge.source} {'->' if edge.compelled else '--'} {edge.target}: {edge.reason}"
            for edge in self._strongest.head(_MOST_PRINTED).itertuples()
        ]
        if (rest := len(self.edges) - len(lines)) > 0:
            lines.append(f"  ... and {rest} weaker edges; see .edges")
        return "\n".join([*self._summary(), *lines])

    def _repr_html_(self) -> str:
        table = self._strongest.to_html(
            index=False, max_rows=_MOST_IN_HTML, float_format="{:.3g}".format, escape=True
        )
        summary = "<br>".join(map(html.escape, self._summary()))
        # These classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{table}</div>'

    def _summary(self) -> list[str]:
        compelled, edges = int(self.edges.compelled.sum()), len(self.edges)
        missing = f", {self.missing_share:.1%} of cells missing" if self.missing_share else ""
        tests = ", ".join(f"{order}: {count:,}" for order, count in self.tests_by_order.items())
        return [
            f"lowcit result: {_counted(len(self.dag), 'node')}, {_counted(edges, 'edge')} "
            f"({compelled} directed, {edges - compelled} either way)",
            f"{self.variant} variant, test {self.test} at alpha {self.alpha:g}, "
            f"{self.rows:,} rows{missing}; tests by order {{{tests}}}",
        ]

    @cached_property
    def _plain_class(self) -> nx.DiGraph:
        return to_cpdag(self.dag)

    @property
    def _marked_dag(self) -> nx.DiGraph:
        dag = nx.DiGraph(self.dag)
        for source, target in dag.edges:
            dag.edges[source, target]["compelled"] = not self.cpdag.has_edge(target, source)
        return dag

    @property
    def _strongest(self) -> pd.DataFrame:
        return self.edges.sort_values("strength", ascending=False, kind="stable")

    @property
    def _strength(self) -> dict[tuple[Hashable, Hashable], float]:
        return {(edge.source, edge.target): edge.strength for edge in self.edges.itertuples()}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
