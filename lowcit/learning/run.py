"""`Run`: what stays the same through every stage of one call."""

from dataclasses import dataclass, field

import numpy as np

from lowcit.families import Features
from lowcit.graphs.orderings import Genetics
from lowcit.independence.protocol import CITest
from lowcit.learning.options import Options
from lowcit.support.arguments import generator


@dataclass(frozen=True)
class Run:
    """The user's options, and the one generator that all the stages draw from."""

    options: Options
    rng: np.random.Generator
    genetics: Genetics = field(default_factory=Genetics)
    asked_test: CITest | None = None
    """A user's test that has already answered some queries, which it is not asked again."""
    seeks_leaks: bool = True
    """False keeps every dependence as an edge, for a search that explains them in its own way."""

    @classmethod
    def of(cls, options: Options, genetics: Genetics | None = None) -> "Run":
        """A run that is seeded by the user's `random_state`."""
        return cls(options, generator(options.random_state), genetics or Genetics())

    def test_on(self, features: Features) -> CITest:
        """The independence test for a table with these features."""
        options = self.options
        return self.asked_test or options.test.build(features, options.alpha, options.paper)
