"""The ways in which causal-learn's users call a column: by position, by label or by node name."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lowcit.causallearn import graphs
from lowcit.data import as_frame
from lowcit.graphs.knowledge import list_order, read_knowledge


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
        return self._aliases.get(name, name) if isinstance(name, Hashable) else name

    def node_names(self, labels: Sequence[Hashable]) -> list[str]:
        """What the graph calls these columns."""
        return list(map(str, labels)) if self._renamed else graphs.node_names(labels)

    def on_labels(
        self, order: Any, knowledge: Any, kinds: Any, counts: Any, weights: Any, interventions: Any
    ) -> dict[str, Any]:
        """The keywords of `learn` that name columns, with each column called by its label."""
        counts, weights = self.label_of(counts), self.label_of(weights)
        design = [label for label in (counts, weights) if isinstance(label, Hashable)]
        columns = [label for label in self.frame.columns if label not in design]
        if isinstance(interventions, np.ndarray):
            interventions = pd.DataFrame(interventions)
        if isinstance(interventions, pd.DataFrame):
            interventions = interventions.rename(columns=self.label_of)
        if isinstance(kinds, Mapping):
            kinds = {self.label_of(name): kinds[name] for name in kinds}
        return {
            "order": None if order is None else list(map(self.label_of, list_order(order))),
            "knowledge": read_knowledge(knowledge, columns).relabelled(self._aliases),
            "kinds": kinds,
            "counts": counts,
            "weights": weights,
            "interventions": interventions,
        }
