"""How a graph with evidence is printed, drawn, and shown in a notebook or on a page."""

import itertools
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import drawing
from lowcit.drawing.plots import to_svg
from lowcit.evidence import pages
from lowcit.support.warnings import listed

_MAX_PRINTED = 20
"""The edges that fit on one screen of a terminal."""
_MAX_NAME_WIDTH = 50
"""In characters. One long label should not push every edge's figures off the screen."""
_MAX_IN_NOTEBOOK = 100
"""The rows of a table in a notebook, which is saved with its outputs."""
MAX_ON_PAGE = 5_000
"""The rows of a table on a page, which a browser still opens at once."""
_MAX_DRAWN_ON_PAGE = 60
"""The edges that one picture can show and still be read."""


class View:
    """What `Result`, `PAG` and `Stability` share. Each says what to show; this says how."""

    edges: pd.DataFrame
    _key = ""
    """What the columns of `edges` mean."""
    _probability = "edge_probability"
    """The column of `edges` that `min_probability` is compared with."""

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language, in the style of `plot`.

        Returns
        -------
        str
            The DOT text.
        """
        return drawing.to_dot(self._graph(), **self._style())

    def plot(
        self,
        ax: Any = None,
        *,
        focus: Any = None,
        min_probability: float = 0,
        title: str | None = None,
    ) -> Any:
        """Draw the graph, with a legend for each look that occurs.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes to draw in. By default a new figure is made.
        focus : label or list of labels, optional
            Draw only these columns and their neighbours.
        min_probability : float
            Leave out the edges whose probability, or frequency over resamples, is lower.
        title : str, optional
            Shown above the picture, literally.

        Returns
        -------
        matplotlib Axes
            The axes drawn in. Their `figure` can be saved.
        """
        (graph,) = focused([self._likely(min_probability)], focus)
        return drawing.plot_graph(graph, **self._style_of(graph), title=title, ax=ax)

    def to_html(self) -> str:
        """Write one page with the picture, the evidence, and how the table was read.

        Returns
        -------
        str
            A whole HTML document in ASCII, with no script and no link to any other file. Beyond
            60 edges, the picture shows the strongest.
        """
        ranked = self._ranked()
        graph, note = _legible_part(self._graph(), ranked)
        title, *summary = self._summary()
        sections = {
            "The graph": pages.paragraphs([*self._caveats(), note])
            + to_svg(graph, **self._style_of(graph)),
            **self._sections(),
            "The edges": pages.table(ranked, MAX_ON_PAGE, self._key),
            **self._appendices(),
            "The run": pages.paragraphs(summary[:1]),
        }
        return pages.page(title, sections)

    def __repr__(self) -> str:
        ranked = self._ranked()
        rows = self._printed(ranked.head(_MAX_PRINTED))
        width = min(max((len(name) for name, _ in rows), default=0), _MAX_NAME_WIDTH)
        lines = [f"  {name:{width}}  {figures}" for name, figures in rows if len(ranked)]
        if len(ranked) > _MAX_PRINTED:
            lines.append(f"  ... and {len(ranked) - _MAX_PRINTED} weaker edges; see .edges")
        return "\n".join([*self._summary(), *lines, *self._caveats()])

    def _repr_html_(self) -> str:
        table = pages.table(self._ranked(), _MAX_IN_NOTEBOOK)
        summary = pages.paragraphs(self._summary() + self._caveats())
        picture = drawing.to_html(self._graph(), **self._style())
        # These classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{summary}{picture}{table}</div>'

    def _graph(self) -> nx.DiGraph:
        """What is drawn. An undirected edge is both arcs."""
        raise NotImplementedError

    def _style(self) -> dict[str, Any]:
        """The options of `drawing.plot_graph`."""
        raise NotImplementedError

    def _summary(self) -> list[str]:
        raise NotImplementedError

    def _caveats(self) -> list[str]:
        """Sentences on how far the graph can be trusted."""
        return []

    def _sections(self) -> dict[str, str]:
        """The HTML that a page has before the edges, by its headings."""
        return {}

    def _appendices(self) -> dict[str, str]:
        """And after them."""
        return {}

    def _printed(self, edges: pd.DataFrame) -> list[tuple[str, str]]:
        """Each edge as text and its figures, after any heading."""
        raise NotImplementedError

    def _shown(self) -> pd.DataFrame:
        """A row for each edge that is printed or drawn."""
        return self.edges

    def _ranked(self) -> pd.DataFrame:
        return self._shown().sort_values("strength", ascending=False, kind="stable")

    def _figures(self, *names: str) -> dict[str, Any]:
        """These columns of the edges, each by (source, target)."""
        edges = self._shown()
        return {name: dict(zip(_pairs(edges), edges[name], strict=True)) for name in names}

    def _style_of(self, graph: nx.DiGraph) -> dict[str, Any]:
        """The style of a part of the graph."""
        style = self._style()
        tiers = [[node for node in tier if node in graph] for tier in style.get("tiers", ())]
        return style | {"tiers": tiers}

    def _likely(self, min_probability: float) -> nx.DiGraph:
        if not (isinstance(min_probability, Real) and 0 <= min_probability <= 1):
            raise ValueError(f"min_probability must be from 0 to 1, not {min_probability!r}.")
        chances = self._shown()[self._probability]
        if min_probability and chances.isna().any():
            raise ValueError("min_probability needs probabilities, which only a score gives.")
        return _without(self._graph(), _pairs(self._shown()[chances < min_probability]))


def _legible_part(graph: nx.DiGraph, ranked: pd.DataFrame) -> tuple[nx.DiGraph, str]:
    """As much of a graph as one picture can show, and a note on what is left out."""
    edges = [ends for ends in _pairs(ranked) if graph.has_edge(*ends)]
    notes = []
    if len(edges) > _MAX_DRAWN_ON_PAGE:
        graph = _without(graph, edges[_MAX_DRAWN_ON_PAGE:])
        notes.append(f"The {_MAX_DRAWN_ON_PAGE} strongest of the {len(edges):,} edges are drawn.")
    if notes or len(graph) > _MAX_DRAWN_ON_PAGE:
        graph = graph.edge_subgraph(graph.edges)
        notes.append("Columns with no edge in the picture are left out.")
    return graph, " ".join(notes)


def focused(graphs: list[nx.DiGraph], focus: Any) -> list[nx.DiGraph]:
    """The graphs on these columns and their neighbours in any of them."""
    if focus is None:
        return graphs
    several = isinstance(focus, Iterable) and not isinstance(focus, str) and focus not in graphs[0]
    labels = list(focus) if several else [focus]
    if unknown := [label for label in labels if label not in graphs[0]]:
        raise ValueError(f"focus names unknown columns: {listed(unknown)}.")
    near = set(labels)
    for graph, label in itertools.product(graphs, labels):
        near.update(nx.all_neighbors(graph, label))
    return [graph.subgraph(near) for graph in graphs]


def _pairs(edges: pd.DataFrame) -> list[tuple[Hashable, Hashable]]:
    return list(zip(edges.source, edges.target, strict=True))


def _without(graph: nx.DiGraph, pairs: list[tuple[Hashable, Hashable]]) -> nx.DiGraph:
    return nx.restricted_view(graph, [], pairs + [(b, a) for a, b in pairs])


def tabulate(rows: list[tuple[Any, ...]], columns: dict[str, Any]) -> pd.DataFrame:
    """A table of pairs with these further columns. Labels keep their types."""
    frame = pd.DataFrame(rows, columns=["source", "target", *columns], dtype=object)
    return frame.astype(columns)


def check_pair(a: Hashable, b: Hashable, labels: Any) -> None:
    for label in (a, b):
        if label not in labels:
            raise ValueError(f"There is no column {label!r}.")
    if a == b:
        raise ValueError(f"explain needs two different columns, not {a!r} twice.")
