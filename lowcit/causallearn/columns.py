"""The ways in which causal-learn's users call a column: by position, by label or by node name."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lowcit.causallearn import graphs, independence
from lowcit.data import as_frame
from lowcit.graphs.knowledge import list_order, read_knowledge
from lowcit.learning.options import NAMING_A_COLUMN, OPTIONS, Options

_RENAMED = {"test", "knowledge"}
"""The options that go by causal-learn's own names."""


class NamedTable:
    """The table under its node names, and the other ways to call each column."""

    def __init__(self, data: Any, names: Sequence[str] | None) -> None:
        frame = as_frame(data, least_rows=0)
        given = list(frame.columns)
        if names is not None:
            if isinstance(names, str) or not len(names) == len(set(names)) == len(given):
                raise ValueError(f"node_names must be {len(given)} different names, not {names!r}.")
            frame = frame.set_axis(pd.Index(list(names), tupleize_cols=False), axis="columns")
        columns = list(frame.columns)
        positions = () if any(isinstance(label, int) for label in given) else range(len(given))
        self.frame, self._renamed = frame, names is not None
        self._aliases: dict[Any, Hashable] = {}
        for others in (positions, graphs.node_names(columns), given, columns):
            self._aliases.update(zip(others, columns, strict=False))

    def label_of(self, name: Any) -> Hashable:
        return (
            self._aliases.get(name, name)
            if isinstance(name, Hashable) and name is not False
            else name
        )

    def node_names(self, labels: Sequence[Hashable]) -> list[str]:
        """What the graph calls these columns."""
        return list(map(str, labels)) if self._renamed else graphs.node_names(labels)

    def options(
        self, test: Any, alpha: float, knowledge: Any, show_progress: bool, keywords: dict[str, Any]
    ) -> Options:
        """The learner's options, with each column called by its label. Others are the test's."""
        given = {name: keywords.pop(name) for name in keywords.keys() & OPTIONS.keys() - _RENAMED}
        naming: dict[str, Any] = {
            name: self.label_of(given[name]) for name in given.keys() & set(NAMING_A_COLUMN)
        }
        describing = [
            naming[name]
            for name in naming.keys() & {"counts", "weights"}
            if isinstance(naming[name], Hashable)
        ]
        columns = [label for label in self.frame.columns if label not in describing]
        if isinstance(mask := given.get("interventions"), np.ndarray):
            mask = pd.DataFrame(
                mask, index=self.frame.index if len(mask) == len(self.frame) else None
            )
        if isinstance(mask, pd.DataFrame):
            given["interventions"] = mask.rename(columns=self.label_of)
        if isinstance(kinds := given.get("kinds"), Mapping):
            given["kinds"] = {self.label_of(name): kinds[name] for name in kinds}
        if isinstance(given.get("literal"), list | tuple | set):
            given["literal"] = list(map(self.label_of, given["literal"]))
        if given.get("order") is not None:
            given["order"] = list(map(self.label_of, list_order(given["order"])))
        return Options(
            **given | naming,
            test=independence.choose(test, **keywords),
            alpha=alpha,
            knowledge=read_knowledge(knowledge, columns).relabelled(self._aliases),
            show_progress=show_progress,
        )
