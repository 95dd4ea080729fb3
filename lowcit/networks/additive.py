"""A sum of terms, to which more can be offered. `regression` says which, and in what order."""

from collections.abc import Sequence

import numpy as np

from lowcit.networks.blocks import Block, Choice
from lowcit.networks.losses import Evaluation, Information, Loss
from lowcit.networks.posterior import Posterior
from lowcit.networks.terms import Axis, Reading, Term

_CONSTANT = Axis(0, np.zeros(1), np.ones((1, 1)))
"""The constant is fitted as a term whose one feature is 1, whatever the value."""


class AdditiveFit:
    """A constant and the terms that have entered so far, with their sums in each row."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.degrees = float(loss.ways[-1].directions)
        """The effective number of parameters."""
        self.entered: list[Block] = []
        self._made: dict[tuple[object, ...], Block] = {}
        self._constant = self.block((Reading(_CONSTANT, loss.mass),), way=len(loss.ways) - 1)
        self._move_to(np.tile(loss.start.astype(np.float32)[:, None], len(loss.mass)))

    def choices(self) -> list[Choice]:
        """What `resume` needs."""
        return [block.choice() for block in (self._constant, *self.entered)]

    def resume(self, choices: Sequence[Choice], cells: np.ndarray, degrees: float) -> None:
        """Take over the terms of an earlier fit, for these cells of the parents."""
        readings: dict[int, Reading] = {}
        for choice in choices[1:]:
            for axis in choice.axes:
                if id(axis) not in readings:
                    readings[id(axis)] = Reading(axis, cells[axis.parent])
            of_term = tuple(readings[id(axis)] for axis in choice.axes)
            self.entered.append(self.block(of_term, choice.way))
        moves = [np.zeros((way.directions, cells.shape[1]), np.float32) for way in self.loss.ways]
        for block, choice in zip([self._constant, *self.entered], choices, strict=True):
            block.variance = choice.variance
            block.coefficients = choice.coefficients
            block.add_moves(block.coefficients, moves[block.way])
        sums = self.sums
        for way, of_way in zip(self.loss.ways, moves, strict=True):
            sums = sums + way.to_outputs(of_way)
        self.degrees = degrees
        self.loss.rescale(sums, degrees)
        self._move_to(sums)

    def terms(self) -> list[Term]:
        """The fitted terms, the constant first."""
        ways = self.loss.ways
        constant = self.loss.start + self._constant.term(ways[-1]).values
        return [Term((), constant), *(block.term(ways[block.way]) for block in self.entered)]

    def block(self, readings: tuple[Reading, ...], way: int, surcharge: float = 0) -> Block:
        """The one block on these axes in this way. `surcharge` nats come off its gain."""
        key = (way, *readings)
        if key not in self._made:
            self._made[key] = Block(readings, way, self.loss.ways[way].directions, surcharge)
        return self._made[key]

    def information(self, way: int) -> Information:
        """`Loss.information` at the present sums."""
        if way not in self._information:
            self._information[way] = self.loss.information(self._evaluation, self.loss.ways[way])
        return self._information[way]

    def slopes(self, way: int) -> np.ndarray:
        """The log-likelihood's slopes at the present sums, as [row, direction]."""
        if way not in self._slopes:
            by_direction = self.loss.ways[way].to_directions(self._evaluation.slopes)
            self._slopes[way] = np.ascontiguousarray(by_direction.T)
        return self._slopes[way]

    def offer(self, rivals: Sequence[Block], least_gain: float) -> None:
        """Let the best of these terms enter, if it gains so many nats."""
        gradients = {}
        for block in rivals:
            if block in self.entered:
                continue
            information = self.information(block.way)
            # Most terms are far from entering, and for those the last alignment will do.
            if block.gain > least_gain / 2:
                block.align(information.rows)
            gradients[block] = block.gradient(self.slopes(block.way))
            block.weigh(gradients[block], information)
        best = max(gradients, key=lambda block: block.gain, default=None)
        if best is not None and best.gain >= least_gain:
            self._enter(best, best.newton_step(gradients[best], self.information(best.way)))

    def optimise(self) -> None:
        """Fit all the coefficients together."""
        blocks = [self._constant, *self.entered]
        information = {block.way: self.information(block.way) for block in blocks}
        for block in blocks:
            block.align(information[block.way].rows)
        self.degrees = sum(block.degrees(information[block.way]) for block in blocks)
        sums = Posterior(blocks, self.loss, information).maximise(self.degrees)
        self.loss.rescale(sums, self.degrees)
        self._move_to(sums)

    def weigh_entered(self) -> None:
        """Estimate each term's variance again, and its gain."""
        for block in self.entered:
            information = self.information(block.way)
            block.align(information.rows)
            block.weigh(block.gradient(self.slopes(block.way)), information)

    def _enter(self, block: Block, newton_step: np.ndarray) -> None:
        """Add a term. Newton's step may overshoot, so it is halved until it helps."""
        way = self.loss.ways[block.way]
        moves = np.zeros((way.directions, self.sums.shape[1]), np.float32)
        block.add_moves(newton_step, moves)
        for halvings in range(10):
            share = 0.5**halvings
            sums = self.sums + way.to_outputs(share * moves)
            evaluation = self.loss.evaluate(sums)
            if evaluation.value < self._evaluation.value:
                break
        block.coefficients = share * newton_step
        self.entered.append(block)
        self._move_to(sums, evaluation)

    def _move_to(self, sums: np.ndarray, evaluation: Evaluation | None = None) -> None:
        self.sums = sums
        """[output, row]"""
        self._evaluation = evaluation or self.loss.evaluate(sums)
        self._information: dict[int, Information] = {}
        self._slopes: dict[int, np.ndarray] = {}
