"""Checking a linear model against data: each vanishing minor, and the whole, under one alpha."""

from dataclasses import replace

from lowcit.latent.algebra.derivation import Derivation
from lowcit.latent.checks.report import NamedTest, Report, table_of
from lowcit.latent.linear.advice import advise
from lowcit.latent.linear.estimation import fit_moments
from lowcit.latent.linear.measurements import Measurements
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.moments import Moments, moments_of
from lowcit.latent.linear.parameters import degrees_of_freedom, surplus_parameters
from lowcit.latent.linear.ratings import is_rating, uncut
from lowcit.latent.linear.statistics import minor_test, whole_model_test
from lowcit.latent.linear.treks import derive_minors
from lowcit.support.progress import progress
from lowcit.support.warnings import counted, listed

MAX_CHECKED_COLUMNS = 100
"""The most columns of a check, whose time and memory grow with their fourth power."""


def check_linear(
    model: LinearModel,
    measurements: Measurements,
    *,
    alpha: float,
    max_constraints: int,
    seed: int,
    show_progress: bool,
) -> Report:
    """As `check`, on rows already read.

    Ratings may be linear in their causes as they stand, or be cuts of variables that are. Both
    readings are tested and the kinder one is reported, so the level holds if either is true.
    """
    if len(model.observed) > MAX_CHECKED_COLUMNS:
        raise ValueError(
            f"The model is too large to check: {len(model.observed):,} columns, of "
            f"{MAX_CHECKED_COLUMNS} at most. Check its parts, or read the indices of latent.fit."
        )
    derivation = Derivation(*derive_minors(model, max_constraints))
    verdicts = []
    for moments, remarks in _readings(model, measurements):
        constraints = progress(derivation.constraints, label="Testing minors", show=show_progress)
        tests = [NamedTest(str(one), one.kind, minor_test(one, moments)) for one in constraints]
        fit = fit_moments(model, moments.covariance, seed)
        whole = whole_model_test(model, fit, moments)
        tests.append(NamedTest("the whole model, by adjusted chi-square", "chi-square", whole))
        report = Report(
            model,
            table=table_of(tests, alpha),
            alpha=alpha,
            derivation=derivation,
            missing_share=measurements.missing_share,
            remarks=(*_remarks_on(model), *remarks),
        )
        verdicts.append((report, fit, moments))
    report, fit, moments = max(verdicts, key=lambda verdict: verdict[0].p_value)
    return replace(report, advice=advise(model, fit, moments, alpha)) if report.rejected else report


def _readings(model: LinearModel, measurements: Measurements) -> list[tuple[Moments, list[str]]]:
    """The moments under each way to read the columns, with what a report should say of it."""
    moments = moments_of(measurements)
    graph = model.graph
    ratings = [
        column
        for column, label in enumerate(model.observed)
        if graph.pred[label] and not graph.succ[label] and is_rating(measurements, column)
    ]
    underlying = uncut(measurements, moments, ratings) if ratings else None
    if underlying is None:
        return [(moments, [])]
    names = listed(model.observed[column] for column in ratings)
    return [
        (moments, [f"The ratings {names} fit best as plain numbers, and were tested so."]),
        (
            underlying,
            [f"The ratings {names} fit best as cuts of normal variables, and were tested so."],
        ),
    ]


def _remarks_on(model: LinearModel) -> list[str]:
    remarks = [
        f"The model puts {counted(degrees_of_freedom(model), 'equation')} on the covariances."
    ]
    if surplus_parameters(model) > 0:
        remarks.append("It is not identified. The tests hold, but its slopes cannot be estimated.")
    return remarks
