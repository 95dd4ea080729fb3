"""What its baseline settles of a measurement's mean and spread, as terms of its family.

A family that fitted its own slopes on the course and the lags would upset the memory, which follows
the baseline's residuals. So in a long series a family fits only what these terms leave.
"""

import numpy as np

from lowcit.networks.baselines import LINE, Feature, Inputs
from lowcit.networks.dynamics import Dynamics
from lowcit.networks.families import Offset
from lowcit.networks.structure import Structure
from lowcit.networks.terms import Axis, Term

_REACH = 1e6
"""In ranges of the fitted cells. A term is level beyond its knots, and a series may grow far."""
_TRUST_IN_UNREST = 0.5
"""Unless the rows show otherwise, the noise lies halfway between its usual and its recent size, in
logarithms. That costs a steady series 0.004 nats a row, and mends a restless one's intervals."""


def offsets_of(dynamics: Dynamics, values: np.ndarray) -> dict[int, Offset]:
    """For each measurement's node in the model, in the units of the model's `values`."""
    structure = dynamics.extended()
    roots = dynamics.roots
    offsets = {}
    for place, baseline in enumerate(dynamics.baselines):
        if not baseline.usual_size:
            continue
        node = len(roots) + baseline.node
        inputs = baseline.inputs.on(~baseline.is_earlier)
        features = zip(len(roots) + inputs.nodes, inputs.forms, inputs.knots, strict=True)
        slopes = dict(zip(features, baseline.slopes[~baseline.is_earlier], strict=True))
        for part in ("level", "course"):
            if (place, part) in roots:
                slopes[roots.index((place, part)), LINE, 0] = 1
        mean = [_term(structure, node, *item, values) for item in slopes.items()]
        intercept = Term((), np.array([[baseline.intercept]]))
        unrest = (roots.index((place, "unrest")), LINE, 0)
        spread = _term(structure, node, unrest, _TRUST_IN_UNREST, values)
        offsets[node] = Offset([intercept, *mean], [spread], is_shrunk=baseline.memory.of_changes)
    return offsets


def _term(
    structure: Structure, node: int, feature: Feature, slope: float, values: np.ndarray
) -> Term:
    """A feature of one of the node's parents, times its slope."""
    parent, form, knot = feature
    if structure.sizes[parent]:
        knots = np.arange(structure.sizes[parent], dtype=float)
    else:
        reach = _REACH * (np.abs(np.nan_to_num(values[parent] - knot)).max() or 1)
        knots = knot + np.array([-reach, 0, reach])
    heights = slope * Inputs.of([(0, form, knot)]).read(knots[None])
    return Term((Axis(structure.parents[node].index(parent), knots),), heights.T)
