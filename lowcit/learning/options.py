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
Outcome = TypeVar("Outcome")


@dataclass(kw_only=True)
class Options:
    """The one list of the learner's keywords and their defaults. `learn` documents them."""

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
        """Check each, and turn the test and the score into a `TestChoice` and a `ScoreChoice`."""
        self.paper = check_choice(self.variant, "variant", VARIANTS) == "paper"
        score, penalty = choose_score(self.score), self.penalty
        if isinstance(penalty, bool) or not isinstance(penalty, Real) or not 0 < penalty < math.inf:
            raise ValueError(f"penalty must be a positive number, such as 1, not {penalty!r}.")
        if self.paper and (penalty != 1 or (score is not None and score.name != "auto")):
            raise ValueError("The paper's variant has no score, so it takes no score= or penalty=.")
        self.score, self.penalty = None if self.paper else score, float(penalty)
        self.order = None if self.order is None else list_order(self.order)
        self.alpha, self.test = check_alpha(self.alpha), choose_test(self.test)
        self.highest_order: float = (
            math.inf if self.max_order is None else check_count(self.max_order, "max_order", 0)
        )
        self.workers: Workers = Workers(check_jobs(self.n_jobs), self.show_progress)
        # Other tests and scores read the cells as they stand, and take each row for a case.
        builtin = self.test.name in ("auto", "mixed", "fisherz") and self.test.make_ask is None
        if self.score is not None:
            builtin &= self.score.make is None and self.score.reading != "nominal"
        self.dependence: Dependence = Dependence(
            self.time, self.groups, self.lags, builtin and not self.paper
        )
        if self.dependence.labels and not self.dependence.allowed_for:
            raise ValueError(
                "time= and groups= need the robust variant with its own test and score ('auto', "
                "or 'fisherz' and 'gaussian'), since no other can allow for dependent rows."
            )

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
        wishes = self.test.reading, self.score.reading if self.score else None
        asked: set[Reading] = {wish for wish in wishes if wish is not None and wish != "auto"}
        if len(asked) > 1:
            assert self.score is not None
            raise ValueError(
                f"The test {self.test.name} reads every column as {self.test.reading}, but the "
                f"score {self.score.name} as {self.score.reading}. Leave one of them to 'auto'."
            )
        reading: Reading = asked.pop() if asked else "auto"
        # The published tests are G-squared for states and Fisher's z for measurements.
        return read_dataset(
            data,
            reading,
            kinds=self.kinds,
            literal=self.literal,
            **self.design,
            plain=self.paper and self.test.name == "auto",
            dependence=Dependence() if as_independent else self.dependence,
        )


OPTIONS = inspect.signature(Options).parameters


def takes_options(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Spell out a function's `**options` in its signature, and refuse any other keyword."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    shared = [option for name, option in OPTIONS.items() if name not in signature.parameters]
    signature = signature.replace(parameters=[*named, *shared])

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Outcome:
        if unknown := keywords.keys() - signature.parameters.keys():
            raise TypeError(
                f"{function.__name__} got the unknown keyword {listed(sorted(unknown))}."
            )
        return function(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
