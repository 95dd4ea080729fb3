"""What `learn_pag` returns."""

import math
import os
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import saving
from lowcit.evidence.views import View, check_pair, tabulate
from lowcit.learning.result import TIERS_CALL, Result
from lowcit.pag.explanations import Record
from lowcit.support.hosts import adapter

_LEARNED_COLUMNS = {"p_value": float, "strength": float, "edge_probability": float, "sign": int}
_EDGE_COLUMNS = {
    "edge": str,
    "source_mark": str,
    "target_mark": str,
    "unconfounded": bool,
    **_LEARNED_COLUMNS,
    "reason": str,
}


@dataclass(frozen=True, repr=False, eq=False)
class PAG(View):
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

    _key = (
        "--> is a cause, <-> a hidden common cause, o-> one or both, and o-o open. "
        "Strength is the conditional mutual information, in nats."
    )

    @cached_property
    def marks(self) -> dict[tuple[Hashable, Hashable], str]:
        """``marks[a, b]`` is the mark at b's end: "tail", "arrow" or "circle".

        Each edge is there in both orders.
        """
        labels = self.record.evidence.labels
        at = self.record.marks.at
        marks = {}
        for a, b in self._pairs:
            marks[labels[a], labels[b]] = at[a][b]
            marks[labels[b], labels[a]] = at[b][a]
        return marks

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row for each edge, with a single arrowhead at `target`.

        `edge` is "-->", "<->", "o->" or "o-o", and `source_mark` and `target_mark` spell it out.
        `unconfounded` is True for a cause that shares no hidden cause with its effect (a visible
        edge). `p_value`, `strength`, `edge_probability`, `sign` and `reason` are the evidence that
        the two are adjacent, as in `Result.edges`.
        """
        record = self.record
        dag = self.learned.dag
        rows = []
        for a, b in self._pairs:
            source, target = record.evidence.labels[a], record.evidence.labels[b]
            known = dag.get_edge_data(source, target) or dag.get_edge_data(target, source) or {}
            known = {"sign": 0} | known
            figures = [known.get(name, math.nan) for name in _LEARNED_COLUMNS]
            marks = record.symbol(a, b), self.marks[target, source], self.marks[source, target]
            unconfounded = record.is_unconfounded(a, b)
            rows.append((source, target, *marks, unconfounded, *figures, record.of_edge(a, b)))
        return tabulate(rows, _EDGE_COLUMNS)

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
        check_pair(a, b, self.kinds)
        record = self.record
        ends = record.evidence.index[a], record.evidence.index[b]
        if (a, b) not in self.marks:
            chance = "" if record.evidence.adjacent(*ends) else record.of_chance(*ends)
            return f"separated: {record.with_level(record.of_separation(*ends))}{chance}"
        ends = record.turned(*ends)
        copies = "" if record.evidence.derived.keys() & set(ends) else record.of_copies(*ends)
        reason = record.with_level(record.of_edge(*ends)) + record.of_chance(*ends)
        return f"adjacent: {reason}.{copies} {record.of_marks(*ends)}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the PAG to a JSON file, which `lowcit.load` reads in this or any later release.

        The file holds no rows, but it does name the columns and their states. If saving fails, any
        earlier file stays as it was.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        saving.save(self, path)

    def to_causallearn(self) -> Any:
        """Convert the graph for causal-learn.

        Returns
        -------
        GeneralGraph
            As from `fci`, with its nodes in the order of the columns.
        """
        return adapter("causallearn", "fci").to_general_graph(self)

    def _printed(self, edges: pd.DataFrame) -> list[tuple[str, str]]:
        return [(f"{e.source} {e.edge} {e.target}", e.reason) for e in edges.itertuples()]

    def _summary(self) -> list[str]:
        symbols = Counter(self.edges.edge)
        return [
            f"lowcit PAG: nodes {len(self.kinds)}, edges {len(self.edges)} "
            f"({symbols['-->']} --> cause, {symbols['<->']} <-> hidden common cause, "
            f"{symbols['o->']} o-> one or both, {symbols['o-o']} o-o open)",
            *self.learned._summary()[1:],
        ]

    def _caveats(self) -> list[str]:
        advice = f"Most directions are open. Tiers would help: learn_pag(data, {TIERS_CALL})."
        if (self.edges.edge == "o-o").mean() > 0.5:
            return [*self.learned._objections(), advice]
        return self.learned._objections()

    def _sections(self) -> dict[str, str]:
        return self.learned._sections()

    def _appendices(self) -> dict[str, str]:
        return self.learned._appendices()

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """The edges within a row, turned as `edges` shows them, in the order of the columns."""
        record = self.record
        position = record.evidence.positions
        pairs = {record.turned(a, b) for a, near in enumerate(record.marks.at) for b in near}
        pairs = {ends for ends in pairs if not any(map(record.evidence.is_past, ends))}
        return sorted(pairs, key=lambda ends: (position[ends[0]], position[ends[1]]))

    def _ranked(self) -> pd.DataFrame:
        return super()._ranked().drop(columns=["source_mark", "target_mark"])

    def _graph(self) -> nx.DiGraph:
        return nx.compose(nx.empty_graph(self.kinds, nx.DiGraph), nx.DiGraph(list(self.marks)))

    def _style(self) -> dict[str, Any]:
        figures = self._figures("strength", "edge_probability", "sign")
        return figures | {"marks": self.marks, "tiers": self.learned.knowledge.tiers}
