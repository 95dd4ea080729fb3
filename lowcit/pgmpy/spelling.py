"""Names that pgmpy and pyAgrum both read back from BIF, XMLBIF and .net files.

These hold only ASCII letters, digits and underscores, and are no word of any format's grammar.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

_WORDS_FOR_SIGNS = (
    (r"<=", " le "),
    (r">=", " ge "),
    (r"<", " lt "),
    (r">", " gt "),
    (r"(?<=\d)\.(?=\d)", "p"),  # 1.5 becomes 1p5.
    (r"(?<!\w)-(?=\d)|(?<=\de)-(?=\d)", "m"),  # -2 becomes m2.
    (r"(?<=\de)\+(?=\d)", ""),  # 1e+6 becomes 1e6.
    (r"\+", " plus "),
)
"""These signs carry meaning, so each pattern is replaced in turn before other signs are dropped."""
_KEYWORDS = re.compile(r"table|default|type|variable|network|property|probability|discrete")
"""BIF reserves these words, so neither a node nor a state may be called so."""
_NODE_KEYWORDS = re.compile(r"net|data|potential|.*node")
"""The readers of .net files take a node of such a name for a word of their grammar."""
_FLOAT = re.compile(r"\d+[eE]")
"""A name that starts in this way would be read as a number with an exponent."""
_START_OF_NUMBERS = re.compile(r"(table|default)(?=[\deE])")
"""pgmpy's BIF reader takes these for the start of a row of numbers, even within a name."""


class Spelling(NamedTuple):
    """The names under which a network is saved."""

    nodes: dict[Hashable, str]
    states: dict[Hashable, list[str]]
    """For each node, the names of its states in their order."""


def spell(states: Mapping[Hashable, Sequence[Any]]) -> Spelling:
    """A distinct name for each node, whatever its case, and for each of its states."""
    node_names = _made_distinct(map(_spell_node, states), key=str.lower)
    return Spelling(
        nodes=dict(zip(states, node_names, strict=True)),
        states={
            node: _made_distinct(map(_spell_name, names), key=str) for node, names in states.items()
        },
    )


def _spell_node(label: Hashable) -> str:
    name = _spell_name(label)
    if name.isdigit():
        return f"x{name}"
    if _NODE_KEYWORDS.fullmatch(name):
        return f"{name}_"
    return name


def _spell_name(name: Any) -> str:
    if isinstance(name, pd.Interval):
        name = f"{name.left} to {name.right}"
    text = unicodedata.normalize("NFKD", str(name))
    if not re.fullmatch(r"\w+", text, re.ASCII):
        text = _as_ascii_word(text)
    text = _START_OF_NUMBERS.sub(r"\1_", text)
    if _FLOAT.match(text):
        return f"x{text}"
    if _KEYWORDS.fullmatch(text):
        return f"{text}_"
    return text


def _as_ascii_word(text: str) -> str:
    """The text without accents, with codes for other letters, and with underscores for gaps."""
    for sign, word in _WORDS_FOR_SIGNS:
        text = re.sub(sign, word, text)
    letters = []
    for letter in text:
        if unicodedata.combining(letter):
            continue
        is_foreign = letter.isalnum() and not letter.isascii()
        letters.append(f"u{ord(letter):04x}" if is_foreign else letter)
    words = re.findall(r"\w+", "".join(letters), re.ASCII)
    return "_".join(words) or "_"


def _made_distinct(names: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """The names, each lengthened by underscores until no earlier one has its key."""
    taken: dict[str, str] = {}
    for name in names:
        while key(name) in taken:
            name += "_"
        taken[key(name)] = name
    return list(taken.values())
