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
"""These options go by causal-learn's own names, so they are not taken as keywords."""


class NamedTable:
    """The table under its node names, and the other ways to call each column."""

    def __init__(self, data: Any, names: Sequence[str] | None) -> None:
        frame = as_frame(data, least_rows=0)
        original = list(frame.columns)
        if names is not None:
            if isinstance(names, str) or not len(names) == len(set(names)) == len(original):
                raise ValueError(
                    f"node_names must be {len(original)} different names, not {names!r}."
                )
            frame = frame.set_axis(pd.Index(list(names), tupleize_cols=False), axis="columns")
        self.frame = frame
        self._renamed = names is not None

        labels = list(frame.columns)
        has_integer_labels = any(isinstance(label, int) for label in original)
        positions = () if has_integer_labels else range(len(labels))
        self._aliases: dict[Any, Hashable] = {}
        # Where two ways of naming clash, the later one wins.
        for aliases in (positions, graphs.node_names(labels), original, labels):
            self._aliases.update(zip(aliases, labels, strict=False))

    def label_of(self, name: Any) -> Hashable:
        """The label of the column that goes by this name. Anything else comes back as it is."""
        # False turns an option off, but as a key it would equal the position 0.
        if name is False or not isinstance(name, Hashable):
            return name
        return self._aliases.get(name, name)

    def node_names(self, labels: Sequence[Hashable]) -> list[str]:
        """What the graph calls these columns."""
        return list(map(str, labels)) if self._renamed else graphs.node_names(labels)

    def options(
        self, test: Any, alpha: float, knowledge: Any, show_progress: bool, keywords: dict[str, Any]
    ) -> Options:
        """The learner's options, with each column called by its label. Others are the test's."""
        option_names = OPTIONS.keys() - _RENAMED
        for_test = {name: value for name, value in keywords.items() if name not in option_names}
        for_learner = {
            name: self._relabelled(name, value)
            for name, value in keywords.items()
            if name in option_names
        }
        counts_and_weights = [
            for_learner[name]
            for name in ("counts", "weights")
            if name in for_learner and isinstance(for_learner[name], Hashable)
        ]
        variables = [label for label in self.frame.columns if label not in counts_and_weights]
        return Options(
            **for_learner,
            test=independence.choose(test, **for_test),
            alpha=alpha,
            knowledge=read_knowledge(knowledge, variables).relabelled(self._aliases),
            show_progress=show_progress,
        )

    def _relabelled(self, option: str, value: Any) -> Any:
        """The option's value with labels for its columns. `Options` refuses a malformed one."""
        if option in NAMING_A_COLUMN:
            return self.label_of(value)
        if option == "interventions":
            return self._relabelled_mask(value)
        if option == "kinds" and isinstance(value, Mapping):
            return {self.label_of(name): kind for name, kind in value.items()}
        if option == "literal" and isinstance(value, list | tuple | set):
            return [self.label_of(name) for name in value]
        if option == "order" and value is not None:
            return [self.label_of(name) for name in list_order(value)]
        return value

    def _relabelled_mask(self, mask: Any) -> Any:
        if isinstance(mask, np.ndarray):
            index = self.frame.index if len(mask) == len(self.frame) else None
            mask = pd.DataFrame(mask, index=index)
        if isinstance(mask, pd.DataFrame):
            return mask.rename(columns=self.label_of)
        return mask
