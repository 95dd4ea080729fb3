"""Text that marks a gap, and one word in several spellings."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data.columns import FEW_VALUES, MANY_VALUES, Column
from lowcit.data.dates import is_written_date
from lowcit.data.gaps import Gaps
from lowcit.data.quantities import MAX_MARKERS, find_text_among_numbers
from lowcit.data.rule import CellRule
from lowcit.support.switches import Switch
from lowcit.support.warnings import abridged

GAP_MARKS = Switch("gap marks", "A '?', or one of Stata's '.a' to '.z', is a missing cell.")
STRAY_TEXT = Switch(
    "stray text", "A sign among numbers, or a few words among many numbers or dates, are missing."
)
SPELLINGS = Switch("spellings", "Spellings of one word, such as 'Yes' and 'YES', are one state.")

_MARK = re.compile(r"\?|\.[a-z]")
"""A gap among any values: a question mark, or one of Stata's codes."""
_FILE_ENDING = re.compile(r"\.[A-Za-z]\w+")
"""Beside an ending such as ".py", a ".c" is an ending too."""
_SIGN = re.compile(r"[*?.]+|#N/A|#[A-Z/0]+[!?]")
"""A gap among numbers: punctuation, or a spreadsheet's error."""
_ANY_WORD = re.compile(r"\D+|#DIV/0!")
"""A gap among many numbers. Text with a digit, such as "90+", says something of the value."""
_LONG_WORD = re.compile(r"[^\W\d_]{3}")
"""Three letters in a row. Fewer may be a symbol, in which case matters."""
_SHORT_WORDS = {"no", "y", "n", "ok", "ja", "si", "sí", "da", "ne", "on", "up"}
"""These are words, though they are as short as symbols."""
_INITIALS = {"y": "yes", "n": "no"}
"""The word that each initial may stand for."""
_GENOTYPE = re.compile(r"(?:([a-z])\1+)+")
"""Doubled letters, as "AaBb" is in lower case."""


@dataclass(frozen=True)
class Spellings(CellRule):
    """Each of these spellings stands for the commonest one of its word."""

    usual: dict[str, str]

    def rewrite(self, values: list[Any]) -> list[Any]:
        return [self.usual.get(value, value) for value in values]


def find_markers(column: Column) -> Gaps | None:
    """The text that stands for a gap in this column."""
    text = [state for state in column.states if isinstance(state, str)]
    if not text:
        return None
    markers = _marks(text)
    if markers and not GAP_MARKS.is_on():
        markers = []
    others = [state for state in column.states if state not in markers]
    stray = _stray_text(others, column.categorical)
    if stray and STRAY_TEXT.is_on():
        markers += stray
    return Gaps.of(sorted(markers)) if markers else None


def _marks(text: list[str]) -> list[str]:
    """The question mark and Stata's codes among these states."""
    candidates = [state for state in text if state[0] in "?."]
    if any(map(_FILE_ENDING.fullmatch, candidates)):
        return []
    marks = list(filter(_MARK.fullmatch, candidates))
    from_stata = any(mark != "?" for mark in marks)
    if from_stata and "." in candidates:
        marks.append(".")
    return marks


def _stray_text(states: list[Any], categorical: bool) -> list[str]:
    """The few signs among numbers, or the few words among many numbers or dates."""
    stray = find_text_among_numbers(states)
    if stray:
        numbers = len(states) - len(stray)
        pattern = _ANY_WORD if numbers > FEW_VALUES and not categorical else _SIGN
        matching = all(isinstance(state, str) and pattern.fullmatch(state) for state in stray)
        return stray if numbers > 1 and matching else []
    if categorical or len(states) <= FEW_VALUES or not is_written_date(states[len(states) // 2]):
        return []
    stray = [state for state in states if not is_written_date(state)]
    if len(stray) <= MAX_MARKERS and all(_ANY_WORD.fullmatch(str(state)) for state in stray):
        return stray
    return []


def find_spellings(column: Column) -> Spellings | None:
    """The states that are other spellings of a commoner one."""
    holds_names = len(column.states) > max(MANY_VALUES, column.present / 2)
    if holds_names:
        return None
    usual = _usual_spellings(column.states, column.counts)
    if not (usual and SPELLINGS.is_on()):
        return None
    shown = abridged(f"{spelling!r} as {usual[spelling]!r}" for spelling in list(usual)[:3])
    return Spellings(shown, usual)


def find_unforeseen(states: np.ndarray, seen: np.ndarray, gaps: set[Any]) -> list[CellRule]:
    """The markers and spellings among new states.

    `seen` holds the column's learned words or numbers, and `gaps` those of the whole table.
    """
    known = set(seen.tolist())
    new = [state for state in states if isinstance(state, str) and state not in known]
    if not new:
        return []
    if seen.dtype == object:
        markers = list(filter(_MARK.fullmatch, new))
    else:
        markers = [state for state in new if _MARK.fullmatch(state) or _SIGN.fullmatch(state)]
        gap_words = {gap.casefold() for gap in gaps if isinstance(gap, str)}
        markers += [word for word in new if word.casefold() in gap_words and word not in markers]
    rules: list[CellRule] = [Gaps.of(markers)] if markers else []
    # The new states count for nothing, so that a learned spelling is the usual one.
    usual = _usual_spellings([*seen, *new], [1] * len(seen) + [0] * len(new))
    usual = {spelling: usual[spelling] for spelling in usual if spelling not in known}
    if usual:
        rules.append(Spellings("", usual))
    return rules


def _usual_spellings(states: Iterable[Any], counts: Iterable[int]) -> dict[str, str]:
    """For each rarer spelling of a word, the commonest one."""
    pairs = zip(states, counts, strict=True)
    count_of = {state: count for state, count in pairs if isinstance(state, str)}
    words = set(map(str.casefold, count_of))
    initials = {}
    if "yes" in words and words & {"no", "n"}:
        initials = {short: word for short, word in _INITIALS.items() if {short, word} <= words}
    if len(words) == len(count_of) and not initials:
        return {}

    spellings_of = defaultdict(list)
    for state in count_of:
        word = state.casefold()
        spellings_of[initials.get(word, word)].append(state)

    def commonest_first(state: str) -> tuple[bool, int, str]:
        unseen_initial = state.casefold() in initials and not count_of[state]
        return unseen_initial, -count_of[state], state

    holds_words = any(map(_LONG_WORD.search, words)) or (len(words) > 1 and words <= _SHORT_WORDS)
    usual = {}
    for word, spellings in spellings_of.items():
        if _is_long_word(word, spellings) or (holds_words and word in _SHORT_WORDS):
            commonest, *rarer = sorted(spellings, key=commonest_first)
            usual.update(dict.fromkeys(rarer, commonest))
    return usual


def _is_long_word(word: str, spellings: list[str]) -> bool:
    """Case carries meaning in a genotype, and in a symbol that is never written as a word."""
    if not _LONG_WORD.search(word) or _GENOTYPE.fullmatch(word):
        return False
    return any(text.islower() or text.isupper() or text.istitle() for text in spellings)
