"""Hooks on one network's `check_model()`. pgmpy has no mechanism of its own for them."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from pgmpy.models import DiscreteBayesianNetwork

from lowcit.data import as_frame
from lowcit.latent.checks.report import Report
from lowcit.pgmpy.latent_networks import is_linear, read_network
from lowcit.pgmpy.validation import HiddenVariableCheck

Check = Callable[[Any, Any], Any]


def register_validation_hook(
    model: Any, data: Any, check: Check | None = None, **options: Any
) -> "ValidationHook":
    """Make this network's `check_model()` also test it against data.

    It then raises ValueError, with the report, if the data reject the model, and warns if nothing
    can be tested. Inference and simulation call `check_model()`, so the verdict is remembered
    until the nodes, arrows, latents or cardinalities change. Other networks are not affected, nor
    is the result of `model.copy()`.

    Parameters
    ----------
    model : DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
        The network to guard.
    data : DataFrame
        The hook keeps a copy.
    check : callable, optional
        Your own check, called as ``check(model, data)`` in place of lowcit's, and again whenever
        the structure or a CPD changes. It rejects the model by raising ValueError, or by returning
        False or a report whose `rejected` is true; it accepts by returning None or True.
    **options
        The parameters of `HiddenVariableCheck`.

    Returns
    -------
    ValidationHook
        Call its `remove()`, or use it in a `with` block.
    """
    if not isinstance(model, DiscreteBayesianNetwork) and not is_linear(model):
        raise TypeError(
            f"model must be a pgmpy DiscreteBayesianNetwork or LinearGaussianBayesianNetwork, "
            f"not a {type(model).__name__}. "
            "For a graph with no check_model(), use validate(model, data)."
        )
    frame = as_frame(data).copy()
    if check is None:
        metric = HiddenVariableCheck(**options)
        # Mistakes show now, not in the middle of some later inference.
        metric.checked_settings()
        metric.read(frame, model)
        return ValidationHook(model, frame, _DataCheck(metric))
    if not callable(check):
        raise TypeError(f"check must be a function of (model, data), not {check!r}.")
    if options:
        raise TypeError(f"{', '.join(options)} cannot be used with a check of your own.")
    return ValidationHook(model, frame, check)


class ValidationHook:
    """A registered check, as `register_validation_hook` returns it.

    Attributes
    ----------
    result : Report or any
        What the check last returned: a report, for lowcit's own. None before its first run.
    """

    def __init__(self, model: Any, data: Any, check: Check) -> None:
        self._model = model
        self._data = data
        self._check = check
        # The state of the network that was last judged, and why it was rejected, if it was.
        self._judged: Hashable = None
        self._objection: str | None = None
        self.result: Any = None
        if not isinstance(model.check_model, _HookedCheckModel):
            model.check_model = _HookedCheckModel(model)
        self._hooks = model.check_model.hooks
        self._hooks.append(self)

    def remove(self) -> None:
        """Undo the registration. Removing the last hook leaves the network as it was."""
        if self in self._hooks:
            self._hooks.remove(self)
            if not self._hooks:
                del self._model.check_model

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def run(self) -> None:
        """Raise ValueError if the check rejects the network as it now stands."""
        state = self._state()
        if state != self._judged:
            self.result = self._check(self._model, self._data)
            self._objection = self._read_objection()
            self._judged = state
            if isinstance(self.result, Report):
                self.result.warn_if_untestable()
        if self._objection is not None:
            raise ValueError(self._objection)

    def _state(self) -> Hashable:
        """All that the verdict may depend on. lowcit's own check does not read the CPDs."""
        graph, cardinalities, latents = read_network(self._model)
        structure = (
            frozenset(graph),
            frozenset(graph.edges),
            frozenset(cardinalities.items()),
            frozenset(latents),
        )
        if isinstance(self._check, _DataCheck):
            return structure
        cpds = self._model.cpds
        if is_linear(self._model):
            return (structure, *((*cpd.variables, *cpd.beta, cpd.std) for cpd in cpds))
        return (structure, *((*cpd.variables, np.asarray(cpd.values).tobytes()) for cpd in cpds))

    def _read_objection(self) -> str | None:
        """The message with which the check's result rejects the network, or None if it passes."""
        name = getattr(self._check, "__name__", type(self._check).__name__)
        if hasattr(self.result, "rejected"):
            return str(self.result) if self.result.rejected else None
        if self.result is not None and not isinstance(self.result, bool | np.bool_):
            raise TypeError(
                f"The check {name} returned {self.result!r}. Return False to reject the model, "
                "and None or True to accept it."
            )
        passed = self.result is None or self.result
        return None if passed else f"The model is rejected by the check {name}."


class _DataCheck:
    """lowcit's own check, as a function of the model and the data that can be pickled."""

    def __init__(self, metric: HiddenVariableCheck) -> None:
        self._metric = metric

    def __call__(self, model: Any, data: Any) -> Report:
        return self._metric.report(data, model)


class _HookedCheckModel:
    """Shadows the method on one instance. It is an object, not a closure, so that it pickles."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._running = False
        self.hooks: list[ValidationHook] = []

    def __call__(self) -> bool:
        valid = type(self._model).check_model(self._model)
        if not self._running:  # A check may run inference, which calls check_model().
            self._running = True
            try:
                for hook in list(self.hooks):
                    hook.run()
            finally:
                self._running = False
        return valid
