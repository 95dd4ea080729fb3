"""`View`: the methods by which a graph with evidence is printed, drawn and put on a page."""

import itertools
from collections.abc import Iterable
from numbers import Real
from typing import Any

import networkx as nx

from lowcit import drawing
from lowcit.evidence.tables import pairs_of
from lowcit.reports.presentation import Presentation
from lowcit.reports.printing import print_out
from lowcit.support.warnings import listed


class View:
    """What `Result`, `PAG` and `Stability` share."""

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language, in the style of `plot`.

        Returns
        -------
        str
            The DOT text.
        """
        shown = self._presentation()
        return drawing.to_dot(shown.graph(), **shown.style())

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
        shown = self._presentation()
        (graph,) = focused([likely_part(shown, min_probability)], focus)
        return drawing.plot_graph(graph, **shown.style_of(graph), title=title, ax=ax)

    def to_html(self, *, title: str | None = None) -> str:
        """Write one page for a colleague: what was found, what was assumed, and the evidence.

        A reader can search for a column and zoom the picture. The page reads on a phone, in dark
        mode, in print and with scripts off.

        Parameters
        ----------
        title : str, optional
            The heading of the page, shown literally.

        Returns
        -------
        str
            A whole HTML document in ASCII, which needs no other file. It holds no rows, but names
            each column's categories, or its least and greatest value.
        """
        from lowcit.reports.pages import write_page

        return write_page(self._presentation(on_page=True), title)

    def __repr__(self) -> str:
        return print_out(self._presentation())

    def _repr_html_(self) -> str:
        from lowcit.reports.pages import write_for_notebook

        return write_for_notebook(self._presentation())

    def _presentation(self, on_page: bool = False) -> Presentation:
        raise NotImplementedError


def likely_part(shown: Presentation, min_probability: float) -> nx.DiGraph:
    """The graph without the edges whose probability is lower."""
    if not (isinstance(min_probability, Real) and 0 <= min_probability <= 1):
        raise ValueError(f"min_probability must be from 0 to 1, not {min_probability!r}.")
    chances = shown.edges[shown.probability]
    if min_probability and chances.isna().any():
        raise ValueError("min_probability needs probabilities, which only a score gives.")
    return shown.graph_without(pairs_of(shown.edges[chances < min_probability]))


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
