"""The last step of learning: all that needs the rows to weigh the evidence."""

from lowcit.evidence import Evidence
from lowcit.evidence.absences import screen_absences
from lowcit.independence.choice import default_test
from lowcit.learning.diagnostics import report_sparse_pairs
from lowcit.learning.recipes import Structure


def weigh_evidence(structure: Structure, graph_only: bool = False) -> Evidence:
    """With `graph_only`, nothing more is tested and nothing is reported."""
    problem, refiner = structure.problem, structure.refiner
    dataset, options, test = problem.dataset, problem.options, problem.tests.test
    has_rows = len(dataset.design.counts) > 0 and not graph_only
    # The misfit needs a test that is quick and keeps its level, whichever test made the graph.
    if has_rows and (options.test.name != "auto" or options.paper):
        test = default_test(problem.families, options.alpha)
    labels = dataset.labels
    lags = {labels[node]: (labels[base], lag) for node, (base, lag) in dataset.lags.items()}
    return Evidence(
        labels=labels,
        lags=lags,
        positions=dataset.source.positions,
        order=refiner.order,
        parents=refiner.parents,
        decisions=refiner.decisions,
        losses=structure.losses if structure.score else None,
        alpha=options.alpha,
        separator=problem.low_order.separator,
        p_value=problem.low_order.p_value,
        absences=screen_absences(refiner, test if has_rows else None, dataset.lags),
        cases=float(dataset.design.mass.sum()),
        undersampled=report_sparse_pairs(structure) if has_rows else set(),
        set_aside=dataset.set_aside,
        derived=problem.derived,
        rules=problem.rules,
        experiment_of=dataset.source.design.experiments(labels),
    )
