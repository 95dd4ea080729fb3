"""`Circumstances`: all that stood before the graph was learned."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lowcit.graphs import Knowledge
from lowcit.networks import Schema
from lowcit.networks.schema import lags_of


@dataclass(frozen=True)
class Circumstances:
    """How the table was read, and what the user knew. The fields are as in `Result`."""

    kinds: dict[Hashable, str]
    schema: Schema
    rows: int
    missing_share: float
    warnings: list[str]
    knowledge: Knowledge
    order: list[Hashable] | None
    """The order that the user gave, if any."""
    set_aside: Mapping[Hashable, str]
    """The columns that were not used, each with the cause."""
    functions: dict[Hashable, list[Hashable]] = field(default_factory=dict)

    @property
    def lags(self) -> Mapping[Hashable, tuple[Hashable, int]]:
        """The labels that stand for a column in an earlier row, with that column and the lag."""
        return lags_of(self.schema.timeline)

    @property
    def set_by_experiment(self) -> list[Hashable]:
        """The columns in which an experimenter set some cells."""
        experiments = self.schema.experiments
        return [] if experiments is None else list(experiments.packed)

    @cached_property
    def required(self) -> set[tuple[Hashable, Hashable]]:
        return set(self.knowledge.required)

    @cached_property
    def forbidden(self) -> set[tuple[Hashable, Hashable]]:
        """As a set, since a host's search space may forbid nearly every pair."""
        return set(self.knowledge.forbidden)

    @cached_property
    def tier_of(self) -> dict[Hashable, int]:
        """The tier, counted from 1, of each column that has one."""
        tiers = enumerate(self.knowledge.tiers, start=1)
        return {label: number for number, members in tiers for label in members}
