"""Which columns are counted in tables, where the others have features."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from lowcit.data import Dataset
from lowcit.data.columns import FEW_VALUES
from lowcit.data.pilot import Pilot
from lowcit.support.switches import Switch

COUNTED_GRADES = Switch(
    "counted grades", "Among categories, measurements that their neighbours mostly fix are counted."
)

_MAX_GRADES = 100
"""A measurement with more distinct values than this is no grade."""
_MIN_GROUP = 5
"""Fewer columns than this, cut off from the rest, may only seem so, and are treated like them."""
_MAX_MEASURED_SHARE = 0.25
"""Beyond this share of measurements no table is used: it misjudges categories that one links."""
_MAX_VOTING_SHARE = 0.125
"""Ordinal columns vote on tables only if at most this share of their links are to measurements."""


def choose_counted(dataset: Dataset, pilot: Pilot) -> list[int]:
    """The columns of a few states whose dependences on each other are read from tables.

    Those that depend on each other are treated alike, since a table and a sum of features measure
    one strong dependence differently.
    """
    nodes = np.array(pilot.nodes)
    binned = dataset.binned[nodes]
    if binned.all():
        return []
    if (
        0 < binned.mean() <= _MAX_MEASURED_SHARE
        and _are_grades(dataset, pilot, nodes[binned].tolist())
        and COUNTED_GRADES.is_on()
    ):
        binned = np.zeros_like(binned)

    # This is the largest z among so many independent pairs of one degree of freedom, and some more.
    by_chance = 2 * math.sqrt(2) * math.log(len(nodes) + 1) + 8
    linked = pilot.associations > by_chance
    nearest_two = (-pilot.associations).argsort(axis=1, kind="stable")[:, :2]
    is_link = np.take_along_axis(linked, nearest_two, axis=1)
    links = is_link.sum(axis=1)
    measured_links = (is_link & binned[nearest_two]).sum(axis=1)

    _, groups = connected_components(linked & ~binned & ~binned[:, None], directed=False)
    allowed_links = _MAX_MEASURED_SHARE * np.bincount(groups, links)
    countable = ~binned & (np.bincount(groups, measured_links) <= allowed_links)[groups]
    sizes = np.bincount(groups, countable)
    groups[sizes[groups] < _MIN_GROUP] = sizes.argmax()

    ordered = dataset.ordered[nodes]
    nominal = ~ordered & (dataset.states[nodes] > 2)
    counted = []
    for group in np.unique(groups[countable]):
        members = countable & (groups == group)
        mostly_nominal = nominal[members].sum() >= ordered[members].sum()
        # The vote cannot see the harm of measured links, and ordinals gain little from a table.
        may_vote = measured_links[members].sum() <= _MAX_VOTING_SHARE * links[members].sum()
        if mostly_nominal or (may_vote and pilot.prefers_tables(nodes[members])):
            counted += nodes[members].tolist()
    return counted


def _are_grades(dataset: Dataset, pilot: Pilot, nodes: list[int]) -> bool:
    """Whether these measurements all have few values, which their neighbours mostly fix.

    Beside tables, features overrate so strong a dependence. A few that spread evenly may still be
    ages and the like, which fix flags by thresholds that bins would miss.
    """
    owners, _ = pilot.leads
    for node in nodes:
        neighbours = pilot.neighbours[node][:2]
        if not neighbours or dataset.measurements[node].distinct > _MAX_GRADES:
            return False
        joint_states, _ = pilot.cells(neighbours)
        explained = pilot.between(joint_states)[owners.searchsorted(node)]
        if explained < 0.5:
            return False
        _, value_of_row = np.unique(pilot.measurements[node].ranks, return_inverse=True)
        shares = np.bincount(value_of_row, pilot.shares)
        if len(nodes) < _MIN_GROUP and shares @ shares < 1 / FEW_VALUES:
            return False
    return True
