"""pgmpy's structure scores, as the search asks them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pgmpy import structure_score

from lowcit.data import Dataset, Reading
from lowcit.independence.outside import holds_all_rows
from lowcit.pgmpy.independence import typed_frame
from lowcit.scores.choice import ScoreChoice

NAMES: dict[str, Reading] = {
    **dict.fromkeys(["k2", "bdeu", "bds", "bic-d", "aic-d", "ll-d"], "nominal"),
    **dict.fromkeys(["bic-g", "aic-g", "ll-g"], "continuous"),
    **dict.fromkeys(["bic-cg", "aic-cg", "ll-cg"], "auto"),
}
"""These are the names of pgmpy's scores, each with the way in which it needs the table read."""


def choose(score: Any) -> ScoreChoice:
    """A score by its name, or an object, which is used as it is."""
    if isinstance(score, str):
        name = score.lower()
        return ScoreChoice(name, NAMES[name], partial(_build_named_score, name))
    if isinstance(score, type) or not hasattr(score, "local_score"):
        raise TypeError(f"pgmpy's {score!r} is not the name or an object of a structure score.")
    wrapped = _PgmpyScore(score, names={})
    return ScoreChoice(type(score).__name__, make=lambda _: wrapped, follows_rows=False)


@dataclass(frozen=True)
class _PgmpyScore:
    """A score of pgmpy's as a `LocalScore`."""

    host_score: Any
    names: dict[Any, str]
    """What the host's score calls each column, where that is not its label."""

    def score(self, node: Any, parents: tuple[Any, ...]) -> float:
        parent_names = tuple(self.names.get(parent, parent) for parent in parents)
        return self.host_score.local_score(self.names.get(node, node), parent_names)


def _build_named_score(name: str, dataset: Dataset) -> _PgmpyScore:
    source = dataset.source
    if source.missing_share or dataset.design.weighted or source.design.is_set:
        raise ValueError(
            f"pgmpy's score {name} cannot allow for missing cells, weights or interventions. "
            "Use the built-in score."
        )
    nodes = np.flatnonzero(dataset.active).tolist()
    values = np.column_stack([source.column(node).as_numbers() for node in nodes])
    if not holds_all_rows(dataset):
        values = values[dataset.examples.repeat(dataset.design.counts)]
    frame = typed_frame(values, [dataset.kinds[node] != "continuous" for node in nodes])
    labels = [dataset.labels[node] for node in nodes]
    names = dict(zip(labels, frame.columns, strict=True))
    return _PgmpyScore(structure_score.get_scoring_method(name, frame), names)
