"""What a `Result` tells its reader."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from lowcit.evidence import SURE
from lowcit.evidence.directions import Basis, Directions
from lowcit.evidence.explanations import chance_text
from lowcit.evidence.tables import pairs_of
from lowcit.reports import Circumstances, Link, Origin, Presentation, Remark, Section
from lowcit.reports.assumptions import Assumption, why_assumed
from lowcit.reports.pairs import PairWords
from lowcit.reports.presentation import tally
from lowcit.reports.wording import counted, percent

if TYPE_CHECKING:
    from lowcit.learning.result import Result

TIERS_CALL = "knowledge=Knowledge(tiers=[earlier_columns, later_columns])"
"""How advice shows the way to pass tiers."""
_ORIGINS = {
    Basis.TIME: Origin.TIME,
    Basis.KNOWN: Origin.ASSUMED,
    Basis.CONVENTION: Origin.CONVENTION,
    Basis.OPEN: Origin.OPEN,
    Basis.EXPERIMENT: Origin.EXPERIMENT,
    Basis.IMPLIED_BY_TIME: Origin.IMPLIED,
    Basis.IMPLIED: Origin.IMPLIED,
    Basis.ORDER: Origin.ASSUMED,
    Basis.ROWS: Origin.ROWS,
}
"""What a reader is told of each basis, if the direction is not in doubt."""
_WEIGHED = (Origin.EXPERIMENT, Origin.IMPLIED, Origin.ROWS)
"""The origins in which the rows have a say, so that the direction's probability means something."""
_SUPPORTED = 0.5
"""An arrow that was drawn, and that passes its test, has only weak support below this chance."""
_DIRECTIONS = {
    Basis.TIME: "The earlier value comes first.",
    Basis.CONVENTION: "The rows cannot tell a computed column from its source.",
    Basis.OPEN: "The rows fit either direction equally well.",
    Basis.EXPERIMENT: "The rows in which an experimenter set a value point this way.",
    Basis.IMPLIED_BY_TIME: "The rows favour it, given the links from earlier times.",
    Basis.IMPLIED: "The rows favour it, but only if the assumed directions nearby are right.",
    Basis.ROWS: "The pattern of related and unrelated columns nearby favours it.",
}
"""The sentence for each basis that the analyst did not give."""
_CONFLICTS = {
    "required": (
        "Assumed arrows without support",
        "These arrows were assumed, so the graph has them. But the rows show no direct relation.",
    ),
    "absent": (
        "Relations that the graph lacks",
        "The graph has no arrow for these pairs, but they are related in a way that it does not "
        "explain. One missing arrow can cause several entries, so start with the first.",
    ),
    "forbidden": (
        "Forbidden arrows that the rows ask for",
        "These arrows were ruled out, so the graph lacks them. But the two columns are related in "
        "a way that it does not explain.",
    ),
    "direction": (
        "Assumed directions that fit badly",
        "These directions were assumed, so the graph has them. But the pattern of related and "
        "unrelated columns nearby speaks against them.",
    ),
}
"""The title and the introduction of a section, by the `knowledge` of its rows of `conflicts`."""


class _Support(Enum):
    """What the rows say of an arrow that the user gave: of one such arrow, and of several."""

    CLEAR = "is supported by the rows", "are supported by the rows"
    WEAK = "has weak support", "have weak support"
    NONE = "has no support", "have no support"
    UNTESTED = "could not be tested", "could not be tested"


