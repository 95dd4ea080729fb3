"""From a network's codes and numbers back to cells, as the fitted table had them."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data.times import zone_of
from lowcit.networks.structure import Structure

_MAX_WHOLE = 2.0**53
"""Beyond this every float is whole, so being so says nothing."""


class Form(NamedTuple):
    """What all the fitted cells of a measurement had in common."""

    whole: bool = False
    never_negative: bool = False
    zone: str | None = None
    """Of dates."""

    def allowing(self, values: np.ndarray) -> "Form":
        """What they also have in common with the past of a series."""
        return self._replace(never_negative=self.never_negative and not (values < 0).any())


def forms_of(
    frame: pd.DataFrame, structure: Structure, values: np.ndarray, codings: Mapping[Hashable, Any]
) -> dict[Hashable, Form]:
    """For each measurement. `values` is [node, row]."""
    forms = {}
    for label, cells in zip(structure.nodes, values, strict=True):
        unit = codings[label]
        if unit == "date":
            forms[label] = Form(zone=zone_of(frame[label]))
        elif isinstance(unit, str):
            present = cells[~np.isnan(cells)]
            whole = unit == "number" and ((present % 1 == 0) & (abs(present) < _MAX_WHOLE)).all()
            forms[label] = Form(bool(whole), never_negative=bool((present >= 0).all()))
    return forms


def written(values: np.ndarray, coding: Any, form: Form) -> pd.Index:
    """Codes as their states, and numbers as they are or as dates or durations."""
    if not isinstance(coding, str):
        return pd.Index(coding.names, tupleize_cols=False)[values.astype(int)]
    if form.never_negative:
        values = values.clip(min=0)
    if form.whole:
        return pd.Index(np.rint(values.clip(-_MAX_WHOLE, _MAX_WHOLE)).astype(np.int64))
    if coding == "number":
        return pd.Index(values)
    microseconds = np.rint(values * 1e6).astype(np.int64)
    if coding == "duration":
        return pd.Index(microseconds.view("timedelta64[us]"))
    dates = pd.DatetimeIndex(microseconds.view("datetime64[us]"))
    return dates if form.zone is None else dates.tz_localize("UTC").tz_convert(form.zone)
