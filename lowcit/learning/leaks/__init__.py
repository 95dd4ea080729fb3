"""The refinement that tells a direct relation from a *leak*: a dependence that is no edge.

If b is measured with noise, a -> b -> c leaves a and c dependent given b. A hidden driver of many
columns likewise leaves them all dependent. Either cause is a linear model with hidden nodes, so
the graph is first written as `lines` between its columns' leading features. `drivers` and `noise`
then each fit their model in place of some of the arrows. A model must fit about as well as those
did, with fewer parameters, or the graph stays as it was.
"""

from lowcit.learning.leaks.refinement import without_leaks

__all__ = ["without_leaks"]
