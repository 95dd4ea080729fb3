"""Large real tables of the Rdatasets collection, as published: gaps, many states, many parents."""

from timing import learn, timed  # isort: skip

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import held_out
import report

TABLES = """tidyr/who2 Ecdat/Schooling modeldata/wa_churn mosaicData/Weather modeldata/hotel_rates
modeldata/lending_club sampleSelection/nlswork openintro/loans_full_schema openintro/ames psych/bfi
stevedata/TV16 wooldridge/injury""".split()
_ASKED_ROWS = 1000
"""So many rows are scored, and have their most connected column predicted."""
_STAGES = ["`learn`", "`fit`", "`score_samples`", "`predict`", "`to_pgmpy`"]


def measure(name: str) -> list[object]:
    """One line of the table. The memory is the peak of the whole process."""
    table = held_out.as_published(name)
    options = {"n_jobs": 1, "show_progress": False}
    result, learning = timed(learn, table)
    network, fitting = timed(result.fit, table, **options)
    rows = table[:_ASKED_ROWS]
    _, scoring = timed(network.score_samples, rows)
    target = max((node for node in network.dag if node in table), key=network.dag.degree)
    _, predicting = timed(network.predict, rows, target)
    _, exporting = timed(result.to_pgmpy, table, **options)
    bytes_in_a_unit = 1 if sys.platform == "darwin" else 1024
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_in_a_unit / 1e9
    return [name, *table.shape, learning, fitting, scoring, predicting, exporting, gigabytes]


def seconds() -> str:
    """CPU seconds on one thread, with each table in a process of its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        lines = list(pool.map(measure, TABLES))
    return report.markdown(["Table", "Rows", "Columns", *_STAGES, "Peak GB"], lines)


PARTS = report.by_name(seconds)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
