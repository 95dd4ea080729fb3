"""What a `PAG` tells its reader."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from lowcit.drawing.edges import ARROW, TAIL
from lowcit.evidence.tables import pairs_of
from lowcit.learning.presentation import TIERS_CALL, ResultPresentation
from lowcit.pag.explanations import MEANINGS
from lowcit.pag.marks import Cause, Rule
from lowcit.reports import Link, Origin
from lowcit.reports.assumptions import why_assumed
from lowcit.reports.presentation import tally
from lowcit.reports.wording import counted, sentence

if TYPE_CHECKING:
    from lowcit.pag.result import PAG

_CLAIMS = {
    "-->": ("is a cause", "are causes"),
    "<->": ("is due to a hidden common cause", "are due to hidden common causes"),
    "o->": ("may be a cause or be due to a hidden one", "may be causes or be due to hidden ones"),
    "o-o": ("is wholly open", "are wholly open"),
}
"""What is said of one edge with each symbol, and of several."""


class PAGPresentation(ResultPresentation):
    """The evidence for the edges is that of the learned graph. The marks are the PAG's own."""

    def __init__(self, pag: PAG, on_page: bool) -> None:
        super().__init__(pag.learned, on_page)
        self.pag = pag

    @cached_property
    def edges(self) -> pd.DataFrame:
        edges = self._with_lagged(self.pag.edges, self.pag.lagged)
        return edges.sort_values("strength", ascending=False, kind="stable")

    def graph(self) -> nx.DiGraph:
        graph = nx.empty_graph(self.pag.kinds, nx.DiGraph)
        graph.add_edges_from(self.pag.marks)
        graph.add_edges_from(ends for ends in pairs_of(self.edges) if ends[0] in self.evidence.lags)
        return graph

    def style(self) -> dict[str, Any]:
        figures = self._figures("strength", "edge_probability", "sign")
        return figures | {"marks": self.pag.marks, "tiers": self.result.knowledge.tiers}

    def origin(self, edge: Any) -> Origin:
        if edge.source in self.evidence.lags:
            return Origin.TIME
        origins = {_origin_of(cause) for _, _, cause in self._set_marks(edge)}
        # An edge whose two marks have different origins is as firm as the less direct of them.
        for origin in (Origin.IMPLIED, Origin.ROWS, Origin.ASSUMED):
            if origin in origins:
                return origin
        return Origin.OPEN

    def link(self, edge: Any) -> Link:
        if edge.source in self.evidence.lags:
            link = self._link(edge, "->", "The earlier value comes first.")
            return link._replace(meaning="A hidden cause of both was not looked for.")
        reasons = dict.fromkeys(self._why_set(*mark) for mark in self._set_marks(edge))
        direction = " ".join(reasons) or "Nothing in the rows or the assumptions settles it."
        return self._link(edge, edge.edge, direction)._replace(meaning=self._meaning(edge))

    def title(self) -> str:
        return "How the columns are linked, allowing for hidden causes"

    def findings(self) -> list[str]:
        edges = counted(len(self.edges), self.words.edge)
        symbols = Counter(self.pag.edges.edge)
        claims = {_CLAIMS[symbol]: symbols[symbol] for symbol in _CLAIMS}
        noun = f"same-time {self.words.edge}" if len(self.pag.lagged) else self.words.edge
        return [
            f"Allowing for hidden causes, lowcit found {edges} in a table of "
            f"{self._size_of_table()}.",
            *self._on_lags(),
            *(tally(noun, claims) if symbols.keys() - {"o-o"} else []),
            *self._on_doubt(),
            *self._on_directions(),
        ]

    def terms(self) -> str:
        return (
            "A link joins two columns whose relation no other columns explain. One may cause the "
            "other, or they may share a hidden cause, which is one that is not in the table. An "
            "arrowhead at a column says that it does not cause the other one, and a circle says "
            "that this is not known."
        )

    def _on_hidden_causes(self) -> str:
        return (
            "The graph allows for causes that are not in the table. It does assume that rows were "
            "not chosen for the table because of their values."
        )

    def _advice(self) -> list[str]:
        if self.words.on_page or 2 * self.origins[Origin.OPEN] <= len(self.edges):
            return []
        return [f"To settle more directions, say which columns come first: {TIERS_CALL}."]

    def _meaning(self, edge: Any) -> str:
        names = {"a": self.words.name(edge.source), "b": self.words.name(edge.target)}
        meaning = MEANINGS[edge.edge].format(**names)
        if edge.edge == "-->":
            meaning += (
                f", and they {'share no' if edge.unconfounded else 'may also share a'} hidden cause"
            )
        return sentence(meaning)

    def _set_marks(self, edge: Any) -> list[tuple[int, int, Cause]]:
        """For each end that is no circle: its node, the other node, and why its mark was set."""
        source, target = self._ends(edge)
        causes = self.pag.record.marks.causes
        ends = [(target, source), (source, target)]
        return [
            (node, other, causes[other, node]) for node, other in ends if (other, node) in causes
        ]

    def _why_set(self, node: int, other: int, cause: Cause) -> str:
        labels = self.evidence.labels
        mark = self.pag.record.marks.at[other][node]
        if cause.rule == Rule.KNOWLEDGE:
            first, second = (other, node) if mark == ARROW else (node, other)
            return why_assumed(self.words, labels[first], labels[second])
        names = self.pair_words.names
        if cause.triple is None or _origin_of(cause) == Origin.IMPLIED:
            return "It follows from the marks of nearby links, so it holds only if those do."
        a, middle, b = cause.triple
        if cause.rule == Rule.COLLIDER:
            return (
                f"{names((a, b))} become related among rows that are alike in {names([middle])}, "
                "which shows that it causes neither of them."
            )
        claim = f"{names([node])} is {'a' if mark == TAIL else 'no'} cause of {names([other])}"
        return f"A longer chain of links shows that {claim}."


def _origin_of(cause: Cause) -> Origin:
    if cause.rule == Rule.KNOWLEDGE:
        return Origin.ASSUMED
    is_tested = cause.rule in (Rule.COLLIDER, Rule.DISCRIMINATING_PATH)
    return Origin.ROWS if is_tested else Origin.IMPLIED
