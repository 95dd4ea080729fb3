"""Rerun the benchmarks, and rewrite their tables in docs/benchmarks.md.

    python benchmarks/publish.py                       # everything
    python benchmarks/publish.py accuracy speed.mixed  # a script, and one part of another

A table stands between `<!-- script: part part -->` and `<!-- end -->`. Where several parts share a
table, a rerun of only some replaces their rows, which are known by their first cells.
"""

import importlib
import re
import sys
import time
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
_BLOCK = re.compile(r"<!-- (\w+): ([\w ]+) -->\n(.*?)<!-- end -->", re.DOTALL)


def _merged(tables: list[str]) -> str:
    lines = [table.strip().splitlines() for table in tables]
    rows = {row.split("|")[1]: row for own in lines for row in own[2:]}
    return "\n".join([*lines[-1][:2], *rows.values()])


def publish(names: list[str]) -> None:
    blocks = [
        (script, parts.split()) for script, parts, _ in _BLOCK.findall(PAGE.read_text("utf-8"))
    ]
    known = {name for script, parts in blocks for p in parts for name in (script, f"{script}.{p}")}
    if unknown := set(names) - known:
        raise SystemExit(f"No table is named {min(unknown)}. Use: {', '.join(sorted(known))}.")
    for script, parts in blocks:
        due = [part for part in parts if not names or {script, f"{script}.{part}"} & set(names)]
        for part in due:
            start = time.perf_counter()
            table = importlib.import_module(script).PARTS[part]()
            _write(script, parts, table, afresh=due == parts and part == parts[0])
            print(f"{script}.{part}, {time.perf_counter() - start:.0f} s\n{table}\n", flush=True)


def _write(script: str, parts: list[str], table: str, afresh: bool) -> None:
    def replace(block: re.Match[str]) -> str:
        if (block[1], block[2].split()) != (script, parts):
            return block[0]
        body = table if afresh else _merged([block[3], table])
        return f"<!-- {script}: {block[2]} -->\n\n{body}\n\n<!-- end -->"

    PAGE.write_text(_BLOCK.sub(replace, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    else:
        publish(sys.argv[1:])
