"""Speed and memory, each beside a peer or the last release. Run it on a quiet machine.

Times are CPU seconds on one thread, after compiling, unless the row says otherwise. lowcit's
include reading the table and making `result.dag`; a peer's are those of its search alone,
except on the networks from papers, where reading is much of the work for both.

The last release is unpacked from git, unless LOWCIT_RELEASED names a folder that holds it.
"""

import atexit
import functools
import itertools
import math
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from timing import learn, median_seconds, timed  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import peers
import report
from causallearn.utils.cit import CIT
from dense import linear_case
from generators import linear_gaussian, mixed_table, random_network
from networks import BNREP, discrete_network
from report import figure
from suites import SEEDS, Case, relabel

import lowcit
from lowcit.causallearn import lowcit_fci, lowcit_search
from lowcit.families import choose_features
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.learning.screening import screen
from lowcit.pgmpy import LowCIT

RELEASE = "e7c9ec8"
RACED = "child insurance water alarm hailfinder hepar2 win95pts andes".split()
FASTEST = ["bnlearn mmhc", "pyAgrum hill climbing"]
_PROJECT = Path(__file__).resolve().parents[1]
Job = tuple[str, pd.DataFrame, dict[str, Any]]
Rows = Iterator[tuple[str, str, str, str]]


@cache
def _released() -> Path:
    if folder := os.environ.get("LOWCIT_RELEASED"):
        if not Path(folder, "lowcit").is_dir():
            raise SystemExit(f"LOWCIT_RELEASED is {folder}, which has no folder lowcit.")
        return Path(folder)
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    archive = ["git", "-C", str(_PROJECT), "archive", RELEASE, "lowcit"]
    packed = subprocess.run(archive, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=packed, check=True)
    return Path(folder)


def _in_new_process(code: Path, jobs: list[Job], **variables: str) -> list[SimpleNamespace]:
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(jobs, file)
        file.flush()
        command = [sys.executable, str(Path(__file__).with_name("worker.py")), file.name]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(code)} | variables, check=True)
        return [SimpleNamespace(**run) for run in pickle.loads(Path(file.name).read_bytes())]


def _warm(code: Path, *jobs: Job) -> list[SimpleNamespace]:
    """The jobs after a corner of the first has loaded the kernels; again, if any was compiled."""
    corner = "learn", jobs[0][1].iloc[:10_000, :20].copy(), {}
    found = _in_new_process(code, [corner, *jobs])
    if any(run.compiled for run in found):
        found = _in_new_process(code, [corner, *jobs])
    return found[1:]


def _quickest(job: Job, turns: int = 3) -> list[SimpleNamespace]:
    """Here and in the last release. The time that fresh memory takes varies from run to run."""
    runs = [[_warm(code, job)[0] for code in (_PROJECT, _released())] for _ in range(turns)]
    return [min(own, key=lambda run: run.seconds) for own in zip(*runs, strict=True)]


def _seconds(frame: pd.DataFrame, runs: int = 3, **options: Any) -> float:
    return median_seconds(lambda: learn(frame, **options).dag, runs)


def _sample(name: str, rows: int = 10_000, seed: int = SEEDS[0]) -> pd.DataFrame:
    network = discrete_network(name)
    return relabel(network.dag, network.sample(rows, seed), seed)[1]


def _sparse(
    nodes: int, rows: int = 10_000, states: tuple[int, int] = (2, 4), seed: int = SEEDS[0]
) -> Case:
    network = random_network(nodes, states, seed)
    return Case("random", seed, network.dag, network.sample(rows))


def _peer_seconds(name: str, frame: pd.DataFrame) -> float:
    run = peers.run("discrete", name, frame)
    return math.nan if run.graph is None else run.seconds


def _race(ours: float, theirs: float, whose: str, notes: Iterable[str] = ("", "")) -> tuple:
    """The last three cells of a row."""
    our_note, their_note = notes
    factor, word = (theirs / ours, "faster") if ours <= theirs else (ours / theirs, "slower")
    ratio = f"{figure(factor)} times {word}"
    return f"{ours:.3g} s{our_note}", f"{whose}: {theirs:.3g} s{their_note}", ratio


def _shd(case: Case, arcs: Iterable[tuple[str, str]]) -> str:
    return f", SHD {case.shd(nx.DiGraph(list(arcs)))}"


def _part(rows_of: Callable[..., Rows]) -> Callable[..., str]:
    header = ["Job", "lowcit", "Beside it", "Ratio"]
    return functools.wraps(rows_of)(lambda *sizes: report.markdown(header, rows_of(*sizes)))


