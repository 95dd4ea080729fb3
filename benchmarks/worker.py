"""Times jobs in a process of its own, under whichever lowcit is first on the path.

`speed.py` starts it with a file of pickled jobs, which it replaces with their measurements.
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

from timing import learn  # isort: skip

import pandas as pd
from numba.core import event

import lowcit


def measure(function: str, frame: pd.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    cpu, wall = time.process_time(), time.perf_counter()
    with event.install_recorder("numba:compile") as compiling:
        if function == "stability":
            graph = lowcit.stability(frame, n_jobs=1, show_progress=False, **options).consensus
        else:
            graph = learn(frame, **options).dag
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "seconds": cpu,
        "wall": wall,
        "gigabytes": int(status["VmHWM"].split()[0]) * 1024 / 1e9,
        "compiled": bool(compiling.buffer),
        "arcs": set(graph.edges),
    }


if __name__ == "__main__":
    file = Path(sys.argv[1])
    with file.open("rb") as stream:
        jobs = pickle.load(stream)
    file.write_bytes(pickle.dumps([measure(*job) for job in jobs]))
