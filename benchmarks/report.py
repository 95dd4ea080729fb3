"""How the benchmarks print: each script has parts, and each part returns Markdown."""

import argparse
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

Part = Callable[[], str]


def figure(value: object) -> str:
    """Text as it is, integers in full, and other numbers to about three digits."""
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if value is None or not isinstance(value, numbers.Real):
        return "-" if value is None else str(value)
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in which the columns of numbers are set to the right."""
    cells = [list(map(figure, row)) for row in rows]
    numeric = [not re.search("[a-z]", "".join(column)) for column in zip(*cells, strict=True)]
    rule = "|" + "|".join("--:" if right else "---" for right in numeric) + "|"
    first, *rest = ("| " + " | ".join(row) + " |" for row in [header, *cells])
    return "\n".join([first, rule, *rest])


def by_name(*parts: Part) -> dict[str, Part]:
    return {part.__name__: part for part in parts}


def main(parts: Mapping[str, Part], description: str | None) -> None:
    """Print the parts that the command line names, or else all."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if unknown := [name for name in chosen if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}; the parts are {', '.join(parts)}")
    for name in chosen:
        print(f"### {name}\n\n{parts[name]()}\n", flush=True)
