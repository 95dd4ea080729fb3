"""What each special case is worth: the learner with and without it, on nearly 300 tables.

    python benchmarks/rules.py            # rewrites the table in docs/rules.md
    python benchmarks/rules.py products   # prints these rules' rows alone

A table is learned again only without the rules that were about to act on it.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

from timing import learn  # isort: skip

import joblib
import networkx as nx
import numpy as np
import outside_data
import pandas as pd
import report
from rule_tables import Trial, trials
from tqdm import tqdm

import lowcit
from lowcit.analysis.measures import agreement
from lowcit.networks import fit_network
from lowcit.support.switches import SWITCHES, switched_off, switches_asked

_PAGE = Path(__file__).resolve().parents[1] / "docs" / "rules.md"
_MEASURES = {
    "simulated": "Errors, simulated",
    "outside": "Errors, others' benchmarks",
    "probabilities": "Squared error of probabilities",
    "held out": "Held-out nats a row",
}


def _links(result: lowcit.Result) -> pd.DataFrame:
    """The arrows between different columns, at any lag."""
    links = pd.concat([result.edges, result.lagged])
    return links[links.source != links.target]


def _errors(trial: Trial, result: lowcit.Result) -> int:
    """SHD between equivalence classes; for a series or a real system, the wrong pairs."""
    if trial.compares_classes:
        return int(agreement(result.cpdag, lowcit.to_cpdag(trial.truth))["shd"])
    links = _links(result)
    pairs = set(map(frozenset, zip(links.source, links.target, strict=True)))
    pairs = {ends for ends in pairs if ends <= set(trial.truth)}
    return len(pairs ^ {frozenset(ends) for ends in trial.truth.edges if len(set(ends)) == 2})


def _squared_error(trial: Trial, result: lowcit.Result) -> float:
    """Of every probability of an edge or of a direction whose truth is known."""
    total = 0.0
    for link in _links(result).itertuples():
        if trial.truth is None:
            gap = trial.tier.get(link.target, 0) - trial.tier.get(link.source, 0)
            forward, backward = gap > 0, gap < 0
        else:
            forward = trial.truth.has_edge(link.source, link.target)
            backward = trial.truth.has_edge(link.target, link.source)
            total += (link.edge_probability - (forward or backward)) ** 2
        if forward != backward:
            total += (link.direction_probability - forward) ** 2
    return total


def _held_out_gain(trial: Trial, usual: lowcit.Result, other: lowcit.Result) -> float:
    """Both graphs are fitted to the columns as usually read, so their likelihoods compare."""
    if set(usual.cpdag.edges) == set(other.cpdag.edges):
        return 0.0
    # The families that the two share would cancel, so only the others are fitted.
    changed = [
        node for node in usual.dag if usual.dag.pred[node].keys() != other.dag.pred[node].keys()
    ]
    scores = []
    for result in (usual, other):
        dag = nx.empty_graph(usual.dag, nx.DiGraph)
        dag.add_edges_from(result.dag.in_edges(changed))
        network = fit_network(dag, usual.schema, trial.frame)
        scores.append(np.mean(network.score_samples(trial.held_out)))
    return float(scores[0] - scores[1])


def _gains(trial: Trial, usual: lowcit.Result, other: lowcit.Result) -> pd.Series:
    """How much better the usual result is than the other."""
    gains = {"probabilities": _squared_error(trial, other) - _squared_error(trial, usual)}
    if trial.truth is not None:
        gains[trial.group] = _errors(trial, other) - _errors(trial, usual)
    if trial.held_out is not None:
        gains["held out"] = _held_out_gain(trial, usual, other)
    return pd.Series(gains)


def _answer(result: lowcit.Result) -> object:
    shown = ["source", "target", "edge_probability", "direction_probability"]
    return result.kinds, _links(result)[shown].round(3).to_csv()


def _try(trial: Trial, names: list[str]) -> dict[str, pd.Series]:
    """For each rule that changes this table's result, how much worse it is without the rule."""
    warnings.simplefilter("ignore", lowcit.LowcitWarning)
    with switches_asked() as asked:
        usual = learn(trial.frame, **trial.options)
        usual_answer = _answer(usual)
    gains = {}
    for name in sorted(asked.intersection(names)):
        with switched_off(name):
            try:
                result = learn(trial.frame, **trial.options)
            except ValueError:
                # Without the rule the table is refused, which has no figure.
                gains[name] = pd.Series(dtype=float)
                continue
            if _answer(result) == usual_answer:
                continue
        gains[name] = _gains(trial, usual, result)
    return gains


def measure(names: list[str]) -> str:
    every = list(trials())
    outcomes = joblib.Parallel(2, return_as="generator")(
        joblib.delayed(_try)(trial, names) for trial in every
    )
    by_rule = defaultdict(list)
    for gains in tqdm(outcomes, total=len(every), mininterval=10):
        for name, gain in gains.items():
            by_rule[name].append(gain)
    rows = []
    for name in names:
        gains = pd.DataFrame(by_rule[name]).reindex(columns=list(_MEASURES))
        cells = [_cell(gains[measure].dropna(), measure) for measure in _MEASURES]
        rows.append([name, SWITCHES[name].summary, len(by_rule[name]), *cells])
    header = ["Rule", "What it does", f"Tables changed, of {len(every)}", *_MEASURES.values()]
    return report.markdown(header, rows)


def _cell(gains: pd.Series, measure: str) -> str | None:
    """The sum, and then on how many tables the rule gains and loses."""
    if not gains.any():
        return None
    digits = 0 if measure in ("simulated", "outside") else 2
    return f"{gains.sum():+,.{digits}f} ({(gains > 0).sum()}:{(gains < 0).sum()})"


if __name__ == "__main__":
    if not outside_data.FOLDER.is_dir():
        sys.exit("The benchmarks that others wrote are missing. See benchmarks/outside_data.py.")
    table = measure(sys.argv[1:] or list(SWITCHES))
    print(table)
    if len(sys.argv) == 1:
        introduction = _PAGE.read_text().partition("| Rule |")[0]
        _PAGE.write_text(f"{introduction}{table}\n")
