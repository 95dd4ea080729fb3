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


def choose(score: Any) -> ScoreChoice:
    """A score by its name, or an object, which is used as it is."""
    if isinstance(score, str):
        return ScoreChoice(score.lower(), NAMES[score.lower()], partial(_named, score.lower()))
    if isinstance(score, type) or not hasattr(score, "local_score"):
        raise TypeError(f"pgmpy's {score!r} is not the name or an object of a structure score.")
    return ScoreChoice(type(score).__name__, make=lambda _: _Local(score, {}), follows_rows=False)


@dataclass(frozen=True)
class _Local:
    own: Any
    names: dict[Any, str]

    def score(self, node: Any, parents: tuple[Any, ...]) -> float:
        child, *others = (self.names.get(label, label) for label in (node, *parents))
        return self.own.local_score(child, tuple(others))


def _named(name: str, dataset: Dataset) -> _Local:
    if dataset.source.missing_share or dataset.design.weighted or dataset.source.design.is_set:
        raise ValueError(
            f"pgmpy's score {name} cannot allow for missing cells, weights or interventions. "
            "Use the built-in score."
        )
    nodes = dataset.active.nonzero()[0].tolist()
    rows = (
        slice(None) if holds_all_rows(dataset) else dataset.examples.repeat(dataset.design.counts)
    )
    values = np.column_stack([dataset.source.column(node).as_numbers()[rows] for node in nodes])
    frame = typed_frame(values, [dataset.kinds[node] != "continuous" for node in nodes])
    names = dict(zip((dataset.labels[node] for node in nodes), frame.columns, strict=True))
    return _Local(structure_score.get_scoring_method(name, frame), names)
