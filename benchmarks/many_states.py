"""What one measurement costs beside hundreds of categories of 50 states, at 5,000 rows.

Each table is learned in a new process. Times are CPU seconds on one thread, after compiling.
"""

from speed import _PROJECT, _warm  # isort: skip

import numpy as np
import pandas as pd
import report

_ROWS, _STATES = 5_000, 50


def tree_of_categories(columns: int, as_text: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Each follows an earlier one in half of the rows; and a measurement that the first shifts."""
    rng = np.random.default_rng(columns)
    codes = rng.integers(_STATES, size=(columns, _ROWS))
    for node in range(1, columns):
        follows, parent = rng.random(_ROWS) < 0.5, codes[rng.integers(node)]
        codes[node, follows] = rng.permutation(_STATES)[parent[follows]]
    frame = pd.DataFrame(np.char.add("s", codes.T.astype(str)) if as_text else codes.T)
    return frame.add_prefix("c"), rng.normal(size=_STATES)[codes[0]] + rng.normal(size=_ROWS)


def one_measurement() -> str:
    rows = []
    for columns, as_text in [(300, True), (300, False), (1_000, True), (1_000, False)]:
        frame, measured = tree_of_categories(columns, as_text)
        without, beside = (
            _warm(_PROJECT, ("learn", table, {}))[0] for table in (frame, frame.assign(m=measured))
        )
        near = sorted({end for arc in beside.arcs if "m" in arc for end in arc} - {"m"})
        name = f"{columns:,}, as {'text' if as_text else 'whole numbers'}"
        rows.append([name, without.seconds, beside.seconds, beside.gigabytes, ", ".join(near)])
    header = ["Categories", "Seconds without", "With", "Peak GB with", "Its neighbours (true: c0)"]
    return report.markdown(header, rows)


PARTS = report.by_name(one_measurement)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
