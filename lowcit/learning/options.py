"""The learner's arguments, checked."""

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

from lowcit.data import Dataset, Reading, as_frame, read_dataset
from lowcit.data.dataset import blank_dataset
from lowcit.data.dependence import Dependence
from lowcit.data.kinds import IGNORED, check_kinds
from lowcit.data.reading import read_source
from lowcit.graphs.knowledge import list_order
from lowcit.independence.choice import choose_test
from lowcit.scores.choice import choose_score
from lowcit.support.arguments import RandomState, check_alpha, check_choice, check_count, check_jobs
from lowcit.support.warnings import listed
from lowcit.support.workers import Workers

VARIANTS = ("robust", "paper")
NAMING_A_COLUMN = ("counts", "weights", "time", "groups")
"""The options whose value is a column's label, which a host's entry point must translate."""
Returned = TypeVar("Returned")


@dataclass(kw_only=True)
class Options:
    """The one list of the learner's keywords and their defaults. `learn` documents them.

    Checking replaces `test` and `score` by a `TestChoice` and a `ScoreChoice`, which pass a second
    check unchanged. It also adds `paper`, `highest_order`, `workers` and `dependence`. Those are
    not fields, since every field is a keyword of `learn`.
    """

    order: Any = None
    alpha: float = 0.01
    test: Any = "auto"
    variant: str = "robust"
    knowledge: Any = None
    kinds: Mapping[Hashable, str] | None = None
    literal: Any = ()
    score: Any = "auto"
    penalty: float = 1.0
    counts: Hashable = None
    weights: Hashable = None
    interventions: Any = None
    time: Hashable = None
    groups: Hashable = None
    lags: int | str = "auto"
    max_order: int | None = None
    choose_next: bool = True
    random_state: RandomState = 0
    n_jobs: int | None = None
    show_progress: bool = True

    def __post_init__(self) -> None:
        self.paper = check_choice(self.variant, "variant", VARIANTS) == "paper"
        self.score = choose_score(self.score)
        self.penalty = _check_penalty(self.penalty)
        if self.paper:
            self._drop_score()
        if self.order is not None:
            self.order = list_order(self.order)
        self.alpha = check_alpha(self.alpha)
        self.test = choose_test(self.test)
        self.highest_order: float = math.inf
        if self.max_order is not None:
            self.highest_order = check_count(self.max_order, "max_order", least=0)
        self.workers: Workers = Workers(check_jobs(self.n_jobs), self.show_progress)
        self.dependence: Dependence = Dependence(
            self.time, self.groups, self.lags, self._allows_for_dependent_rows()
        )
        if self.dependence.labels and not self.dependence.allowed_for:
            raise ValueError(
                "time= and groups= need the robust variant with its own test and score ('auto', "
                "or 'fisherz' and 'gaussian'), since no other can allow for dependent rows."
            )

    @property
    def needs_whole_table(self) -> bool:
        """Whether every test of order 1 must be run, and not just those likely to separate."""
        return self.paper or (self.score is None and self.order is None)

    @property
    def design(self) -> dict[str, Any]:
        """The keywords that say how the rows came about."""
        return {name: getattr(self, name) for name in ("counts", "weights", "interventions")}

    def leave_unread(self, data: Any) -> Dataset:
        """The table's columns alone, for a test that does not look at its cells."""
        frame = as_frame(data, least_rows=0)
        named = check_kinds(self.kinds, frame)
        blank = blank_dataset(read_source(frame, **self.design))
        ignored = [node for node, label in enumerate(blank.labels) if named.get(label) == IGNORED]
        kinds = [IGNORED if node in ignored else kind for node, kind in enumerate(blank.kinds)]
        return replace(blank, kinds=kinds, set_aside=dict.fromkeys(ignored, IGNORED))

    def read(self, data: Any, as_independent: bool = False) -> Dataset:
        """The table as the test and the score need it, or with each row taken for a case."""
        return read_dataset(
            data,
            self._reading(),
            kinds=self.kinds,
            literal=self.literal,
            **self.design,
            # The published tests are G-squared for states and Fisher's z for measurements.
            plain=self.paper and self.test.name == "auto",
            dependence=Dependence() if as_independent else self.dependence,
        )

    def _reading(self) -> Reading:
        """How the test and the score need every column to be read."""
        by_test: Reading = self.test.reading or "auto"
        by_score: Reading = self.score.reading if self.score else "auto"
        if by_test == "auto":
            return by_score
        if by_score not in ("auto", by_test):
            raise ValueError(
                f"The test {self.test.name} reads every column as {by_test}, but the "
                f"score {self.score.name} as {by_score}. Leave one of them to 'auto'."
            )
        return by_test

    def _drop_score(self) -> None:
        is_named = self.score is not None and self.score.name != "auto"
        if is_named or self.penalty != 1:
            raise ValueError("The paper's variant has no score, so it takes no score= or penalty=.")
        self.score = None

    def _allows_for_dependent_rows(self) -> bool:
        """Other tests and scores read the cells as they stand, and take each row for a case."""
        test_allows = self.test.name in ("auto", "mixed", "fisherz") and self.test.make_ask is None
        if self.paper or not test_allows:
            return False
        return self.score is None or (self.score.make is None and self.score.reading != "nominal")


def _check_penalty(penalty: Any) -> float:
    is_number = isinstance(penalty, Real) and not isinstance(penalty, bool)
    if not (is_number and 0 < penalty < math.inf):
        raise ValueError(f"penalty must be a positive number, such as 1, not {penalty!r}.")
    return float(penalty)


OPTIONS = inspect.signature(Options).parameters


def takes_options(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """Spell out a function's `**options` in its signature, and refuse any other keyword."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    shared = [option for name, option in OPTIONS.items() if name not in signature.parameters]
    signature = signature.replace(parameters=[*named, *shared])

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Returned:
        if unknown := keywords.keys() - signature.parameters.keys():
            raise TypeError(
                f"{function.__name__} got the unknown keyword {listed(sorted(unknown))}."
            )
        return function(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
