"""A value of every form that a file can hold. Stored files have these, so only add at the end."""

import datetime
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd

DAYS = pd.date_range("2021-10-30 02:30", periods=3, freq="12h")
STATES = {
    "text": ["", 'é"\\\n', "\U0001f600"],
    "mixed": [1, "1", 2.5],
    "huge": [2**70, 2**70 + 1, -1],
    "numpy": [np.float32(0.1), np.int8(3), np.str_("x")],
    "tuples": [("a", 1), ("a", 2), ("b", 1)],
    "bytes": [b"\xff", b"a", b"b"],
    "decimals": [Decimal("1.10"), Decimal("2"), Fraction(7, 3)],
    "uuids": [uuid.UUID(int=number) for number in range(3)],
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 9)],
    "times": [datetime.time(hour, 30) for hour in (1, 2, 9)],
    "datetimes": list(DAYS.to_pydatetime()),
    "timestamps": list(DAYS.as_unit("ns") + pd.Timedelta(1, "ns")),
    "zoned": list(DAYS.tz_localize("UTC").tz_convert("Europe/Berlin")),
    "offsets": list(DAYS.tz_localize("+05:30")),
    "durations": list(pd.to_timedelta([1, 2, 9], "h")),
    "periods": list(pd.period_range("2020Q1", periods=3, freq="Q")),
    "intervals": list(pd.interval_range(0.0, 3.0, closed="left")),
}
OTHER_VALUES = [
    [None, True, 1.0, -0.0, 1e-320, float("nan"), -float("inf"), 1j, pd.NA, pd.NaT, "\ud800"],
    {(1, 2): {3}, None: frozenset("a"), "dict": {"tuple": []}},
    datetime.timedelta(-1, 2, 3),
    np.arange(6.0).reshape(2, 3).T,
    np.array([(1, 2), None, "a"], object),
    np.empty((0, 3), "datetime64[s]"),
    pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
]
VALUES = [*STATES.values(), *OTHER_VALUES]
