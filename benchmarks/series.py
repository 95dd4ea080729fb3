"""Series, panels and clustered rows: errors beside tigramite's PCMCI+, and time on large tables."""

import itertools
import resource
import warnings

from timing import learn, timed  # isort: skip

import numpy as np
import pandas as pd
import report
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.gsquared import Gsquared
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.independence_tests.regressionCI import RegressionCI
from tigramite.independence_tests.robust_parcorr import RobustParCorr
from tigramite.pcmci import PCMCI

TESTS = {
    "linear": ParCorr,
    "drifting": ParCorr,
    "skewed": RobustParCorr,
    "discrete": Gsquared,
    "mixed": RegressionCI,
}
COLUMNS, LONGEST, BURN_IN, SEEDS = 8, 3, 50, (1, 2, 3)

Links = set[tuple[int, int, int]]


def simulate(
    family: str,
    steps: int,
    seed: int,
    units: int = 1,
    columns: int = COLUMNS,
    longest: int = LONGEST,
) -> tuple[pd.DataFrame, Links]:
    """A table with `unit` and `time`, and its links (cause, effect, lag)."""
    rng = np.random.default_rng([seed, list(TESTS).index(family)])
    slopes = np.zeros((longest + 1, columns, columns))
    for _ in range(3 * columns // 2):
        lag, ends = rng.integers(longest + 1), rng.choice(columns, 2, replace=False)
        cause, effect = ends if lag else np.sort(ends)
        slopes[lag, cause, effect] = rng.uniform(0.25, 0.5) * rng.choice([-1, 1])
    slopes[1:2] += np.diag(rng.uniform(0.3, 0.8, columns))
    while longest and _spectral_radius(slopes) > 0.95:
        slopes[1:] *= 0.95
    share = {"discrete": 1, "mixed": 0.5}.get(family, 0)
    binary, times = rng.random(columns) < share, np.arange(steps + BURN_IN)
    values = rng.normal(size=(len(times), columns, units))
    values += (units > 1) * (rng.normal(size=(columns, units)) + rng.normal(size=units)) / 2
    if family == "drifting":
        waves = np.sin(2 * np.pi * (times[:, None] / 12 + rng.random(columns)))
        values += (waves + np.outer(times / steps, rng.normal(0, 3, columns)))[..., None]
    for now, node in itertools.product(times[longest:], range(columns)):
        for lag, cause in np.argwhere(slopes[:, :, node]):
            values[now, node] += slopes[lag, cause, node] * values[now - lag, cause]
        if binary[node]:
            values[now, node] = np.sign(values[now, node])
    cells = values[BURN_IN:].transpose(2, 0, 1).reshape(-1, columns)
    table = pd.DataFrame(np.exp(cells / cells.std(axis=0)) if family == "skewed" else cells)
    table = table.assign(unit=np.arange(units).repeat(steps), time=np.tile(range(steps), units))
    return table, {(cause, effect, lag) for lag, cause, effect in np.argwhere(slopes).tolist()}


def _spectral_radius(slopes: np.ndarray) -> float:
    size = slopes.shape[1]
    step = np.linalg.solve(np.eye(size) - slopes[0].T, np.hstack(slopes[1:].transpose(0, 2, 1)))
    companion = np.vstack([step, np.eye(step.shape[1] - size, step.shape[1])])
    return abs(np.linalg.eigvals(companion)).max()


def errors(found: Links, links: Links) -> int:
    """Missing and extra links. A same-time link counts in either direction."""
    ours, true = (
        {(a, b, k) if k else (*sorted((a, b)), 0) for a, b, k in x} for x in (found, links)
    )
    return len(ours ^ true)


def by_lowcit(table: pd.DataFrame) -> Links:
    result = learn(table, time="time", groups="unit")
    lagged = result.lagged[["source", "target", "lag"]].itertuples(index=False, name=None)
    return {*lagged, *((a, b, 0) for a, b in result.dag.edges)}


def by_pcmci(table: pd.DataFrame, family: str, longest: int) -> Links:
    """Told the longest true lag. It has no trends or levels of its own, so a panel is centred."""
    cells = table.drop(columns=["unit", "time"])
    binary, units = (cells.nunique() == 2).to_numpy(), table["unit"].nunique()
    values = np.where(binary, cells > 0, cells).astype(int if binary.all() else float)
    if units > 1 and not binary.all():
        values[:, ~binary] -= cells.groupby(table["unit"]).transform("mean").to_numpy()[:, ~binary]
    values = values.reshape(units, -1, len(binary))
    kinds = np.broadcast_to(binary, values.shape).astype(int)
    with warnings.catch_warnings(action="ignore"):
        frame = DataFrame(
            values, data_type=kinds if family == "mixed" else None, analysis_mode="multiple"
        )
        graph = PCMCI(frame, TESTS[family]()).run_pcmciplus(tau_max=longest, pc_alpha=0.01)["graph"]
    return set(map(tuple, np.argwhere(graph != "").tolist()))


def accuracy() -> str:
    by_lowcit(simulate("mixed", 100, 0)[0])
    cases = [(family, steps, 1, LONGEST) for family in TESTS for steps in (300, 2_000)]
    cases += [(family, 20, 50, 1) for family in ("linear", "discrete", "mixed")]
    rows = []
    for family, steps, units, longest in cases:
        totals = np.zeros(4)
        for seed in SEEDS:
            table, links = simulate(family, steps, seed, units, longest=longest)
            ours, theirs = timed(by_lowcit, table), timed(by_pcmci, table, family, longest)
            totals += errors(ours[0], links), errors(theirs[0], links), ours[1], theirs[1]
        rows.append([family, units, steps, *map(round, totals[:2]), *totals[2:]])
    rows.append(["all", None, None, *(sum(column) for column in list(zip(*rows, strict=True))[3:])])
    header = [
        "Table",
        "Units",
        "Steps",
        "lowcit's errors",
        "PCMCI+'s",
        "lowcit's seconds",
        "PCMCI+'s",
    ]
    return report.markdown(header, rows)


def large() -> str:
    by_lowcit(simulate("linear", 100, 0)[0])
    rows = []
    for steps, units, columns, longest in ((5, 100_000, COLUMNS, 1), (10_000, 1, 100, LONGEST)):
        table, links = simulate("linear", steps, 1, units, columns, longest)
        found, seconds = timed(by_lowcit, table)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append([units, steps, columns, len(links), errors(found, links), seconds, peak])
    header = ["Units", "Steps", "Columns", "Links", "Errors", "Seconds", "Peak GB so far"]
    return report.markdown(header, rows)


PARTS = report.by_name(accuracy, large)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
