"""Saving a network whose names pgmpy's BIF reader would trip over."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from lowcit.support.warnings import listed, warn

_PUNCTUATION = str.maketrans({",": ";", "(": "[", ")": "]", "{": "[", "}": "]", '"': "'"})
_COMMENT = re.compile(r"/(?=[/*])")
_KEYWORD = re.compile(r"(table|default)\s*(?=[-+\d.eE])")
"""The reader takes these for the start of a row of numbers, even within a node's name."""


class RenamingNetwork(DiscreteBayesianNetwork):
    """A `DiscreteBayesianNetwork` that saves to BIF under names that can be read back."""

    def save(self, filename: str, filetype: str = "bif") -> None:
        """Save as pgmpy does. For BIF, rename what it cannot hold, with a warning."""
        suffix = str(filename).rpartition(".")[2].lower()
        if (suffix if suffix in ("bif", "uai", "xmlbif", "xdsl", "net") else filetype) != "bif":
            return super().save(filename, filetype)
        nodes, states = _safe_names(self.cpds)
        network = DiscreteBayesianNetwork()
        network.name = self.name
        network.add_nodes_from(nodes.values())
        network.add_edges_from((nodes[a], nodes[b]) for a, b in self.edges)
        network.cpds = [
            TabularCPD(
                nodes[cpd.variable],
                cpd.variable_card,
                cpd.get_values(),
                [nodes[parent] for parent in cpd.variables[1:]],
                list(cpd.cardinality[1:]),
                {nodes[member]: states[member] for member in cpd.variables},
            )
            for cpd in self.cpds
        ]
        network.save(filename, filetype)
        if renamed := _renamed(self.cpds):
            warn(
                f"BIF cannot hold the names or states of {listed(renamed)} as they are, so the "
                "file spells them differently. Their order is the same."
            )

    def copy(self) -> "RenamingNetwork":
        """A copy that saves in the same way."""
        copied = super().copy()
        copied.__class__ = type(self)
        return copied


def needs_renaming(cpds: Sequence[TabularCPD]) -> bool:
    """Whether pgmpy would fail to write these tables to BIF, or to read them back."""
    return any(not isinstance(cpd.variable, str) for cpd in cpds) or bool(_renamed(cpds))


def _renamed(cpds: Sequence[TabularCPD]) -> list[Hashable]:
    nodes, states = _safe_names(cpds)
    return [
        node
        for cpd, node in zip(cpds, nodes, strict=True)
        if nodes[node] != str(node) or states[node] != list(map(str, cpd.state_names[node]))
    ]


def _safe_names(cpds: Sequence[TabularCPD]) -> tuple[dict[Any, str], dict[Any, list[str]]]:
    names, states = [], {}
    for cpd in cpds:
        # The reader splits a name at blanks unless a bar or a comma shows where it ends.
        name = _text(cpd.variable, blanks=len(cpd.variables) > 1).replace("|", "_")
        names.append(_KEYWORD.sub(r"\1_", name))
        own = cpd.state_names[cpd.variable]
        states[cpd.variable] = _distinct((_text(s, blanks=len(own) > 1) for s in own), str)
    return dict(zip(states, _distinct(names, str.lower), strict=True)), states


def _text(name: Any, blanks: bool) -> str:
    if isinstance(name, pd.Interval):
        low, high = ("<=" if closed else "<" for closed in (name.closed_left, name.closed_right))
        name = f"{name.left}{low}x{high}{name.right}"
    words = _COMMENT.sub("/_", str(name).translate(_PUNCTUATION)).split()
    return (" " if blanks else "_").join(words) or "_"


def _distinct(names: Iterable[str], key: Callable[[str], str]) -> list[str]:
    taken: dict[str, str] = {}
    for name in names:
        while key(name) in taken:
            name += "_"
        taken[key(name)] = name
    return list(taken.values())
