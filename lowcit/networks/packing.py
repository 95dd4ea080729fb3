"""Laying a network of any families out in flat arrays, for the particles' kernels to read."""

from collections.abc import Sequence

import numpy as np

from lowcit.networks._family_kernels import LinkBounds, Model, PackedAxis, PackedFamily
from lowcit.networks.families import Family, Measured
from lowcit.networks.structure import Structure
from lowcit.networks.terms import Term


def pack(structure: Structure, families: Sequence[Family]) -> Model:
    packer = _Packer()
    packed_families = [
        packer.add_family(family, parents)
        for family, parents in zip(families, structure.parents, strict=True)
    ]
    bounds, links = _pack_links(structure)
    term_width = 2 * len(PackedAxis._fields) + 1
    return Model(
        states=np.array(structure.sizes),
        bounds=bounds,
        links=links,
        families=np.array(packed_families),
        terms=np.array(packer.terms, int).reshape(-1, term_width),
        numbers=np.concatenate(packer.numbers),
    )


def _pack_links(structure: Structure) -> tuple[np.ndarray, np.ndarray]:
    """`Model.bounds` and `Model.links`."""
    children: list[list[int]] = [[] for _ in structure.parents]
    for node, parents in enumerate(structure.parents):
        for parent in parents:
            children[parent].append(node)
    bounds = []
    links: list[int] = []
    for node, parents in enumerate(structure.parents):
        first_parent = len(links)
        links += parents
        first_child = len(links)
        links += children[node]
        bounds.append(LinkBounds(parents=first_parent, children=first_child, end=len(links)))
    return np.array(bounds), np.array(links, int)


class _Packer:
    """Collects `Model.terms` and `Model.numbers`. Each method returns where its part starts."""

    def __init__(self) -> None:
        self.terms: list[tuple[int, ...]] = []
        self.numbers: list[np.ndarray] = []
        self._number_count = 0

    def add_family(self, family: Family, parents: Sequence[int]) -> PackedFamily:
        if isinstance(family, np.ndarray):
            return PackedFamily(table=self._add_numbers(np.log(family)))
        if not isinstance(family, Measured):
            logit_terms = self._add_terms(family, parents)
            return PackedFamily(logit_terms=logit_terms, mean_terms=len(self.terms))
        return PackedFamily(
            noise=self._add_numbers(np.transpose(family.noise)),
            component_count=len(family.noise.shares),
            piles=self._add_numbers(family.piles),
            pile_count=len(family.piles),
            # Each range of terms ends where the next begins, so these four must stay in order.
            logit_terms=self._add_terms(family.logits, parents),
            mean_terms=self._add_terms(family.mean, parents),
            spread_terms=self._add_terms(family.spread, parents),
            end_of_terms=len(self.terms),
        )

    def _add_terms(self, terms: Sequence[Term], parents: Sequence[int]) -> int:
        start = len(self.terms)
        for term in terms:
            axes = [PackedAxis(), PackedAxis()]
            for place, axis in enumerate(term.axes):
                axes[place] = PackedAxis(
                    node=parents[axis.parent],
                    knots=self._add_numbers(axis.knots),
                    knot_count=len(axis.knots),
                )
            first_axis, second_axis = axes
            self.terms.append((*first_axis, *second_axis, self._add_numbers(term.values)))
        return start

    def _add_numbers(self, values: np.ndarray) -> int:
        start = self._number_count
        self.numbers.append(np.ravel(values))
        self._number_count += values.size
        return start
