"""The other libraries' learners, each on one thread, with its defaults and alpha = 0.01.

A peer maps a table to its arcs (an undirected edge is both) and to the CPU seconds of the search
alone, without loading or converting the data. bnlearn needs `Rscript` on the PATH.
"""

import contextlib
import hashlib
import multiprocessing
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from timing import timed  # isort: skip

import flopsearch
import networkx as nx
import numpy as np
import pandas as pd
import pyagrum
from cache import cached
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.PermutationBased import BOSS
from causallearn.search.ScoreBased.GES import ges
from pgmpy.causal_discovery import PC, HillClimbSearch
from scipy.stats import norm

from lowcit.graphs.dags import read_graph_on

MAX_SECONDS = 300
Found = tuple[list[tuple[str, str]], float]
Peer = Callable[[pd.DataFrame], Found]


class Run(NamedTuple):
    graph: nx.DiGraph | None
    """None if the peer raised an error or was cut off."""
    seconds: float
    cut_off: bool = False


_BNLEARN = """
suppressMessages(library(bnlearn))
given <- commandArgs(TRUE)
data <- read.csv(given[1], colClasses = strsplit(given[2], ",")[[1]], check.names = FALSE)
set <- lapply(data[startsWith(names(data), "set:")], function(cells) which(cells == "True"))
names(set) <- substring(names(set), 5)
data <- data[!startsWith(names(data), "set:")]
invisible(mmhc(learning.test[1:100, 1:2]))
used <- system.time(learned <- eval(parse(text = given[3])))
write.csv(arcs(learned), given[1], row.names = FALSE)
cat(used[["user.self"]] + used[["sys.self"]])
"""


def _bnlearn(call: str, frame: pd.DataFrame, discrete: bool = False) -> Found:
    factors = [discrete or _is_text(cells) for _, cells in frame.items()]
    classes = ",".join("factor" if factor else "numeric" for factor in factors)
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "table.csv"), Path(folder, "learn.R")
        frame.to_csv(table, index=False, na_rep="NA")
        script.write_text(_BNLEARN)
        command = ["Rscript", str(script), str(table), classes, call]
        seconds = subprocess.run(command, capture_output=True, check=True).stdout
        arcs = pd.read_csv(table, dtype=str, keep_default_na=False)
    return list(arcs.itertuples(index=False, name=None)), float(seconds)


def _causal_learn(search: Callable[..., Any], frame: pd.DataFrame, **options: Any) -> Found:
    random.seed(0)  # BOSS shuffles with it
    learned, seconds = timed(search, frame.to_numpy(), node_names=list(frame), **options)
    graph = learned["G"] if isinstance(learned, dict) else learned
    return list(read_graph_on(graph, list(frame), "graph").edges), seconds


def _pgmpy(estimator: Any, frame: pd.DataFrame) -> Found:
    fitted, seconds = timed(estimator.fit, frame.astype("category"))
    return list(fitted.causal_graph_.edges()), seconds


def _pyagrum(method: str, frame: pd.DataFrame) -> Found:
    learner = pyagrum.BNLearner(frame.astype(str).radd("s"))
    learner.setNumberOfThreads(1)
    getattr(learner, method)()
    dag, seconds = timed(learner.learnDAG)
    return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in dag.arcs()], seconds


def pyagrum_from_frame(frame: pd.DataFrame) -> Any:
    """Hill climbing with the reading of the table, whose cells must be words."""
    learner = pyagrum.BNLearner(frame)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    return learner.learnDAG()


def flop(frame: pd.DataFrame, restarts: int) -> Found:
    """With the penalty that its authors suggest."""
    matrix, seconds = timed(flopsearch.flop, frame.to_numpy(), 2.0, restarts=restarts)
    return [(frame.columns[a], frame.columns[b]) for a, b in np.argwhere(matrix)], seconds


