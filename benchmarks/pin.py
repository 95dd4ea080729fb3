"""Compare the graphs, probabilities and fits of two commits on about a hundred tables.

    python benchmarks/pin.py db8d25c                  # that commit against the working tree
    python benchmarks/pin.py db8d25c HEAD --only series

Run it around any change that should leave the answers alone. A commit's answers are cached. What
the first commit pickled is also opened by the second, and must answer as it did.
"""

import argparse
import io
import math
import os
import pickle
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cache import FOLDER, cached
from pin_cases import CASES

PROJECT = Path(__file__).resolve().parents[1]
TOLERANCE = 1e-6
"""Both absolute and relative. Sums in another order differ by far less."""
_MAX_SHOWN = 4
"""The differences that are printed for one case."""


def differences(first: Any, second: Any, place: str = "") -> Iterator[str]:
    """Where two answers differ. Each is made of dicts, lists, numbers and text."""
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        for key in first:
            yield from differences(first[key], second[key], f"{place}.{key}")
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        for index, (before, after) in enumerate(zip(first, second, strict=True)):
            yield from differences(before, after, f"{place}[{index}]")
    elif not _are_equal(first, second):
        yield f"{place}: {first!r:.200} became {second!r:.200}"


def _are_equal(first: Any, second: Any) -> bool:
    if not (isinstance(first, float) and isinstance(second, float)):
        return bool(first == second)
    if math.isnan(first) and math.isnan(second):
        return True
    return math.isclose(first, second, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def _git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", "-C", str(PROJECT), *arguments])


def _export(commit: str) -> Path:
    """A folder with the commit's package, in which its answers are kept too."""
    revision = _git("rev-parse", commit).decode().strip()
    folder = FOLDER / "pin" / revision
    if not (folder / "lowcit").exists():
        with tarfile.open(fileobj=io.BytesIO(_git("archive", revision, "lowcit"))) as archive:
            archive.extractall(folder, filter="data")
    return folder


def _case_file(name: str) -> Path:
    key = "pin/cases/" + re.sub(r"\W+", "-", name)
    file = FOLDER / f"{key}.pickle"
    if not file.exists():
        cached(key, CASES[name])
    return file


def _answer(source: Path, cases: list[Path], answers: Path, stored: Path) -> None:
    """Have the package in `source` answer the cases, in a process of its own."""
    due = [str(case) for case in cases if not (answers / case.name).exists()]
    if not due:
        return
    answers.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("pin_answers.py")
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONHASHSEED": "0"}
    command = [sys.executable, str(script), str(answers), str(stored), *due]
    if subprocess.run(command, env=environment).returncode:
        sys.exit(f"The package in {source} failed on a case.")


def compare(first: str, second: str | None, names: list[str]) -> int:
    """Print the differences, and return the number of cases that have any."""
    cases = [_case_file(name) for name in names]
    before = _export(first) / "answers"
    _answer(before.parent, cases, before, before)
    changed = 0
    with tempfile.TemporaryDirectory() as after:
        _answer(_export(second) if second else PROJECT, cases, Path(after), before)
        for name, case in zip(names, cases, strict=True):
            old = pickle.loads((before / case.name).read_bytes())
            new = pickle.loads(Path(after, case.name).read_bytes())
            lines = list(differences(old, new))
            if lines:
                changed += 1
                print(f"{name}: {len(lines)} differences", *lines[:_MAX_SHOWN], sep="\n    ")
    return changed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", nargs="?", default="HEAD", help="a commit")
    parser.add_argument("second", nargs="?", help="another; by default, the working tree")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--list", action="store_true", help="print the cases' names")
    arguments = parser.parse_args()
    names = [name for name in CASES if re.search(arguments.only, name)]
    if not names:
        parser.error(f"no case matches {arguments.only!r}")
    if arguments.list:
        print(*names, sep="\n")
        return
    changed = compare(arguments.first, arguments.second, names)
    print(f"{changed} of {len(names)} cases differ.")
    sys.exit(1 if changed else 0)


if __name__ == "__main__":
    main()
