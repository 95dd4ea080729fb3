"""The arguments of `estimate_effect`, checked against the result, the rows and each other."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from lowcit.analysis.adjustment import check_roles
from lowcit.analysis.confounders import EffectRoles, find_roles
from lowcit.analysis.effects.layout import Layout
from lowcit.analysis.effects.question import Question
from lowcit.analysis.effects.reading import EffectRows
from lowcit.data.columns import NEARLY_ALL
from lowcit.learning.result import Result
from lowcit.support.arguments import check_alpha, check_choice, check_count
from lowcit.support.warnings import listed


@dataclass(frozen=True)
class Request:
    """The effect that the user asks for. The fields are the arguments of `estimate_effect`."""

    treatment: Hashable
    outcome: Hashable
    contrast: Any
    confidence: float
    among: str
    scale: str
    by: Hashable
    adjust: Any
    lag: int | None

    def checked(self, result: Any) -> "Request":
        """The same with `adjust` as a set, if all that needs no rows is in order."""
        if not isinstance(result, Result):
            raise TypeError(
                f"result must be what lowcit.learn returns, not {type(result).__name__}. To use a "
                "graph of your own, pass it through lowcit.from_graph."
            )
        named = {"treatment": self.treatment, "outcome": self.outcome}
        if self.by is not None:
            named["by"] = self.by
        for name, label in named.items():
            if not isinstance(label, Hashable) or label not in result.kinds:
                raise ValueError(
                    f"{name} must be one of the columns {listed(result.kinds)}, not {label!r}."
                )
        ignored = result.kinds.keys() - result.schema.variables.keys()
        check_roles({self.treatment}, {self.outcome}, ignored)
        if self.by in (self.treatment, self.outcome):
            raise ValueError(
                f"by must be a column that comes before the treatment, not {self.by!r}."
            )
        return replace(
            self,
            confidence=check_alpha(self.confidence, "confidence"),
            among=check_choice(self.among, "among", ("all", "treated")),
            scale=check_choice(self.scale, "scale", ("difference", "ratio")),
            adjust=None if self.adjust is None else self._read_adjust(result),
            lag=None if self.lag is None else check_count(self.lag, "lag", least=0),
        )

    def find_roles(self, result: Result) -> EffectRoles:
        """Those of the graph, or of the user's own set. The column of the subgroups is among it."""
        roles = find_roles(result, self.treatment, self.outcome, later=bool(self.lag))
        if self.adjust is not None:
            roles = replace(
                roles,
                adjustment=self.adjust,
                weak=set(),
                skipped={},
                following=roles.following - self.adjust,
                after=roles.after - self.adjust,
                mediators=roles.mediators - self.adjust,
                unsettled=set(),
                doubtful=set(),
                reverse=False,
            )
        if self.by is None:
            return roles
        if self.by in (roles.following if self.adjust is None else roles.after):
            raise ValueError(
                f"by={self.by!r} may come after {self.treatment!r}, and groups that the treatment "
                "itself forms cannot be compared. If it comes first, learn again with tiers that "
                "say so, or name it in adjust=."
            )
        return replace(
            roles,
            adjustment=roles.adjustment | {self.by},
            weak=roles.weak - {self.by},
            skipped={label: cause for label, cause in roles.skipped.items() if label != self.by},
            doubtful=roles.doubtful - {self.by},
        )

    def check_design(self, table: EffectRows, layout: Layout) -> None:
        """Refuse what these rows have no time, or no repeated values, for."""
        if self.lag is not None and not (layout.is_series and layout.time is not None):
            raise ValueError(
                "lag= counts the steps of a series, and the result has no time. Learn again, and "
                "name its column with time=."
            )
        if self.by is not None and self.by == layout.arrangement.unit:
            raise ValueError(
                f"by={self.by!r} names the units, and one unit alone gives no interval. Choose a "
                "column that sorts the units into groups."
            )
        for label in (self.adjust or set()) - table.result.evidence.lags.keys():
            column = table.column(label)
            if table.is_coded(label) and len(column.states) > max(NEARLY_ALL * column.present, 2):
                raise ValueError(
                    f"adjust names {label!r}, which has a new value in nearly every row, so no "
                    "rows are alike in it. Leave it out."
                )

    def complete(self, question: Question, subgroups: int) -> Question:
        """The question of the two columns, with the options."""
        among_treated = self.among == "treated"
        ratio = self.scale == "ratio"
        if question.contrast is None and (ratio or among_treated):
            option = 'scale="ratio"' if ratio else 'among="treated"'
            raise ValueError(
                f"{option} needs two values of {self.treatment!r} to compare, and a measurement "
                "has only a slope by default. Name them with contrast=(a, b)."
            )
        return replace(question, among_treated=among_treated, ratio=ratio, subgroups=subgroups)

    def _read_adjust(self, result: Result) -> set[Hashable]:
        known = result.kinds.keys() | result.evidence.lags.keys()
        given = self.adjust
        is_label = isinstance(given, Hashable) and given in known
        single = is_label or isinstance(given, str) or not isinstance(given, Iterable)
        labels = [given] if single else list(given)
        unknown = [
            label for label in labels if not isinstance(label, Hashable) or label not in known
        ]
        if unknown:
            raise ValueError(
                f"adjust must name columns of the learned table, unlike {listed(unknown)}."
            )
        # The outcome of the treatment's own row may come before it, if a later one is asked about.
        asked = {self.treatment} if self.lag else {self.treatment, self.outcome}
        if clashing := asked.intersection(labels):
            raise ValueError(
                f"adjust must not hold the treatment or the outcome. Leave out {listed(clashing)}."
            )
        return set(labels)