class ResultPresentation(Presentation):
    def __init__(self, result: Result, on_page: bool) -> None:
        super().__init__(_circumstances_of(result), on_page)
        self.result = result
        self.evidence = result.evidence
        self.pair_words = PairWords(result.evidence, self.words)
        self._directions = Directions(result.evidence)

    @cached_property
    def edges(self) -> pd.DataFrame:
        edges = self._with_lagged(self.result.edges, self.result.lagged)
        return edges.sort_values("strength", ascending=False, kind="stable")

    def graph(self) -> nx.DiGraph:
        if not self.evidence.lags:
            return self.result.cpdag
        return self.evidence.equivalence_class().subgraph(self.result.unrolled_dag)

    def style(self) -> dict[str, Any]:
        chances = ("edge_probability", "direction_probability") if self.result.score else ()
        return self._figures("strength", "sign", *chances) | {"tiers": self.result.knowledge.tiers}

    def origin(self, edge: Any) -> Origin:
        origin = _ORIGINS[self._directions.basis(*self._ends(edge))]
        is_doubtful = origin in _WEIGHED and edge.direction_probability < SURE
        return Origin.DOUBTFUL if is_doubtful else origin

    def link(self, edge: Any) -> Link:
        symbol = "?>" if edge.direction_probability < SURE else "->"
        link = self._link(edge, symbol if edge.compelled else "--", self._direction(edge))
        if not self._has_weighed_direction(edge):
            return link
        return link._replace(direction_figure=chance_text(edge.direction_probability))

    def title(self) -> str:
        if self.evidence.drawn:
            return "How well the rows support the analyst's graph"
        return "How the columns of the table are linked"

    def findings(self) -> list[str]:
        if self.evidence.drawn:
            return self._on_drawn_graph()
        edges = counted(len(self.edges), self.words.edge)
        opening = f"lowcit found {edges} in a table of {self._size_of_table()}."
        return [opening, *self._on_lags(), *self._on_doubt(), *self._on_directions()]

    def caveats(self) -> list[str]:
        return [*self._on_conflicts(), *self._on_leaks(), *self._on_misfit(), *self._advice()]

    def guide(self) -> list[str]:
        paragraphs = [
            "The strongest links come first. A p-value says how often chance alone would make two "
            "columns look so related. The links were picked from many pairs, so these overstate "
            "the evidence."
        ]
        if self.result.score:
            paragraphs.append(
                "Each percentage is a chance, computed under the assumptions above. Real tables "
                "seldom meet those in full, so even a chance of over 99% is no proof."
            )
        return paragraphs

    def method(self) -> list[str]:
        result = self.result
        tests = counted(sum(result.tests_by_order.values()), "test")
        score = f"the score {result.score!r}" if result.score else "no score"
        method = "The paper's method" if result.variant == "paper" else "The default method"
        run = (
            f"{method} ran {tests} of independence ({result.test!r}) at level "
            f"{result.alpha:g}, and used {score}."
        )
        if not self.words.on_page:
            return [run]
        if math.isnan(result.misfit):
            return ["No pair without a link could be tested, so the graph's fit is unknown.", run]
        fit = (
            f"The graph's misfit is {result.misfit:.2f}. That is about 1 if the links explain "
            "every relation in the rows, and larger if not. Most real tables have 2 to 10."
        )
        return [fit, run]

    def objections(self) -> list[Section]:
        conflicts = self.result.conflicts
        sections = []
        for kind, (title, introduction) in _CONFLICTS.items():
            rows = conflicts[conflicts.knowledge == kind].itertuples()
            remarks = [Remark(row.source, row.target, self._conflict(row)) for row in rows]
            sections.append(Section(f"conflicts-{kind}", title, introduction, remarks))
        return sections

    @property
    def opens_with_objections(self) -> bool:
        return self.evidence.drawn and not self.result.conflicts.empty

    def appendices(self) -> list[Section]:
        leaks = [(leak.source, leak.target) for leak in self._leaks]
        listed_already = set(map(frozenset, [*pairs_of(self.result.conflicts), *leaks]))
        near_misses = [
            Remark(
                row.source, row.target, f"The chance of a link is {percent(row.edge_probability)}."
            )
            for row in self.result.near_misses.itertuples()
            if frozenset((row.source, row.target)) not in listed_already
        ]
        return [
            Section(
                "leaks",
                "Related, but not linked",
                "These pairs are related in the rows, but need no link. If a column is measured "
                "with noise, its neighbours stay related even among rows that are alike in it. "
                "Something outside the table that drives many columns has the same effect. lowcit "
                "calls such a relation a leak. It helps to predict, but is no sign of a cause.",
                self._unlinked(self._leaks),
            ),
            Section(
                "near-misses",
                "Links that may be missing",
                "The graph lacks these links, but the rows do not rule them out.",
                self._unlinked(near_misses),
            ),
        ]

    def _ends(self, edge: Any) -> tuple[int, int]:
        return self.evidence.index[edge.source], self.evidence.index[edge.target]

    def _link(self, edge: Any, symbol: str, direction: str) -> Link:
        """The evidence for an edge is the same whatever its marks."""
        ends = self._ends(edge)
        belief, figure, verdict = self._belief(edge)
        return Link(
            source=edge.source,
            target=edge.target,
            symbol=symbol,
            sign=edge.sign,
            strength=edge.strength,
            belief=belief,
            figure=figure,
            verdict=verdict,
            evidence=self.pair_words.of_edge(*ends),
            origin=self.origin(edge),
            direction=direction,
        )

    def _belief(self, edge: Any) -> tuple[float, str, str]:
        """A link's `belief`, `figure` and `verdict`."""
        chance = edge.edge_probability
        figure = "" if math.isnan(chance) else chance_text(chance)
        in_words = "" if math.isnan(chance) else f" ({percent(chance)})"
        if not self._is_required(edge):
            if math.isnan(chance):
                return chance, figure, "Kept by the tests"
            return chance, figure, ("Very likely" if chance >= SURE else "Uncertain") + in_words
        if not self.evidence.drawn:
            # The chance of a required arrow is 1 whatever the rows say, so it is not shown.
            figure = "required"
            in_words = ""
        support = self._support(edge)
        of_one, _ = support.value
        belief = 0.0 if support == _Support.NONE else chance
        return belief, figure, f"It was assumed, and {of_one}{in_words}"

    def _support(self, edge: Any) -> _Support:
        """Of an arrow that was required or drawn."""
        if (edge.source, edge.target) in self._unsupported:
            return _Support.NONE
        if math.isnan(edge.strength) and math.isnan(edge.p_value):
            return _Support.UNTESTED
        return _Support.WEAK if edge.edge_probability < _SUPPORTED else _Support.CLEAR

    def _conflict(self, row: Any) -> str:
        """The evidence behind a row of `conflicts`."""
        if row.knowledge == "direction":
            return why_assumed(self.words, row.source, row.target)
        if row.knowledge == "required":
            return self.pair_words.of_edge(*self._ends(row))
        return self.pair_words.of_missing_edge(*self._ends(row), row.p_value)

    def _is_required(self, edge: Any) -> bool:
        tail, head = self._ends(edge)
        return tail in self.evidence.rules.required[head]

    def _direction(self, edge: Any) -> str:
        basis = self._directions.basis(*self._ends(edge))
        if _ORIGINS[basis] == Origin.ASSUMED:
            return why_assumed(self.words, edge.source, edge.target)
        text = _DIRECTIONS[basis]
        if basis == Basis.OPEN and self.circumstances.order is not None:
            return f"{text} {why_assumed(self.words, edge.source, edge.target)}"
        if self._has_weighed_direction(edge):
            return f"{text} Its chance is {percent(edge.direction_probability)}."
        return text

    def _has_weighed_direction(self, edge: Any) -> bool:
        origin = _ORIGINS[self._directions.basis(*self._ends(edge))]
        return origin in _WEIGHED and not math.isnan(edge.direction_probability)

    @cached_property
    def _unsupported(self) -> set[tuple[Hashable, Hashable]]:
        conflicts = self.result.conflicts
        return set(pairs_of(conflicts[conflicts.knowledge == "required"]))

    @cached_property
    def _leaks(self) -> list[Remark]:
        labels = self.evidence.labels
        leaks = sorted(self.evidence.leaks, key=lambda leak: -leak.outcome.strength)
        return [
            Remark(labels[leak.tail], labels[leak.head], self.pair_words.of_leak(leak))
            for leak in leaks
        ]

    def _unlinked(self, remarks: list[Remark]) -> list[Remark]:
        linked = set(map(frozenset, pairs_of(self.edges)))
        return [one for one in remarks if frozenset((one.source, one.target)) not in linked]

    def _known(self) -> list[Assumption]:
        if not self.evidence.drawn:
            return super()._known()
        text = (
            "The analyst drew the graph, and lowcit did not change it. The rows can speak for or "
            "against a link, but they seldom show that a direction is wrong."
        )
        return [Assumption("The graph", text)]

    def _on_doubt(self) -> list[str]:
        uncertain = int((self.edges.edge_probability < SURE).sum())
        if not uncertain:
            return []
        edges = counted(uncertain, self.words.edge)
        verb = "is" if uncertain == 1 else "are"
        return [f"{edges} {verb} uncertain, with a chance under {SURE:.0%}."]

    def _on_drawn_graph(self) -> list[str]:
        """Sentences on its arrows, on the pairs that it omits, and on any lags that were added."""
        drawn = [edge for edge in self.edges.itertuples() if self._is_required(edge)]
        whose = "the analyst's" if self.words.on_page else "your"
        sentences = [
            f"lowcit checked {whose} graph of {counted(len(drawn), 'arrow')} against a table of "
            f"{self._size_of_table()}."
        ]
        supports = Counter(map(self._support, drawn))
        sentences += tally("arrow", {support.value: supports[support] for support in _Support})
        if absent := int((self.result.conflicts.knowledge == "absent").sum()):
            pairs = counted(absent, "pair")
            sentences.append(f"For {pairs} of columns, the rows show a relation that it lacks.")
        else:
            sentences.append("The rows show no clear relation that the graph lacks.")
        if learned := len(self.edges) - len(drawn):
            edges = counted(learned, self.words.edge)
            sentences.append(f"The graph has no lags, so lowcit added {edges} from earlier times.")
        if drawn:
            sentences.append("The direction of each drawn arrow was assumed, and was not tested.")
        return sentences

    def _on_conflicts(self) -> list[str]:
        if self.result.conflicts.empty:
            return []
        pairs = f"{counted(len(self.result.conflicts), 'pair')} of columns"
        if self.words.on_page:
            return [f"The rows speak against what was assumed for {pairs}, as listed below."]
        premise = "your graph" if self.evidence.drawn else "the knowledge"
        return [f"The rows speak against {premise} for {pairs}; see .conflicts."]

    def _on_leaks(self) -> list[str]:
        leaks = len(self._unlinked(self._leaks))
        if not leaks:
            return []
        where = "" if self.words.on_page else "; see .leaks"
        return [
            f"{counted(leaks, 'further relation')} got no {self.words.edge}, since noise in other "
            f"columns or a hidden driver explains {'it' if leaks == 1 else 'them'}{where}."
        ]

    def _on_misfit(self) -> list[str]:
        if not self.evidence.background.is_rough:
            return []
        misfit = f" (its misfit is {self.result.misfit:.1f}, and 1 would be a full fit)"
        verdict = f"This graph is only an approximation{'' if self.words.on_page else misfit}."
        if self.evidence.drawn:
            return [verdict]
        return [
            verdict,
            f"Columns with no {self.words.edge} between them may still be weakly related, and the "
            "rows say little about directions.",
        ]

    def _advice(self) -> list[str]:
        """For the analyst, if most directions are unsettled and a search chose them."""
        unsettled = self.origins[Origin.OPEN] + self.origins[Origin.DOUBTFUL]
        if self.words.on_page or self.result.ordering is None or 2 * unsettled <= len(self.edges):
            return []
        return [f"To settle more directions, say which columns come first: {TIERS_CALL}."]


def _circumstances_of(result: Result) -> Circumstances:
    evidence = result.evidence
    has_order = evidence.rules.order is not None and not evidence.drawn
    return Circumstances(
        kinds=result.kinds,
        schema=result.schema,
        rows=result.rows,
        missing_share=result.missing_share,
        warnings=result.warnings,
        knowledge=result.knowledge,
        order=result.order if has_order else None,
        set_aside={evidence.labels[node]: cause for node, cause in evidence.set_aside.items()},
        functions=result.functions,
    )
