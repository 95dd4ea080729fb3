"""Text that marks a gap, and one word in several spellings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.dates import is_written_date
from lowcit.data.gaps import Gaps
from lowcit.data.quantities import MAX_MARKERS, find_text_among_numbers
from lowcit.data.rule import Rule
from lowcit.support.warnings import abridged

_MARKER = re.compile(r"\?|\.[a-z]")
"""A gap among any values: a question mark, or one of Stata's codes."""
_FILE_ENDING = re.compile(r"\.[A-Za-z]\w+")
_SIGN = re.compile(r"[*?.]+|#N/A|#[A-Z/0]+[!?]")
_ANY_WORD = re.compile(r"\D+|#DIV/0!")
_MANY_WORDS = 100
_LONG_WORD = re.compile(r"[^\W\d_]{3}")
_SHORT_WORDS = {"no", "y", "n", "ok", "ja", "si", "sí", "da", "ne", "on", "up"}
_INITIALS = {"y": "yes", "n": "no"}
_GENOTYPE = re.compile(r"(?:([a-z])\1+)+")


@dataclass(frozen=True)
class Spellings(Rule):
    """Each of these spellings stands for the commonest one of its word."""

    usual: dict[str, str]

    def rewrite(self, values: list[Any]) -> list[Any]:
        return [self.usual.get(value, value) for value in values]


def find_markers(column: Column) -> Rule | None:
    """A sign among numbers is a gap too, and so is any word among many numbers or dates."""
    text = [state for state in column.states if isinstance(state, str)]
    signs = [state for state in text if state[0] in "?."]
    markers = [] if any(map(_FILE_ENDING.fullmatch, signs)) else [*filter(_MARKER.fullmatch, signs)]
    if "." in signs and set(markers) - {"?"}:
        markers.append(".")
    others = (
        [state for state in column.states if state not in markers] if markers else column.states
    )
    if text and (odd := find_text_among_numbers(others, MAX_MARKERS)):
        numbers = len(others) - len(odd)
        pattern = _ANY_WORD if numbers > FEW_VALUES and not column.categorical else _SIGN
        if numbers > 1 and all(
            isinstance(state, str) and pattern.fullmatch(state) for state in odd
        ):
            markers += odd
    elif text and len(others) > FEW_VALUES and is_written_date(others[len(others) // 2]):
        odd = [state for state in others if not is_written_date(state)]
        if len(odd) <= MAX_MARKERS and all(_ANY_WORD.fullmatch(str(state)) for state in odd):
            markers += [] if column.categorical else odd
    return Gaps.of(sorted(markers)) if markers else None


def find_spellings(column: Column) -> Rule | None:
    names = len(column.states) > max(_MANY_WORDS, column.present / 2)
    return None if names else _fold(column.states, column.counts)


def find_unforeseen(states: np.ndarray, seen: np.ndarray, gaps: set[Any]) -> list[Rule | None]:
    """The markers and spellings among new states. `seen` holds the learned words or numbers."""
    known = set(seen.tolist())
    if not (new := [state for state in states if isinstance(state, str) and state not in known]):
        return []
    numeric = seen.dtype != object
    markers = [s for s in new if _MARKER.fullmatch(s) or (numeric and _SIGN.fullmatch(s))]
    if numeric:
        gap_words = {gap.casefold() for gap in gaps if isinstance(gap, str)}
        markers += [s for s in new if s.casefold() in gap_words and s not in markers]
    folded = _fold([*seen, *new], [1] * len(seen) + [0] * len(new))
    usual = {a: b for a, b in folded.usual.items() if a not in known} if folded else {}
    return [Gaps.of(markers) if markers else None, Spellings("", usual) if usual else None]


def _fold(states: Any, counts: Sequence[int] | np.ndarray) -> Spellings | None:
    text = [state for state in states if isinstance(state, str)]
    keys = set(map(str.casefold, text))
    initials = {short: word for short, word in _INITIALS.items() if {short, word} <= keys}
    if not ("yes" in keys and keys & {"no", "n"}):
        initials = {}
    if len(keys) == len(text) and not initials:
        return None
    groups: dict[str, list[tuple[bool, int, str]]] = defaultdict(list)
    for state, count in zip(states, counts, strict=True):
        if isinstance(state, str):
            key = state.casefold()
            groups[initials.get(key, key)].append((key in initials and not count, -count, state))
    wordy = any(map(_LONG_WORD.search, keys)) or (len(keys) > 1 and keys <= _SHORT_WORDS)
    usual = {}
    for key, group in groups.items():
        first, *others = spellings = [state for *_, state in sorted(group)]
        # Case carries meaning in a genotype, and in a symbol that is never written as a word.
        written = any(s.islower() or s.isupper() or s.istitle() for s in spellings)
        word = _LONG_WORD.search(key) and written and not _GENOTYPE.fullmatch(key)
        if word or (wordy and key in _SHORT_WORDS):
            usual.update(dict.fromkeys(others, first))
    shown = abridged(f"{spelling!r} as {usual[spelling]!r}" for spelling in list(usual)[:3])
    return Spellings(shown, usual) if usual else None
