"""The classes that a saved file may hold.

To admit a class, add its line to `STORED`. An instance is written as the parameters of its
constructor, each read from the attribute of that name, or else of that name after an underscore.
So a dataclass or a NamedTuple needs nothing more, and a `cached_property` is never written. An
Enum's member is written as its name.

Every later release must open today's files. So a name in the table never changes, though its class
may move. Nor is a parameter renamed or removed, and a new one has a default that suits older files.
"""

import inspect
import pkgutil
from functools import cache
from typing import Any

STORED = {
    # What `load` returns.
    "Result": "lowcit.learning.result:Result",
    "PAG": "lowcit.pag.result:PAG",
    "Network": "lowcit.networks.network:Network",
    # The evidence for a graph.
    "Absences": "lowcit.evidence.absences:Absences",
    "Decision": "lowcit.independence.decisions:Decision",
    "Evidence": "lowcit.evidence.record:Evidence",
    "Knowledge": "lowcit.graphs.knowledge:Knowledge",
    "KnowledgeRules": "lowcit.graphs.knowledge:Rules",
    "Leak": "lowcit.independence.decisions:Leak",
    "Ordering": "lowcit.learning.orders:Ordering",
    "Outcome": "lowcit.independence.protocol:Outcome",
    "Reason": "lowcit.independence.decisions:Reason",
    # What a PAG adds.
    "MarkCause": "lowcit.pag.marks:Cause",
    "MarkRule": "lowcit.pag.marks:Rule",
    "Marks": "lowcit.pag.marks:Marks",
    "PAGRecord": "lowcit.pag.explanations:Record",
    "Role": "lowcit.pag.roles:Role",
    # How cells are read.
    "CellRule": "lowcit.data.rule:CellRule",
    "Days": "lowcit.data.dates:Days",
    "Gaps": "lowcit.data.gaps:Gaps",
    "LabelledNumbers": "lowcit.data.quantities:LabelledNumbers",
    "Months": "lowcit.data.dates:Months",
    "Notation": "lowcit.data.cells:Notation",
    "Spellings": "lowcit.data.words:Spellings",
    "UnitOfMeasure": "lowcit.data.quantities:Unit",
    # How columns and rows are read.
    "Arrangement": "lowcit.data.arrangement:Arrangement",
    "Bins": "lowcit.data.bins:Bins",
    "Experiments": "lowcit.networks.experiments:Experiments",
    "Reader": "lowcit.networks.schema:Reader",
    "Schema": "lowcit.networks.schema:Schema",
    "Season": "lowcit.data.seasons:Season",
    "Sketch": "lowcit.data.bins:Sketch",
    "States": "lowcit.networks.schema:States",
    "Timeline": "lowcit.data.timeline:Timeline",
    "Trend": "lowcit.data.seasons:Trend",
    "Variable": "lowcit.networks.schema:Variable",
    # What is fitted.
    "Axis": "lowcit.networks.terms:Axis",
    "DiscreteFit": "lowcit.networks.discrete:DiscreteFit",
    "GaussianFit": "lowcit.networks.gaussian:GaussianFit",
    "Measured": "lowcit.networks.families:Measured",
    "MixedFit": "lowcit.networks.mixed:MixedFit",
    "Noise": "lowcit.networks.families:Noise",
    "Scale": "lowcit.networks.mixed:Scale",
    "Structure": "lowcit.networks.structure:Structure",
    "Term": "lowcit.networks.terms:Term",
    # What a network knows of the time, the units and the forms of its columns.
    "Anchor": "lowcit.networks.motion:Anchor",
    "Baseline": "lowcit.networks.baselines:Baseline",
    "Clock": "lowcit.networks.clock:Clock",
    "ColumnForm": "lowcit.networks.writing:Form",
    "Dynamics": "lowcit.networks.dynamics:Dynamics",
    "DynamicsLayout": "lowcit.networks.dynamics:Layout",
    "Inputs": "lowcit.networks.baselines:Inputs",
    "Memory": "lowcit.networks._memory_kernels:Memory",
    "Motion": "lowcit.networks.motion:Motion",
}
"""Each class's name in a file, with its path. The names are capitalised, unlike those of values."""


@cache
def stored_class(name: str) -> type:
    """The class that has this name in the table."""
    return pkgutil.resolve_name(STORED[name])


@cache
def stored_names() -> dict[type, str]:
    """The name of each class in the table."""
    return {stored_class(name): name for name in STORED}


def fields_of(instance: Any) -> dict[str, Any]:
    """The arguments from which its class would build this instance again."""
    stored: type = type(instance)
    return {
        name: getattr(instance, name if hasattr(instance, name) else f"_{name}")
        for name in _parameters(stored)
    }


@cache
def _parameters(stored: type) -> list[str]:
    return list(inspect.signature(stored).parameters)
