"""What is slow to make and does not depend on lowcit: parsed networks and the peers' graphs."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

FOLDER = Path(os.environ.get("LOWCIT_BENCH_CACHE", Path(__file__).with_name("cache")))
T = TypeVar("T")


def cached(name: str, make: Callable[[], T]) -> T:
    file = FOLDER / f"{name}.pickle"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps(make()))
        unfinished.replace(file)
    return pickle.loads(file.read_bytes())
