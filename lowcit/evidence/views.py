"""How a graph with evidence is printed, drawn and shown in a notebook."""

import html
from collections.abc import Hashable
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import drawing

_MAX_PRINTED, _MAX_IN_HTML, _MAX_NAME_WIDTH = 20, 100, 50


class View:
    """What `Result`, `PAG` and `Stability` share. Each says what to show; this says how."""

    edges: pd.DataFrame

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language, in the style of `plot`.

        Returns
        -------
        str
            The DOT text.
        """
        return drawing.to_dot(self._graph(), **self._style())

    def plot(self, ax: Any = None, *, title: str | None = None) -> Any:
        """Draw the graph, with a legend for each look that occurs.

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
        return drawing.plot_graph(self._graph(), **self._style(), title=title, ax=ax)

    def __repr__(self) -> str:
        ranked = self._ranked()
        rows = self._printed(ranked.head(_MAX_PRINTED))
        width = min(max((len(name) for name, _ in rows), default=0), _MAX_NAME_WIDTH)
        lines = [f"  {name:{width}}  {figures}" for name, figures in rows if len(ranked)]
        if len(ranked) > _MAX_PRINTED:
            lines.append(f"  ... and {len(ranked) - _MAX_PRINTED} weaker edges; see .edges")
        return "\n".join([*self._summary(), *lines])

    def _repr_html_(self) -> str:
        table = self._ranked().to_html(
            index=False, max_rows=_MAX_IN_HTML, float_format="{:.3g}".format, escape=True
        )
        summary = "<br>".join(map(html.escape, self._summary()))
        picture = drawing.to_html(self._graph(), **self._style())
        # These classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{picture}{table}</div>'

    def _graph(self) -> nx.DiGraph:
        """What is drawn. An undirected edge is both arcs."""
        raise NotImplementedError

    def _style(self) -> dict[str, Any]:
        """The options of `drawing.plot_graph`."""
        raise NotImplementedError

    def _summary(self) -> list[str]:
        raise NotImplementedError

    def _printed(self, edges: pd.DataFrame) -> list[tuple[str, str]]:
        """Each edge as text and its figures, after any heading."""
        raise NotImplementedError

    def _ranked(self) -> pd.DataFrame:
        return self.edges.sort_values("strength", ascending=False, kind="stable")

    def _figures(self, *names: str) -> dict[str, Any]:
        """These columns of `edges`, each by (source, target)."""
        pairs = list(zip(self.edges.source, self.edges.target, strict=True))
        return {name: dict(zip(pairs, self.edges[name], strict=True)) for name in names}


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
