"""What `learn_pag` returns."""

import html
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import drawing
from lowcit.learning import Result
from lowcit.pag.explanations import Record
from lowcit.support.hosts import adapter

_LEARNED_COLUMNS = {"p_value": float, "strength": float, "edge_probability": float, "sign": int}
_EDGE_COLUMNS = {
    "source": object,
    "target": object,
    "edge": str,
    "source_mark": str,
    "target_mark": str,
    "unconfounded": bool,
    **_LEARNED_COLUMNS,
    "reason": str,
}
_MAX_PRINTED, _MAX_IN_HTML = 20, 100


@dataclass(frozen=True, repr=False, eq=False)
class PAG:
    """A partial ancestral graph, with the evidence for it.

    A tail says that its node is a cause of the other, an arrowhead that it is not, and a circle
    that this is open. So ``a --> b`` is a cause, ``a <-> b`` a hidden common cause, ``a o-> b``
    one or both of these, and ``a o-o b`` may also run the other way.

    Attributes
    ----------
    kinds : dict
        How each column was read: "nominal", "ordinal", "continuous" or "ignored".
    tests_by_order : dict
        The number of tests carried out, by the size of their conditioning set.
    learned : Result
        The graph without hidden causes from which the search started.
    record : object
        What lies behind `marks`, `edges` and `explain`. Its layout is not public.
    """

    kinds: dict[Hashable, str]
    tests_by_order: dict[int, int]
    learned: Result
    record: Record

    @cached_property
    def marks(self) -> dict[tuple[Hashable, Hashable], str]:
        """``marks[a, b]`` is the mark at b's end: "tail", "arrow" or "circle".

        Each edge is there in both orders.
        """
        labels, at = self.record.evidence.labels, self.record.marks.at
        ends = (own for a, b in self._pairs for own in ((a, b), (b, a)))
        return {(labels[a], labels[b]): at[a][b] for a, b in ends}

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row for each edge, with a single arrowhead at `target`.

        `edge` is "-->", "<->", "o->" or "o-o", and `source_mark` and `target_mark` spell it out.
        `unconfounded` is True for a cause that shares no hidden cause with its effect (a visible
        edge). `p_value`, `strength`, `edge_probability`, `sign` and `reason` are the evidence that
        the two are adjacent, as in `Result.edges`.
        """
        record, dag, rows = self.record, self.learned.dag, []
        for a, b in self._pairs:
            source, target = record.evidence.labels[a], record.evidence.labels[b]
            known = dag.get_edge_data(source, target) or dag.get_edge_data(target, source) or {}
            figures = (known.get(n, 0 if n == "sign" else math.nan) for n in _LEARNED_COLUMNS)
            marks = record.symbol(a, b), self.marks[target, source], self.marks[source, target]
            rows.append(
                (
                    source,
                    target,
                    *marks,
                    record.is_unconfounded(a, b),
                    *figures,
                    record.of_edge(a, b),
                )
            )
        return pd.DataFrame(rows, columns=list(_EDGE_COLUMNS), dtype=object).astype(_EDGE_COLUMNS)

    def explain(self, a: Hashable, b: Hashable) -> str:
        """Say why a pair is adjacent or separated, what its edge means, and what set each mark.

        Parameters
        ----------
        a, b : label
            Two columns, in either order.

        Returns
        -------
        str
            The reasons, in a few sentences.
        """
        for label in (a, b):
            if label not in self.kinds:
                raise ValueError(f"There is no column {label!r}.")
        if a == b:
            raise ValueError(f"explain needs two different columns, not {a!r} twice.")
        record = self.record
        ends = record.evidence.index[a], record.evidence.index[b]
        if (a, b) not in self.marks:
            return f"separated: {record.of_separation(*ends)}"
        ends = record.turned(*ends)
        copies = "" if record.evidence.derived.keys() & set(ends) else record.of_copies(*ends)
        return f"adjacent: {record.of_edge(*ends)}.{copies} {record.of_marks(*ends)}"

    def to_causallearn(self) -> Any:
        """Convert the graph for causal-learn.

        Returns
        -------
        GeneralGraph
            As from `fci`, with its nodes in the order of the columns.
        """
        return adapter("causallearn", "fci").to_general_graph(self)

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language, in the style of `plot`.

        Returns
        -------
        str
            The DOT text.
        """
        return drawing.to_dot(self._graph, **self._style)

    def plot(self, ax: Any = None, *, title: str | None = None) -> Any:
        """Draw the graph with its marks, and its doubtful edges pale.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes to draw in. By default a new figure is made.
        title : str, optional
            Shown above the picture, literally.

        Returns
        -------
        matplotlib Axes
            The axes drawn in. Their `figure` can be saved.
        """
        return drawing.plot_graph(self._graph, **self._style, title=title, ax=ax)

    def __repr__(self) -> str:
        edges = list(self._strongest.head(_MAX_PRINTED).itertuples())
        names = [f"{edge.source} {edge.edge} {edge.target}" for edge in edges]
        width = min(max(map(len, names), default=0), 50)
        lines = [
            f"  {name:{width}}  {edge.reason}" for name, edge in zip(names, edges, strict=True)
        ]
        if (rest := len(self.edges) - len(edges)) > 0:
            lines.append(f"  ... and {rest} weaker edges; see .edges")
        return "\n".join([*self._summary(), *lines])

    def _repr_html_(self) -> str:
        table = self._strongest.drop(columns=["source_mark", "target_mark"]).to_html(
            index=False, max_rows=_MAX_IN_HTML, float_format="{:.3g}".format, escape=True
        )
        summary = "<br>".join(map(html.escape, self._summary()))
        picture = drawing.to_html(self._graph, **self._style)
        # These classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{picture}{table}</div>'

    def _summary(self) -> list[str]:
        found = Counter(self.edges.edge)
        return [
            f"lowcit PAG: nodes {len(self.kinds)}, edges {len(self.edges)} "
            f"({found['-->']} --> cause, {found['<->']} <-> hidden common cause, "
            f"{found['o->']} o-> one or both, {found['o-o']} o-o open)",
            *self.learned._summary()[1:],
        ]

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        record, position = self.record, self.record.evidence.positions
        pairs = {record.turned(a, b) for a, own in enumerate(record.marks.at) for b in own}
        return sorted(pairs, key=lambda ends: (position[ends[0]], position[ends[1]]))

    @property
    def _strongest(self) -> pd.DataFrame:
        return self.edges.sort_values("strength", ascending=False, kind="stable")

    @property
    def _graph(self) -> nx.DiGraph:
        graph = nx.empty_graph(self.kinds, nx.DiGraph)
        graph.add_edges_from(self.marks)
        return graph

    @property
    def _style(self) -> dict[str, Any]:
        pairs = list(zip(self.edges.source, self.edges.target, strict=True))
        figures = {
            name: dict(zip(pairs, self.edges[name], strict=True))
            for name in ("strength", "edge_probability", "sign")
        }
        return {**figures, "marks": self.marks, "tiers": self.learned.knowledge.tiers or None}
