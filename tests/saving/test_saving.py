"""A loaded result or network is the saved one, and a file is whole or is refused by name."""

import dataclasses
import enum
import json
import os
import pickle
import typing
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit.saving import files
from lowcit.saving.classes import STORED, fields_of, stored_class, stored_names
from lowcit.saving.values import decode, encode
from tests.cases import base_table, gaussian_table
from tests.stored.make import FOLDER, TABLES
from tests.stored.values import STATES, VALUES

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


def reloaded(kept, tmp_path):
    kept.save(tmp_path / "kept.json")
    return lowcit.load(tmp_path / "kept.json")


def assert_same(first, second, where="the whole"):
    """Compares every attribute but the caches, and so knows nothing of how a class is stored."""
    kind = type(first)
    assert kind is type(second), where
    if isinstance(first, np.ndarray | pd.Index):
        assert (first.dtype, first.shape) == (second.dtype, second.shape), where
        assert repr(first.tolist()) == repr(second.tolist()), where
    elif isinstance(first, nx.DiGraph):
        assert repr(first.adj) == repr(second.adj), where
    elif isinstance(first, dict):
        assert_same(list(first), list(second), where)
        for key, a, b in zip(first, first.values(), second.values(), strict=True):
            assert_same(a, b, f"{where}[{key!r}]")
    elif isinstance(first, list | tuple):
        for a, b in zip(first, second, strict=True):
            assert_same(a, b, where)
    elif kind.__module__.startswith("lowcit") and not isinstance(first, enum.Enum):
        for name, value in vars(first).items():
            if not isinstance(getattr(kind, name, None), cached_property):
                assert_same(value, getattr(second, name), f"{kind.__name__}.{name}")
    else:
        assert first == second if isinstance(first, set) else repr(first) == repr(second), where


def parts_of(value):
    """Everything that a file holds of it."""
    yield value
    if type(value) in stored_names() and not isinstance(value, enum.Enum):
        value = fields_of(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | set | np.ndarray | pd.Index):
        for item in value:
            yield from parts_of(item)


def test_every_class_that_a_stored_one_may_hold_is_admitted():
    def classes_in(hint):
        if isinstance(hint, type) and hint.__module__.startswith("lowcit"):
            yield hint
            for subclass in hint.__subclasses__():
                # No result or network holds the models of `latent`.
                if not subclass.__module__.startswith("lowcit.latent"):
                    yield from classes_in(subclass)
        for argument in typing.get_args(hint):
            yield from classes_in(argument)

    lacking = set()
    for stored in map(stored_class, STORED):
        has_fields = dataclasses.is_dataclass(stored) or issubclass(stored, tuple | enum.Enum)
        for field, hint in typing.get_type_hints(stored if has_fields else stored.__init__).items():
            for held in set(classes_in(hint)) - stored_names().keys():
                lacking.add(f"{held.__module__}:{held.__name__}, in {stored.__name__}.{field}")
    assert not lacking, f"Add a line to STORED in lowcit/saving/classes.py for each of {lacking}"
    assert len(stored_names()) == len(STORED)


@pytest.mark.parametrize("value", VALUES, ids=lambda _: "")
def test_a_value_keeps_its_type_and_every_bit(value):
    assert_same(value, decode(json.loads(json.dumps(encode(value), allow_nan=False))))


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/values.json")), ids=lambda path: path.parent.name
)
def test_stored_values_are_read_as_they_were_meant(path):
    stored = lowcit.load(path)
    assert_same(stored, VALUES[: len(stored)])


@pytest.mark.parametrize("name", TABLES)
def test_what_is_loaded_is_what_was_saved_under_every_design(name, tmp_path):
    data, options = TABLES[name](np.random.default_rng(1))
    result = lowcit.learn(data, **options)
    network = result.fit(data)
    graphs = [result, lowcit.from_graph(result, data, **options)]
    if "interventions" not in options:
        graphs.append(lowcit.learn_pag(data, **options))
    for kept in graphs:
        page = kept.to_html()
        again = reloaded(kept, tmp_path)
        assert_same(kept, again)
        assert (str(again), again.to_html()) == (str(kept), page)

    rows = data.head(30)
    predicted = network.predict(rows, "y")
    past = {"past": data} if "time" in options else {}
    assert_same(network, reloaded(network, tmp_path))
    for again in reloaded(network, tmp_path), reloaded(result, tmp_path).fit(data):
        assert again.predict(rows, "y").equals(predicted)
        assert again.score_samples(rows).equals(network.score_samples(rows))
        assert again.sample(5, **past).equals(network.sample(5, **past))
        if "y" not in network.states:
            assert again.predict_interval(rows, "y").equals(network.predict_interval(rows, "y"))


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("name", STATES)
def test_any_labels_and_states_are_kept(name, declared, tmp_path):
    states = np.fromiter(STATES[name], object)
    data = base_table(300)[["C", "D", "E"]]
    cells = pd.Series(states[data.D]).infer_objects()
    data["D"] = cells.astype(pd.CategoricalDtype(cells.unique())) if declared else cells
    data.columns = pd.Index(states, dtype=object, tupleize_cols=False)
    result = lowcit.learn(data)
    again = reloaded(result, tmp_path)
    assert repr(again.kinds) == repr(result.kinds)
    expected = result.fit(data).predict(data, states[1])
    for network in again.fit(data), reloaded(result.fit(data), tmp_path):
        pd.testing.assert_series_equal(network.predict(data, states[1]), expected, check_exact=True)


