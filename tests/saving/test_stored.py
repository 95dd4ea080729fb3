"""What earlier releases saved or pickled still opens, and gives the answers that it gave then."""

import enum
import inspect
import json
import pickle

import pandas as pd
import pytest

import lowcit
from lowcit.saving.classes import stored_class
from tests.stored.make import FOLDER, answers_of

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")

KEPT = {
    index.parent / name: entry
    for index in sorted(FOLDER.glob("*/answers.json"))
    for name, entry in json.loads(index.read_text()).items()
}


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_file_answers_as_it_did(path):
    kept = lowcit.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    rows = pd.DataFrame(KEPT[path]["rows"])
    answers = answers_of(kept, rows)
    for name, expected in KEPT[path]["answers"].items():
        assert answers[name] == pytest.approx(expected, nan_ok=True), name
    if isinstance(kept, lowcit.Result | lowcit.PAG):
        assert "<html" in kept.to_html()
        assert kept.explain("y", next(iter(kept.kinds)))
    if isinstance(kept, lowcit.Result):
        assert kept.fit(rows, interventions=False).predict(rows, "y").notna().all()


OWN_PICKLES = [path for path in KEPT if path.suffix == ".pickle" and "pgmpy" not in path.name]


@pytest.mark.parametrize("path", OWN_PICKLES, ids=lambda path: path.name)
def test_an_old_pickle_can_be_saved(path, tmp_path):
    kept = pickle.loads(path.read_bytes())
    kept.save(tmp_path / "kept.json")
    rows = pd.DataFrame(KEPT[path]["rows"])
    again = answers_of(lowcit.load(tmp_path / "kept.json"), rows)
    assert json.dumps(again) == json.dumps(answers_of(kept, rows))


@pytest.mark.parametrize(
    "layout", sorted(FOLDER.glob("*/layout.json")), ids=lambda path: path.parent.name
)
def test_every_class_takes_what_a_format_holds(layout):
    for name, fields in json.loads(layout.read_text()).items():
        stored = stored_class(name)
        if issubclass(stored, enum.Enum):
            assert set(fields) <= set(stored.__members__), name
        else:
            inspect.signature(stored).bind(**dict.fromkeys(fields))
