"""The half of pin.py that runs under the commit being pinned. It uses public names alone.

pin_answers.py ANSWERS_FOLDER STORED_FOLDER CASE_FILE...
"""

import pickle
import sys
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd

import lowcit

_ASKED_ROWS = 40
"""The rows on which a fitted network is asked."""
_QUIET = {"n_jobs": 1, "show_progress": False}


def as_plain(value: Any) -> Any:
    """Dicts, lists, numbers and text, which any commit can compare."""
    if isinstance(value, pd.DataFrame):
        return {str(label): as_plain(cells) for label, cells in value.items()}
    if isinstance(value, nx.Graph):
        return sorted(map(str, value.edges))
    if isinstance(value, dict):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, pd.Series | np.ndarray | np.generic):
        return as_plain(value.tolist())
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    return value if isinstance(value, int | float) else str(value)


class Questions:
    """One table. Each method whose name starts with `ask_` gives one kind of answer."""

    def __init__(self, case: dict[str, Any], stored: Path) -> None:
        self.data = case["data"]
        self.options = dict(case["options"])
        if tiers := self.options.pop("tiers", None):
            self.options["knowledge"] = lowcit.Knowledge(tiers=tiers)
        self.stored = stored
        """Where the first commit's pickles of this case are, less their suffix."""

    @cached_property
    def result(self) -> lowcit.Result:
        return learn(self.data, **self.options)

    def ask_graph(self) -> Any:
        return self._now_and_as_stored(self.result, "result", self._describe_result)

    def ask_fit(self) -> Any:
        return self._now_and_as_stored(self.result.fit(self.data), "network", self._predict)

    def ask_refit(self) -> Any:
        """A stored result must still fit a network."""
        return self._predict(self._as_stored(self.result, "result").fit(self.data))

    def ask_pgmpy(self) -> Any:
        return self._now_and_as_stored(self.result.to_pgmpy(self.data), "pgmpy", _parameters)

    def ask_pag(self) -> Any:
        pag = lowcit.learn_pag(self.data, **self.options, **_QUIET)
        return self._now_and_as_stored(pag, "pag", lambda pag: [pag.edges, repr(pag)])

    def ask_stability(self) -> Any:
        return lowcit.stability(self.data, resamples=6, **self.options, **_QUIET).edges

    def ask_effect(self) -> Any:
        *_, (treatment,), (outcome,) = self.options["knowledge"].tiers
        effect = lowcit.estimate_effect(self.result, self.data, treatment, outcome)
        return [effect.estimate, effect.interval, repr(effect)]

    def ask_page(self) -> Any:
        page = self.result.to_html()
        return [page[: page.index("<svg")], page[page.index("</svg>") :], self.result.to_dot()]

    def ask_classes(self) -> Any:
        graph = nx.DiGraph(("class", label) for label in self.data)
        states = self.data.nunique().to_dict() | {"class": 2}
        model = lowcit.latent.LatentModel(graph, states, hidden=["class"])
        fitted = lowcit.latent.fit(model, self.data)
        return [fitted.log_likelihood, repr(fitted), repr(lowcit.latent.check(model, self.data))]

    def ask_suggest(self) -> Any:
        return [repr(suggestion) for suggestion in lowcit.latent.suggest(self.data, **_QUIET)]

    def _describe_result(self, result: lowcit.Result) -> Any:
        names = "edges lagged cpdag order kinds misfit near_misses conflicts functions warnings"
        answer = {name: getattr(result, name) for name in names.split()}
        first, *others = result.kinds
        answer["explained"] = [result.explain(first, other) for other in others[:10]]
        answer["tests"] = result.tests_by_order
        return answer

    def _predict(self, network: lowcit.Network) -> Any:
        rows = self.data[:_ASKED_ROWS]
        target = max((node for node in network.dag if node in rows), key=network.dag.degree)
        return [network.score_samples(rows), network.predict(rows, target)]

    def _now_and_as_stored(self, value: Any, suffix: str, describe: Callable[[Any], Any]) -> Any:
        stored = self._as_stored(value, suffix)
        return {"now": describe(value), "stored": describe(stored)}

    def _as_stored(self, value: Any, suffix: str) -> Any:
        file = self.stored.with_suffix(f".{suffix}")
        if not file.exists():
            file.write_bytes(pickle.dumps(value))
        return pickle.loads(file.read_bytes())


def _parameters(network: Any) -> Any:
    """Of a pgmpy network. A sample of each table's cells stands for the rest."""
    parameters = {}
    for cpd in network.get_cpds():
        values = np.ravel(cpd.beta if hasattr(cpd, "beta") else cpd.values)
        parameters[cpd.variable] = values[:: 1 + len(values) // 50]
    return parameters


def answer(case: dict[str, Any], stored: Path) -> dict[str, Any]:
    questions = Questions(case, stored)
    answers = {}
    for name in case["questions"]:
        try:
            answers[name] = as_plain(getattr(questions, f"ask_{name}")())
        except ValueError as refusal:
            answers[name] = f"Refused: {refusal}"
    return answers


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    answers_folder, stored_folder, *files = map(Path, sys.argv[1:])
    for file in files:
        answers = answer(pickle.loads(file.read_bytes()), stored_folder / file.name)
        (answers_folder / file.name).write_bytes(pickle.dumps(answers))
