"""From the prior graph to the network, as in figure 6 of the paper."""

from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.refinement import Refiner, TestedGraph
from lowcit.paper._proposition_kernels import FIX, REMOVE
from lowcit.paper.propositions import TableEvidence


class PaperRefiner(Refiner):
    def run(self, choose_next: bool = True) -> TestedGraph:
        """The published steps. Without `choose_next`, parents are tested in the ordering."""
        for place, node in self._nodes():
            undecided = self._start(node, self._prior_parents(place))
            if undecided:
                self._settle(place, undecided, choose_next)
            self._finish(node)
        return self._graph()

    def _settle(self, place: int, undecided: list[int], choose_next: bool) -> None:
        """Decide what the table of low-order tests can, and test the other parents one by one."""
        node = self.order[place]
        table = self.setting.low_order.independent
        assert table is not None
        arrows = self._with_arrows([], node)
        earlier = self.order[:place]
        evidence = TableEvidence(
            table, self.setting.active, arrows, earlier, node, self.parents[node]
        )
        while self._apply_table(node, undecided, evidence, may_remove=True):
            pass
        while undecided:
            parent, given = self._next_parent(node, undecided, choose_next)
            undecided.remove(parent)
            if not self._test(parent, node, [given]):
                self._apply_table(node, undecided, evidence, may_remove=False)

    def _next_parent(
        self, node: int, undecided: list[int], by_rule: bool
    ) -> tuple[int, tuple[int, ...]]:
        """The paper's rule: the smallest separator, then one whose removal shrinks another.

        The paper leaves further ties open; here the latest in the ordering goes first.
        """
        if not by_rule:
            return undecided[0], self._separator(undecided[0], node)
        separators = {parent: self._separator(parent, node) for parent in undecided}
        smallest = min(map(len, separators.values()))
        tied = [parent for parent in reversed(undecided) if len(separators[parent]) == smallest]

        def shrinks_another(parent: int) -> bool:
            return any(
                len(self._separator(other, node, without=parent)) < len(separators[other])
                for other in undecided
                if other != parent
            )

        chosen = tied[0]
        if len(tied) > 1:
            chosen = next(filter(shrinks_another, tied), chosen)
        return chosen, separators[chosen]

    def _apply_table(
        self, node: int, undecided: list[int], evidence: TableEvidence, may_remove: bool
    ) -> bool:
        """One pass of Propositions 2 and 3; whether it removed an arrow."""
        removed = False
        for parent in list(undecided):
            finding, witness = evidence.weigh(parent, self.parents[node])
            if finding != FIX and not (finding == REMOVE and may_remove):
                continue
            given = self._separator(parent, node)
            reason = Reason.FIXED if finding == FIX else Reason.REMOVED
            if finding == FIX and len(given) <= min(1, self.setting.max_order):
                # The table holds the arrow's own test, which is the plainer reason.
                reason = Reason.DEPENDENT
                witness = (*given, parent, node)
            *witness_given, x, y = witness
            outcome = self.setting.tests.ask(x, y, witness_given)
            self.decisions[pair(parent, node)] = Decision(reason, given, outcome, witness)
            undecided.remove(parent)
            if finding == REMOVE:
                self.parents[node].remove(parent)
                removed = True
        return removed
