"""The last step of learning: all that needs the rows to weigh the evidence."""

from lowcit.evidence import Evidence
from lowcit.learning.recipes import Structure


def weigh_evidence(structure: Structure, sparse: set[tuple[int, int]]) -> Evidence:
    problem, refiner = structure.problem, structure.refiner
    return Evidence(
        problem.dataset.labels,
        problem.dataset.source.positions,
        refiner.order,
        refiner.parents,
        refiner.decisions,
        structure.losses if structure.score else None,
        problem.low_order.separator,
        problem.low_order.p_value,
        sparse,
        problem.dataset.set_aside,
        problem.derived,
        problem.rules,
        problem.dataset.source.design.experiments(problem.dataset.labels),
    )
