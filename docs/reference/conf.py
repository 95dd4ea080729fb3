"""Builds the API reference from the docstrings, and checks each against its signature."""

import dataclasses
import importlib
import re
from collections.abc import Iterator
from functools import cached_property
from types import FunctionType

from numpydoc.docscrape import ClassDoc
from sphinx.util.logging import getLogger

import lowcit
from lowcit.pgmpy.networks import Network

project = "lowcit"
version = release = lowcit.__version__

extensions = ["sphinx.ext.autodoc", "numpydoc"]
default_role = "literal"
# scikit-learn adds the excluded methods to every estimator, with links into its own manual.
autodoc_default_options = {"members": True, "exclude-members": "set_fit_request, set_score_request"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "280px"}
toc_object_entries_show_parents = "hide"

numpydoc_show_class_members = False
numpydoc_validation_checks = {
    *("GL06", "GL07"),  # known sections, in the standard order
    *("GL08", "SS01"),  # a docstring, with a summary
    *("PR01", "PR02", "PR03"),  # the parameters of the signature, in its order
    *("PR04", "PR07", "PR10"),  # each with a type and a description
    *("RT01", "RT03"),  # what is returned, with a description
}

_MODULES = ["lowcit", "lowcit.causallearn", "lowcit.pgmpy", "lowcit.latent", "lowcit.drawing"]
_PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, _MODULES)
    for name in module.__all__
} | {"lowcit.pgmpy.networks.Network": Network}
_CLASSES = {name: member for name, member in _PUBLIC.items() if isinstance(member, type)}

# Users read a result and never construct one, so its fields are checked as attributes instead.
_RESULTS = {
    name: member
    for name, member in _CLASSES.items()
    if dataclasses.is_dataclass(member) and not ClassDoc(member)["Parameters"]
}
numpydoc_validation_exclude = {f"^{re.escape(name)}$" for name in [*_RESULTS, "lowcit.LocalScore"]}


def _undocumented() -> Iterator[str]:
    """What autodoc would pass over in silence."""
    yield from (name for name, member in _PUBLIC.items() if not member.__doc__)
    for name, owner in _CLASSES.items():
        for attribute, member in vars(owner).items():
            is_code = isinstance(member, FunctionType | property | cached_property)
            if is_code and not attribute.startswith("_") and not member.__doc__:
                yield f"{name}.{attribute}"
    for name, result in _RESULTS.items():
        entries = ClassDoc(result, config={"show_class_members": False})["Attributes"]
        described = {part for entry in entries if entry.desc for part in entry.name.split(", ")}
        fields = (field.name for field in dataclasses.fields(result))
        yield from (
            f"{name}.{field}" for field in fields if field not in described and field[0] != "_"
        )


def setup(_app: object) -> None:
    for name in _undocumented():
        getLogger(__name__).warning("%s is not documented", name)
