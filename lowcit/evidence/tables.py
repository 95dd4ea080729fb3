"""Pairs of columns under the user's labels: tables of them, and the check of one."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd


def tabulate(rows: list[tuple[Any, ...]], columns: dict[str, Any]) -> pd.DataFrame:
    """A table of pairs with these further columns. Labels keep their types."""
    frame = pd.DataFrame(rows, columns=["source", "target", *columns], dtype=object)
    return frame.astype(columns)


def tabulate_with_lags(
    rows: Iterable[tuple[Any, ...]],
    columns: dict[str, Any],
    lags: Mapping[Any, tuple[Hashable, int]],
    labels: Iterable[Hashable],
) -> pd.DataFrame:
    """As `tabulate`, in the order of `labels`. A source that is a lag becomes column and lag."""
    position = {label: place for place, label in enumerate(labels)}
    keyed = {}
    for label, target, *cells in rows:
        source, lag = lags.get(label, (label, 0))
        keyed[position[source], position[target], lag] = (source, target, lag, *cells)
    return tabulate([keyed[key] for key in sorted(keyed)], {"lag": int, **columns})


def pairs_of(edges: pd.DataFrame) -> list[tuple[Hashable, Hashable]]:
    return list(zip(edges.source, edges.target, strict=True))


def check_pair(a: Hashable, b: Hashable, labels: Any) -> None:
    for label in (a, b):
        if label not in labels:
            raise ValueError(f"There is no column {label!r}.")
    if a == b:
        raise ValueError(f"explain needs two different columns, not {a!r} twice.")