def networks() -> str:
    times = pd.DataFrame(index=["lowcit", *FASTEST], columns=RACED, dtype=float)
    for name in RACED:
        frames = [_sample(name, seed=seed) for seed in SEEDS]
        ways = [_seconds, *(partial(_peer_seconds, peer) for peer in FASTEST)]
        times[name] = [statistics.mean(map(way, frames)) for way in ways]
    ratios = times.loc[FASTEST].min() / times.loc["lowcit"]
    rows = [
        [name, *(f"{time:.3f}" for time in row), f"{statistics.geometric_mean(row):.3f}"]
        for name, row in times.iterrows()
    ]
    last = ["The faster peer over lowcit", *ratios, statistics.geometric_mean(ratios)]
    return report.markdown(["Seconds", *RACED, "Geometric mean"], [*rows, last])


@_part
def papers() -> Rows:
    for size in (1_000, 10_000):
        frames = [_sample(name, size) for name in BNREP]
        ours = np.array([_seconds(frame, 9) for frame in frames])
        words = [frame.loc[:, frame.nunique() > 1].astype(str).radd("s") for frame in frames]
        theirs = np.array([median_seconds(partial(peers.pyagrum_from_frame, w), 9) for w in words])
        mean = statistics.geometric_mean(theirs / ours)
        *cells, ratio = _race(ours.sum(), theirs.sum(), FASTEST[1])
        each = f"; geometric mean {figure(mean)}, ahead on {(ours < theirs).sum()}"
        yield f"The {len(BNREP)} networks from papers, {size:,} rows, in all", *cells, ratio + each


@_part
def mixed(nodes: int = 100) -> Rows:
    for family in ("survey", "conditional"):
        case = Case(family, SEEDS[0], *mixed_table(family, 10_000, SEEDS[0], nodes))
        tabu = peers.run("mixed", "bnlearn tabu", case.frame)
        notes = (
            _shd(case, case.result.dag.edges),
            " (unfinished)" if tabu.graph is None else _shd(case, tabu.graph.edges),
        )
        cells = _race(_seconds(case.frame, 1), tabu.seconds, "bnlearn tabu", notes)
        yield f"{nodes} mixed columns ({family})", *cells


@_part
def columns(nodes: int = 1_000, tables: int = 5) -> Rows:
    """One table's errors vary by a tenth with the search's seed, so several are summed."""
    seconds, gigabytes, errors = np.zeros((3, 2))
    for seed in range(SEEDS[0], SEEDS[0] + tables):
        case = _sparse(nodes, seed=seed)
        for at, code in enumerate((_PROJECT, _released())):
            (run,) = _warm(code, ("learn", case.frame, {}))
            seconds[at] += run.seconds / tables
            gigabytes[at] = max(gigabytes[at], run.gigabytes)
            errors[at] += case.shd(nx.DiGraph(list(run.arcs))) / tables
    notes = (f", {size:.2f} GB, SHD {shd:.1f}" for size, shd in zip(gigabytes, errors, strict=True))
    yield (
        f"{nodes:,} columns, as a mean of {tables} tables",
        *_race(*seconds, "last release", notes),
    )


@_part
def wide(nodes: int = 5_000) -> Rows:
    case = _sparse(nodes)
    (new,) = _warm(_PROJECT, ("learn", case.frame, {}))
    ours = f"{new.seconds:.3g} s, {new.gigabytes:.2f} GB{_shd(case, new.arcs)}"
    yield f"{nodes:,} columns", ours, f"empty graph: SHD {case.dag.number_of_edges():,}", "-"


