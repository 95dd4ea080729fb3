"""What `learn_pag` returns."""

import math
import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lowcit import saving
from lowcit.evidence.tables import check_pair, tabulate, tabulate_with_lags
from lowcit.learning.result import Result
from lowcit.pag.explanations import Record
from lowcit.pag.presentation import PAGPresentation
from lowcit.reports import View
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
        rows = []
        for a, b in self._pairs:
            source, target = record.evidence.labels[a], record.evidence.labels[b]
            figures = self._figures(source, target)
            marks = record.symbol(a, b), self.marks[target, source], self.marks[source, target]
            unconfounded = record.is_unconfounded(a, b)
            rows.append((source, target, *marks, unconfounded, *figures, record.of_edge(a, b)))
        return tabulate(rows, _EDGE_COLUMNS)

    @cached_property
    def lagged(self) -> pd.DataFrame:
        """A row for each effect of `source` on `target`, `lag` steps later. Empty without `time`.

        Time directs these edges, so they have no marks, and a hidden cause of both ends is not
        ruled out. The other columns are the evidence that the two are adjacent, as in `edges`.
        """
        record = self.record
        evidence = record.evidence
        rows = []
        for lag in evidence.lags:
            for node in record.marks.at[evidence.index[lag]]:
                if evidence.is_past(node):
                    continue
                ends = evidence.index[lag], node
                target = evidence.labels[node]
                rows.append((lag, target, *self._figures(lag, target), record.of_edge(*ends)))
        columns = {**_LEARNED_COLUMNS, "reason": str}
        return tabulate_with_lags(rows, columns, evidence.lags, self.kinds)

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

    def _figures(self, a: Hashable, b: Hashable) -> list[float]:
        """The `_LEARNED_COLUMNS` of a pair, from the graph that the search started with."""
        dag = self.learned.measured_dag
        known = {"sign": 0} | (dag.get_edge_data(a, b) or dag.get_edge_data(b, a) or {})
        return [known.get(name, math.nan) for name in _LEARNED_COLUMNS]

    def _presentation(self, on_page: bool = False) -> PAGPresentation:
        return PAGPresentation(self, on_page)

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """The edges within a row, turned as `edges` shows them, in the order of the columns."""
        record = self.record
        position = record.evidence.positions
        pairs = {record.turned(a, b) for a, near in enumerate(record.marks.at) for b in near}
        pairs = {ends for ends in pairs if not any(map(record.evidence.is_past, ends))}
        return sorted(pairs, key=lambda ends: (position[ends[0]], position[ends[1]]))