def _is_text(cells: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(cells)


def _as_numbers(cells: pd.Series) -> pd.Series:
    return pd.Series(pd.factorize(cells, sort=True)[0]) if _is_text(cells) else cells


def _normal_scores(cells: pd.Series) -> np.ndarray:
    return norm.ppf(_as_numbers(cells).rank() / (len(cells) + 1))


def _five_bins(cells: pd.Series) -> pd.Series:
    few = _is_text(cells) or cells.nunique() <= 5
    return cells if few else pd.qcut(cells, 5, labels=False, duplicates="drop")


def _on(convert: Callable[[pd.Series], Any], peer: Peer) -> Peer:
    return lambda frame: peer(frame.apply(convert))


def _boss_on_indicators(frame: pd.DataFrame) -> Found:
    """BOSS with the degenerate Gaussian score (Andrews, Ramsey and Cooper, 2019).

    causal-learn lacks this score for mixed columns, so it is supplied here, with the penalty of
    causal-learn's own Gaussian score. Numbers enter as normal scores.
    """
    blocks = [
        pd.get_dummies(cells, drop_first=True)
        if _is_text(cells)
        else _normal_scores(cells)[:, None]
        for _, cells in frame.items()
    ]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    correlation, rows = np.corrcoef(np.hstack(blocks).T), len(frame)

    def score(_data: Any, node: int, parents: list[int], options: dict[str, float]) -> float:
        given, own = np.isin(owners, parents), owners == node
        family, rest = (np.linalg.slogdet(correlation[at][:, at])[1] for at in (given | own, given))
        penalty = options["lambda_value"] * given.sum() * own.sum() * np.log(rows)
        return -rows / 2 * (family - rest) - penalty

    with mock.patch.object(BOSS, "local_score_BIC_from_cov", score):
        return _boss(frame.apply(_as_numbers))


_pc = partial(_causal_learn, pc, alpha=0.01, show_progress=False)
_ges = partial(_causal_learn, ges)
_boss = partial(_causal_learn, BOSS.boss, verbose=False)
_factors = partial(_bnlearn, discrete=True)

DISCRETE: dict[str, Peer] = {
    "bnlearn mmhc": partial(_factors, "mmhc(data)"),
    "bnlearn tabu BIC": partial(_factors, "tabu(data)"),
    "bnlearn tabu BDe": partial(_factors, "tabu(data, score = 'bde')"),
    "bnlearn tabu AIC": partial(_factors, "tabu(data, score = 'aic')"),
    "pyAgrum hill climbing": partial(_pyagrum, "useGreedyHillClimbing"),
    "pyAgrum MIIC": partial(_pyagrum, "useMIIC"),
    "pgmpy PC": partial(_pgmpy, PC("stable", n_jobs=1, show_progress=False)),
    "pgmpy hill climbing": partial(_pgmpy, HillClimbSearch(return_type="dag", show_progress=False)),
    "causal-learn PC": partial(_pc, indep_test="gsq"),
    "causal-learn GES": partial(_ges, score_func="local_score_BDeu"),
    "causal-learn BOSS": partial(_boss, score_func="local_score_BDeu"),
}
GAUSSIAN: dict[str, Peer] = {
    "bnlearn mmhc": partial(_bnlearn, "mmhc(data)"),
    "bnlearn tabu": partial(_bnlearn, "tabu(data)"),
    "causal-learn PC": _pc,
    "causal-learn GES": _ges,
    "causal-learn BOSS": _boss,
}
MIXED: dict[str, Peer] = {
    "bnlearn tabu": GAUSSIAN["bnlearn tabu"],
    "pyAgrum MIIC, five bins": _on(_five_bins, DISCRETE["pyAgrum MIIC"]),
    "causal-learn PC, normal scores": _on(_normal_scores, _pc),
    "causal-learn GES, normal scores": _on(_normal_scores, _ges),
    "causal-learn BOSS": _on(_as_numbers, _boss),
    "causal-learn BOSS, normal scores": _on(_normal_scores, _boss),
    "causal-learn BOSS, degenerate Gaussian": _boss_on_indicators,
}
STUDIES: dict[str, Peer] = {
    "bnlearn PC, test-wise deletion": partial(_factors, "pc.stable(data, alpha = 0.01)"),
    "bnlearn tabu mBDe": partial(_factors, "tabu(data, score = 'mbde', exp = set)"),
}
"""For mBDe, a boolean column "set:x" marks the cells of x that an experimenter set."""
OUTSIDE: dict[str, Peer] = {"FLOP": partial(flop, restarts=20), "causal-learn PC": _pc}
PEERS = {
    "outside": OUTSIDE,
    "discrete": DISCRETE,
    "gaussian": GAUSSIAN,
    "mixed": MIXED,
    "studies": STUDIES,
}


def run(kind: str, name: str, frame: pd.DataFrame, limit: int | None = None) -> Run:
    """Run a peer in a forked process, for at most `limit` seconds of CPU time.

    Under a limit, Linux counts CPU time in whole ticks, so a race sets none.
    """
    if name.startswith("bnlearn"):
        _require_bnlearn()
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        if limit:
            resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
        with open(os.devnull, "w") as sys.stdout:
            varying = frame.loc[:, frame.nunique() > 1]  # some refuse constant columns
            sender.send(PEERS[kind][name](varying))

    before = _seconds_of_children()
    process = multiprocessing.get_context("fork").Process(target=work, name=name, daemon=True)
    process.start()
    sender.close()
    arcs = None
    with contextlib.suppress(EOFError):
        arcs, seconds = receiver.recv()
    process.join()
    if arcs is None:
        seconds = _seconds_of_children() - before
        return Run(None, seconds, cut_off=limit is not None and seconds > 0.95 * limit)
    return Run(nx.DiGraph(arcs), seconds)


def recall(kind: str, name: str, frame: pd.DataFrame, limit: int = MAX_SECONDS) -> Run:
    """As `run`, but only once for a table: the outcome is kept on disk."""
    cells = pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()
    digest = hashlib.sha256(cells + repr(list(frame)).encode()).hexdigest()[:16]
    return cached(f"{kind}/{name}/{digest}-{limit}", partial(run, kind, name, frame, limit))


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def _require_bnlearn() -> None:
    """A peer that is not installed must not be recorded as one that failed."""
    command = ["Rscript", "-e", "library(bnlearn)"]
    if not shutil.which("Rscript") or subprocess.run(command, capture_output=True).returncode:
        raise SystemExit("This needs Rscript on the PATH, with bnlearn (conda-forge's r-bnlearn).")
