"""How large the page of a wide table is, and how soon a browser shows it.

    python benchmarks/pages.py

It needs Playwright, and chromium on the PATH. The aim for 300 columns is two seconds and 5 MB.
"""

import shutil
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import report
from playwright.sync_api import Browser, sync_playwright

import lowcit

_COLUMNS = 300
_ROWS = 2_000
_VISITS = 3
"""The median of so many is reported."""
_PAINTED = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)
"""Gives the milliseconds from the start of the navigation until the next frame was painted."""
_SEARCHED = """async () => {
    const start = performance.now();
    const box = document.getElementById("search");
    box.value = "question 12";
    box.dispatchEvent(new Event("input"));
    return await %s - start;
}"""
"""Gives the milliseconds that a search takes, up to the frame that `_PAINTED` waits for."""


def _table(parents: int) -> pd.DataFrame:
    """Linear and Gaussian, with so many parents for each column."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(_COLUMNS, _ROWS))
    for node in range(1, _COLUMNS):
        chosen = rng.permutation(node)[:parents]
        weights = rng.uniform(0.3, 0.7, len(chosen)) * rng.choice([-1, 1], len(chosen))
        values[node] += weights @ values[chosen]
        values[node] /= values[node].std()
    return pd.DataFrame(values.T).add_prefix("survey question ")


def _seconds(browser: Browser, path: Path) -> tuple[float, float, float]:
    """To open the page, in work of its thread and by the clock, and then to search in it."""
    page = browser.new_page()
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(path.as_uri())
    opened = page.evaluate(_PAINTED) / 1000
    metrics = session.send("Performance.getMetrics")["metrics"]
    worked = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
    searched = page.evaluate(_SEARCHED % _PAINTED) / 1000
    page.close()
    return worked, opened, searched


def wide() -> str:
    warnings.simplefilter("ignore", lowcit.LowcitWarning)
    sparse = _table(parents=2)
    dense = _table(parents=10)
    views = {
        "Result, 2 parents a column": lowcit.learn(sparse),
        "PAG, 2 parents a column": lowcit.learn_pag(sparse),
        "Stability, 2 parents a column": lowcit.stability(sparse, resamples=3),
        "Result, 10 parents a column": lowcit.learn(dense, order=list(dense)),
    }
    rows = []
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        path = Path(folder, "page.html")
        for name, view in views.items():
            start = time.process_time()
            size = path.write_text(view.to_html())
            written = time.process_time() - start
            visits = [_seconds(browser, path) for _ in range(_VISITS)]
            seconds = [statistics.median(times) for times in zip(*visits, strict=True)]
            rows.append([name, len(view.edges), size / 1e6, written, *seconds])
    header = [
        f"{_COLUMNS} columns",
        "Edges",
        "MB",
        "CPU s to write",
        "CPU s to open",
        "Clock s to open",
        "Clock s to search",
    ]
    return report.markdown(header, rows)


PARTS = report.by_name(wide)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