@pytest.mark.parametrize("options", [{}, {"time": "step"}, {"groups": "ward"}], ids=str)
def test_a_file_holds_no_rows_and_does_not_change_with_use(options, tmp_path):
    data = gaussian_table(5000).assign(name=[f"patient {number}" for number in range(5000)])
    data = data.assign(step=data.index, ward=data.index % 50, E=data.E + data.index / 500)
    result = lowcit.learn(data, **options)
    network = result.fit(data)
    for kept in result, network:
        kept.save(tmp_path / "first.json")
        str(kept), network.score_samples(data.head())
        kept.save(tmp_path / "second.json")
        assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
        parts = list(parts_of(lowcit.load(tmp_path / "first.json")))
        assert not any(isinstance(part, str) and "patient 77" in part for part in parts)
        assert max(part.size for part in parts if isinstance(part, np.ndarray)) < 1000


@pytest.fixture(scope="module")
def result():
    return lowcit.learn(base_table(300))


def resealed(content):
    """A file as another release, or someone with a purpose, might write it."""
    document = {"made_by": "lowcit", "format": 1, "checksum": files._checksum(content)}
    return json.dumps(document | {"content": content}).encode()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: b"", "empty"),
        (lambda text: text[:5], "cut short"),
        (lambda text: text[:-1], "cut short"),
        (lambda text: json.dumps(json.loads(text), indent=2).encode()[:-1], "cut short"),
        (lambda text: text[:300] + b"\xff\x00" + text[302:], "cut short or damaged"),
        (lambda text: text.replace(b'"alpha": 0.01', b'"alpha": 0.05'), "damaged or edited"),
        (lambda text: text.replace(b'"format": 1', b'"format": 2'), "format 2.*Upgrade"),
        (lambda text: b'{"format": 1, "nodes": []}', "JSON, but not a result"),
        (lambda text: b"[1, 2]", "JSON, but not a result"),
        (lambda text: b"[" * 100_000, "not JSON"),
        (lambda text: b"a,b\n1,2\n", "not JSON"),
        (lambda text: pickle.dumps([1]), "a pickle"),
        (lambda text: resealed({"builtins:dict": {}}), "'builtins:dict', which this release"),
        (lambda text: resealed({"Result": {"colour": 1}}), "cannot be rebuilt.*colour"),
    ],
)
def test_a_bad_file_is_refused_by_name(result, spoil, cause, tmp_path):
    path = tmp_path / "spoilt.json"
    result.save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"spoilt\.json cannot be loaded, since .*{cause}"):
        lowcit.load(path)


def test_a_file_may_be_indented_and_sorted(result, tmp_path):
    path = tmp_path / "kept.json"
    result.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(text, "utf-8-sig")
    assert str(lowcit.load(str(path))) == str(result)


def test_a_failed_save_leaves_the_earlier_file_whole(result, tmp_path, monkeypatch):
    path = tmp_path / "kept.json"
    path.write_text("earlier")

    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    colour = enum.Enum("Colour", ["RED"]).RED
    with pytest.raises(TypeError, match="Colour.RED.*turn it into text"):
        dataclasses.replace(result, kinds={colour: "nominal"}).save(path)
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space.*kept.json"):
        result.save(path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="It needs links and modes.")
def test_saving_keeps_a_link_and_a_files_mode(result, tmp_path):
    private = tmp_path / "private.json"
    private.touch(0o600)
    (tmp_path / "link.json").symlink_to(private)
    result.save(tmp_path / "link.json")
    assert private.stat().st_mode & 0o777 == 0o600
    assert str(lowcit.load(private)) == str(result)


def test_a_bad_path_is_named(result, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.kept.json"):
        result.save(tmp_path / "absent" / "kept.json")
    with pytest.raises(ValueError, match="is a folder"):
        result.save(tmp_path)
    with pytest.raises(TypeError, match="path must be"):
        result.save(None)
