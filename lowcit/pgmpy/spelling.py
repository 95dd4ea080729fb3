"""Names that pgmpy and pyAgrum both read back from BIF, XMLBIF and .net files.

These hold only ASCII letters, digits and underscores, and are no word of any format's grammar.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

_SIGNS = (
    (r"<=", " le "),
    (r">=", " ge "),
    (r"<", " lt "),
    (r">", " gt "),
    (r"(?<=\d)\.(?=\d)", "p"),
    (r"(?<!\w)-(?=\d)|(?<=\de)-(?=\d)", "m"),
    (r"(?<=\de)\+(?=\d)", ""),
    (r"\+", " plus "),
)
_KEYWORDS = re.compile(r"table|default|type|variable|network|property|probability|discrete")
_NODE_KEYWORDS = re.compile(r"net|data|potential|.*node")
_FLOAT = re.compile(r"\d+[eE]")
_START_OF_NUMBERS = re.compile(r"(table|default)(?=[\deE])")
"""pgmpy's BIF reader takes these for the start of a row of numbers, even within a name."""


def spell(
    states: Mapping[Hashable, Sequence[Any]],
) -> tuple[dict[Hashable, str], dict[Hashable, list[str]]]:
    """A distinct name for each node, and for each of its states in their order."""
    nodes = (
        "x" * name.isdigit() + name + "_" * bool(_NODE_KEYWORDS.fullmatch(name))
        for name in map(_word, states)
    )
    return dict(zip(states, _distinct(nodes, str.lower), strict=True)), {
        node: _distinct(map(_word, names), str) for node, names in states.items()
    }


def _word(name: Any) -> str:
    if isinstance(name, pd.Interval):
        name = f"{name.left} to {name.right}"
    text = unicodedata.normalize("NFKD", str(name))
    if not re.fullmatch(r"\w+", text, re.ASCII):
        for sign, word in _SIGNS:
            text = re.sub(sign, word, text)
        letters = (
            f"u{ord(letter):04x}" if letter.isalnum() and not letter.isascii() else letter
            for letter in text
            if not unicodedata.combining(letter)
        )
        text = "_".join(re.findall(r"\w+", "".join(letters), re.ASCII)) or "_"
    text = "x" * bool(_FLOAT.match(text)) + _START_OF_NUMBERS.sub(r"\1_", text)
    return text + "_" * bool(_KEYWORDS.fullmatch(text))


def _distinct(names: Iterable[str], key: Callable[[str], str]) -> list[str]:
    taken: dict[str, str] = {}
    for name in names:
        while key(name) in taken:
            name += "_"
        taken[key(name)] = name
    return list(taken.values())
