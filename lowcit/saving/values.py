"""Python's values as JSON, each with its exact type.

None, booleans, integers, finite floats, text and lists stand for themselves. Anything else is an
object with one key, which names either a form in `_FORMS` or a class in `classes.STORED`.
"""

import base64
import datetime
import io
import json
import math
import uuid
import zlib
import zoneinfo
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.saving.classes import STORED, fields_of, stored_class, stored_names

_OWN_JSON = (type(None), bool, int, str)
"""The types that JSON holds as they are. So does a float, if it is finite."""


class Form(NamedTuple):
    """How the values of one type are written."""

    kind: type
    take_apart: Callable[[Any], Any]
    """Gives simpler values, which are encoded in their turn."""
    put_together: Callable[[Any], Any]


def encode(value: Any) -> Any:
    """The value in JSON's types."""
    kind = type(value)
    if kind in _OWN_JSON or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(item) for item in value]
    if name := stored_names().get(kind):
        if isinstance(value, Enum):
            return {name: value.name}
        return {name: {field: encode(item) for field, item in fields_of(value).items()}}
    name = _name_of_form(value)
    return {name: encode(_FORMS[name].take_apart(value))}


def decode(encoded: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(encoded, list):
        return [decode(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((name, content),) = encoded.items()
    if name in _FORMS:
        return _FORMS[name].put_together(decode(content))
    if name not in STORED:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    stored = stored_class(name)
    if issubclass(stored, Enum):
        return stored[content]
    return stored(**{field: decode(item) for field, item in content.items()})


def _name_of_form(value: Any) -> str:
    kind = type(value)
    if kind is np.ndarray and value.dtype == object:
        return "objects"
    if kind in _NAMES_OF_FORMS:
        return _NAMES_OF_FORMS[kind]
    # Each of these has a subclass for every type of element. No other subclass passes for its base.
    for base in (np.generic, pd.Index):
        if isinstance(value, base):
            return _NAMES_OF_FORMS[base]
    path = f"{kind.__module__}.{kind.__qualname__}"
    if path.startswith("lowcit."):
        raise TypeError(f"{path} cannot be saved, since lowcit.saving.classes.STORED lacks it.")
    raise TypeError(
        f"{value!r} cannot be saved, since a file holds no code, and so no {path}. If it is a "
        "column's label or one of its states, turn it into text or a number, and learn again."
    )


def _array_to_text(array: np.ndarray | np.generic) -> str:
    """NumPy's own file format keeps the type, the shape and every bit."""
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
    return base64.b64encode(zlib.compress(file.getvalue())).decode()


def _array_from_text(text: str) -> np.ndarray:
    file = io.BytesIO(zlib.decompress(base64.b64decode(text)))
    array = np.lib.format.read_array(file, allow_pickle=False)
    # The kernels need this machine's byte order.
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _objects_from(parts: list[Any]) -> np.ndarray:
    shape, items = parts
    return np.fromiter(items, object, len(items)).reshape(shape)


def _index_apart(index: pd.Index) -> np.ndarray | list[Any]:
    """pandas' own types differ between its releases, and it infers them again from a list."""
    return index.to_numpy() if isinstance(index.dtype, np.dtype) else index.tolist()


def _index_from(items: np.ndarray | list[Any]) -> pd.Index:
    return pd.Index(items, dtype=getattr(items, "dtype", None), tupleize_cols=False)


def _in_fixed_order(items: Iterable[Any]) -> list[Any]:
    """So that the same set always gives the same file."""
    return sorted(items, key=lambda item: json.dumps(encode(item)))


def _zone_name(moment: datetime.datetime) -> str | None:
    """As zoneinfo or pytz has it. Under any other zone, a moment keeps only its offset."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _timestamp_apart(moment: pd.Timestamp) -> list[Any]:
    offset = moment.utcoffset()
    return [moment.to_datetime64(), offset, _zone_name(moment)]


def _timestamp_from(parts: list[Any]) -> pd.Timestamp:
    instant, offset, zone_name = parts
    if offset is None:
        return pd.Timestamp(instant)
    zone = zoneinfo.ZoneInfo(zone_name) if zone_name else datetime.timezone(offset)
    return pd.Timestamp(instant, tz="UTC").tz_convert(zone)


def _graph_apart(graph: nx.DiGraph) -> list[Any]:
    return [list(graph.nodes(data=True)), list(graph.edges(data=True)), nx.is_frozen(graph)]


def _graph_from(parts: list[Any]) -> nx.DiGraph:
    nodes, arrows, is_frozen = parts
    graph = nx.DiGraph()
    for node, attributes in nodes:
        graph.add_node(node, **attributes)
    graph.add_edges_from(arrows)
    return nx.freeze(graph) if is_frozen else graph


_FORMS = {
    "float": Form(float, repr, float),
    "tuple": Form(tuple, list, tuple),
    "dict": Form(dict, lambda mapping: [list(item) for item in mapping.items()], dict),
    "set": Form(set, _in_fixed_order, set),
    "frozenset": Form(frozenset, _in_fixed_order, frozenset),
    "objects": Form(object, lambda array: [list(array.shape), list(array.flat)], _objects_from),
    "array": Form(np.ndarray, _array_to_text, _array_from_text),
    "scalar": Form(np.generic, _array_to_text, lambda text: _array_from_text(text)[()]),
    "index": Form(pd.Index, _index_apart, _index_from),
    "graph": Form(nx.DiGraph, _graph_apart, _graph_from),
    # The rest occur as labels and as states.
    "bytes": Form(bytes, bytes.hex, bytes.fromhex),
    "complex": Form(complex, repr, complex),
    "decimal": Form(Decimal, str, Decimal),
    "fraction": Form(Fraction, str, Fraction),
    "uuid": Form(uuid.UUID, str, uuid.UUID),
    "date": Form(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": Form(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "datetime": Form(datetime.datetime, pd.Timestamp, pd.Timestamp.to_pydatetime),
    "timedelta": Form(
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "timestamp": Form(pd.Timestamp, _timestamp_apart, _timestamp_from),
    "duration": Form(pd.Timedelta, pd.Timedelta.to_timedelta64, pd.Timedelta),
    "period": Form(
        pd.Period,
        lambda period: {"ordinal": period.ordinal, "freq": period.freqstr},
        lambda parts: pd.Period(**parts),
    ),
    "interval": Form(
        pd.Interval,
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda parts: pd.Interval(*parts),
    ),
    "na": Form(type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": Form(type(pd.NaT), lambda _: None, lambda _: pd.NaT),
}
"""By their names in a file, which never change. docs/saving.md lists them."""
_NAMES_OF_FORMS = {form.kind: name for name, form in _FORMS.items() if name != "objects"}
