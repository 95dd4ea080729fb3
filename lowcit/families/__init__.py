"""Models of one column given others.

`choice` makes every modelling choice for a table, and returns them as `Features`: which columns
are `counted`, the `scales` of the measurements, the learned `curves`, and for dependent rows their
`deviations`. `products` finds interactions later, given a graph.

`likelihood` scores a family from the counts and from the `moments` of the features. `residuals`
is the regression on the rows that the full test of independence uses.
"""

from lowcit.families.choice import choose_features
from lowcit.families.features import Features

__all__ = ["Features", "choose_features"]
