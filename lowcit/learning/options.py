"""The learner's arguments, checked."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from lowcit.data import Dataset, Reading, as_frame, read_dataset
from lowcit.data.dataset import blank_dataset
from lowcit.data.kinds import IGNORED, check_kinds
from lowcit.data.reading import read_source
from lowcit.graphs.knowledge import list_order
from lowcit.independence.choice import TestChoice, choose_test
from lowcit.scores.choice import ScoreChoice, choose_score
from lowcit.support.arguments import check_alpha, check_choice, check_count, check_jobs
from lowcit.support.workers import Workers

VARIANTS = ("robust", "paper")


@dataclass(frozen=True)
class Options:
    order: list[Hashable] | None
    alpha: float
    test: TestChoice
    score: ScoreChoice | None
    """None in the paper's variant too."""
    penalty: float
    paper: bool
    knowledge: Any
    max_order: float
    choose_next: bool
    workers: Workers
    table: dict[str, Any]
    """The keywords of `read_dataset`."""

    @classmethod
    def of(
        cls,
        *,
        order: Any = None,
        alpha: float = 0.01,
        test: Any = "auto",
        variant: str = "robust",
        score: Any = "auto",
        penalty: float = 1.0,
        knowledge: Any = None,
        max_order: int | None = None,
        choose_next: bool = True,
        n_jobs: int | None = None,
        show_progress: bool = True,
        kinds: Any = None,
        counts: Hashable = None,
        weights: Hashable = None,
        interventions: Any = None,
    ) -> "Options":
        """From the keywords of `learn`."""
        paper, scorer = check_choice(variant, "variant", VARIANTS) == "paper", choose_score(score)
        if (
            isinstance(penalty, bool)
            or not isinstance(penalty, Real)
            or not 0 < float(penalty) < math.inf
        ):
            raise ValueError(f"penalty must be a positive number, such as 1, not {penalty!r}.")
        if paper and (penalty != 1 or (scorer is not None and scorer.name != "auto")):
            raise ValueError("The paper's variant has no score, so it takes no score= or penalty=.")
        return cls(
            order=None if order is None else list_order(order),
            alpha=check_alpha(alpha),
            test=choose_test(test),
            score=None if paper else scorer,
            penalty=float(penalty),
            paper=paper,
            knowledge=knowledge,
            max_order=math.inf
            if max_order is None
            else check_count(max_order, "max_order", least=0),
            choose_next=choose_next,
            workers=Workers(check_jobs(n_jobs), show_progress),
            table={
                "kinds": kinds,
                "counts": counts,
                "weights": weights,
                "interventions": interventions,
            },
        )

    def leave_unread(self, data: Any) -> Dataset:
        """The table's columns alone, for a test that does not look at its cells."""
        design = {name: own for name, own in self.table.items() if name != "kinds"}
        frame = as_frame(data, least_rows=0)
        named = check_kinds(self.table["kinds"], frame)
        blank = blank_dataset(read_source(frame, **design))
        ignored = [node for node, label in enumerate(blank.labels) if named.get(label) == IGNORED]
        kinds = [IGNORED if node in ignored else kind for node, kind in enumerate(blank.kinds)]
        return replace(blank, kinds=kinds, set_aside=dict.fromkeys(ignored, IGNORED))

    def read(self, data: Any) -> Dataset:
        """The table as the test and the score need it."""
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
            data, reading, **self.table, plain=self.paper and self.test.name == "auto"
        )