@_part
def rows(size: int = 1_000_000) -> Rows:
    case = _sparse(50, size, (2, 6))
    job, tenth = ("learn", case.frame, {}), ("learn", case.frame.head(size // 10), {})
    (small,), (new, old) = _warm(_PROJECT, tenth), _quickest(job)
    notes = (f", {run.gigabytes:.2f} GB{_shd(case, run.arcs)}" for run in (new, old))
    title = f"{size:,} rows of 50 discrete columns"
    yield title, *_race(new.seconds, old.seconds, "last release", notes)
    growth = f"{figure(new.seconds / small.seconds)} times as long"
    beside = f"a tenth of them: {small.seconds:.3g} s"
    yield "The same, for growth with the rows", f"{new.seconds:.3g} s", beside, growth


@_part
def memory(size: int = 1_000_000) -> Rows:
    frame = linear_gaussian(50, 3, size, SEEDS[0])[1]
    new, old = _quickest(("learn", frame, {}))
    yield (
        f"{size:,} rows of 50 continuous columns ({frame.size * 8 / 1e9:.1f} GB), peak memory",
        f"{new.gigabytes:.2f} GB, {new.seconds:.3g} s",
        f"last release: {old.gigabytes:.2f} GB, {old.seconds:.3g} s",
        f"{new.gigabytes / old.gigabytes:.2f} of the memory",
    )


@_part
def threads() -> Rows:
    for title, frame in (
        ("300 columns", _sparse(300).frame),
        ("1,000 columns", _sparse(1_000).frame),
        ("1,000,000 rows", _sparse(50, 1_000_000, (2, 6)).frame),
        ("100 densely linked measurements", linear_case(True, 100, 16, 2_000, SEEDS[0]).frame),
    ):
        runs = _warm(_PROJECT, *(("learn", frame, {"n_jobs": jobs}) for jobs in (1, 2) * 5))
        one, two = (statistics.median(run.wall for run in runs[at::2]) for at in (0, 1))
        same = all(run.arcs == runs[0].arcs for run in runs)
        notes = ", the same graph" if same else ", a different graph", ""
        yield f"{title} on two threads, wall clock", *_race(two, one, "one thread", notes)


@_part
def compiling() -> Rows:
    frame = _sample("alarm", 2_000)
    jobs: list[Job] = [
        ("learn", frame, {}),
        ("learn", linear_gaussian(20, 3, 1_000, SEEDS[0])[1], {}),
        ("learn", frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1), {}),
        ("learn", frame.iloc[:, :8], {"variant": "paper"}),
    ]
    waits = []
    for code in (_PROJECT, _released()):
        with tempfile.TemporaryDirectory() as empty:
            found = _in_new_process(code, jobs * 2, NUMBA_CACHE_DIR=empty)
        cold, warm = np.reshape([run.seconds for run in found], (2, -1))
        waits.append(cold - warm)
    new, old = waits
    yield "Compiling before the first result", *_race(new[0], old[0], "last release")
    later = "Compiling later, for continuous columns, missing cells and the paper's variant"
    yield later, *_race(new[1:].sum(), old[1:].sum(), "last release")


@_part
def questionnaire(items: int = 50) -> Rows:
    """One hidden trait drives every answer, so no test separates any pair."""
    rng = np.random.default_rng(SEEDS[0])
    pull = rng.normal(size=(10_000, 1)) * rng.uniform(0.7, 1.3, items)
    cuts = [-1.5, -0.5, 0.5, 1.5]
    answers = pd.DataFrame(np.digitize(pull + rng.normal(size=pull.shape), cuts))
    sparse = pd.DataFrame(np.digitize(1.4 * linear_gaussian(items, 3, 10_000, SEEDS[0])[1], cuts))
    for form, convert in (("numbers", lambda frame: frame), ("words", _in_words)):
        ours, theirs = (_seconds(convert(frame), 1) for frame in (answers, sparse))
        yield (
            f"A questionnaire of {items} five-point items under one trait, as {form}",
            f"{ours:.3g} s",
            f"such items from a sparse graph: {theirs:.3g} s",
            f"{figure(ours / theirs)} times as long",
        )


def _in_words(codes: pd.DataFrame) -> pd.DataFrame:
    return codes.apply(lambda cells: pd.Categorical.from_codes(cells, list("abcde")))


@_part
def collinear(rows: int = 372, nodes: int = 109) -> Rows:
    """Indices that drift together, as in economic records, with a row each or shared by several."""
    rng = np.random.default_rng(SEEDS[0])
    sparse = _seconds(linear_gaussian(nodes, 3, rows, SEEDS[0])[1], 1)
    for dates in (rows, rows // 5):
        drifts = rng.normal(0.3, 1, (dates, 4)).cumsum(axis=0) @ rng.random((4, nodes))
        drifts += 0.2 * rng.normal(size=drifts.shape).cumsum(axis=0)
        indices = np.exp(drifts / drifts.std(axis=0))[rng.permutation(rows) % dates]
        frame = pd.DataFrame(indices).assign(price=indices[:, 0] + rng.normal(size=rows))
        ours = _seconds(frame, 1)
        yield (
            f"{rows} rows of {nodes} nearly collinear indices, from {dates} dates",
            f"{ours:.3g} s",
            f"a sparse graph: {sparse:.3g} s",
            f"{figure(ours / sparse)} times as long",
        )


@_part
def knowledge(blocks: int = 10, size: int = 30) -> Rows:
    parts = [random_network(size, (2, 4), seed).sample(10_000, seed) for seed in range(blocks)]
    parts = [part.add_prefix(f"{at}") for at, part in enumerate(parts)]
    frame = pd.concat(parts, axis="columns")
    across = itertools.starmap(itertools.product, itertools.permutations(parts, 2))
    forbidding = {
        "knowledge": lowcit.Knowledge(forbidden=list(itertools.chain.from_iterable(across)))
    }
    ours, theirs = (_seconds(frame, **options) for options in (forbidding, {}))
    notes = (
        f", {learn(frame, **options).tests_by_order[0]:,} pairs tested"
        for options in (forbidding, {})
    )
    title = f"{frame.shape[1]} columns, with all pairs between {blocks} groups forbidden"
    yield title, *_race(ours, theirs, "no knowledge", notes)


@_part
def stability(resamples: int = 200) -> Rows:
    job = "stability", _sample("alarm"), {"resamples": resamples}
    (new,), (old,) = (_warm(code, job) for code in (_PROJECT, _released()))
    title = f"`stability`, {resamples} resamples of ALARM"
    yield title, *_race(new.seconds, old.seconds, "last release")


@_part
def low_order(nodes: int = 200) -> Rows:
    """The jobs of the paper: a graph from a given ordering, and the table of low-order tests."""
    alarm = discrete_network("alarm")
    frame = alarm.sample(10_000, SEEDS[0])
    pc = _peer_seconds("causal-learn PC", frame)
    for variant in ("robust", "paper"):
        ours = _seconds(frame, 9, order=alarm.order, variant=variant)
        title = f"ALARM with an ordering, {variant} variant"
        yield title, *_race(ours, pc, "causal-learn PC, no ordering")
    codes = np.random.default_rng(0).integers(3, size=(10_000, nodes))
    options = Options(variant="paper", test="g_paper", n_jobs=1, show_progress=False)
    run = Run.of(options)
    seconds = median_seconds(lambda: screen(choose_features(options.read(codes)), run), 3)
    ours = (math.comb(nodes, 2) + 3 * math.comb(nodes, 3)) / seconds
    gsq, queries = CIT(codes, "gsq"), list(itertools.combinations(range(20), 3))
    theirs = len(queries) / timed(lambda: [gsq(x, y, [z]) for x, y, z in queries])[1]
    yield (
        f"Every test of order 0 and 1 on {nodes} ternary columns",
        f"{ours / 1e6:.1f} million a second",
        f"causal-learn's `gsq`: {figure(theirs)}",
        f"{figure(ours / theirs)} times faster",
    )


def calls() -> str:
    """Each way in, through lowcit and through both hosts, and what users do with the result."""
    frames = {
        "20 categories, 1,000 rows": _sample("child", 1_000),
        "300 categories": _sparse(300).frame,
        "40 mixed columns": mixed_table("survey", 10_000, SEEDS[1], 40)[1],
    }
    times = pd.DataFrame({title: _time_calls(frame) for title, frame in frames.items()})
    rows = [[name, *(f"{time:.3f}" for time in row)] for name, row in times.iterrows()]
    return report.markdown(["Seconds", *frames], rows)


def _time_calls(frame: pd.DataFrame) -> dict[str, float]:
    quiet, result = {"n_jobs": 1, "show_progress": False}, learn(frame)
    (cause, effect), *_ = result.dag.edges
    network = result.fit(frame)
    work = {
        "`learn`": lambda: learn(frame).edges,
        "`learn` with `order=`": lambda: learn(frame, order=result.order).edges,
        "pgmpy: `LowCIT.fit`": lambda: LowCIT(**quiet).fit(frame),
        "causal-learn: `lowcit_search`": lambda: lowcit_search(frame, **quiet),
        "`learn_pag`": lambda: lowcit.learn_pag(frame, **quiet),
        "causal-learn: `lowcit_fci`": lambda: lowcit_fci(frame, **quiet),
        "`Result.fit`": lambda: result.fit(frame),
        "`Result.to_pgmpy`": lambda: result.to_pgmpy(frame),
        "`Network.predict`": lambda: network.predict(frame, cause),
        "`find_adjustment_set`": lambda: lowcit.find_adjustment_set(result, cause, effect),
        "`Result.to_html`": result.to_html,
    }
    return {name: median_seconds(call, 3) for name, call in work.items()}


PARTS = report.by_name(
    *(networks, papers, mixed, columns, wide, rows, memory, threads, compiling),
    *(questionnaire, collinear, knowledge, stability, low_order, calls),
)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
