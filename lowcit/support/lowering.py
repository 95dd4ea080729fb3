"""Shorter LLVM code for lean kernels, which is what most of the time to compile them goes into.

numba keeps a tuple of arrays on the stack and loads all of it for each field, and copies an array's
header for each element. LLVM removes both, but slowly.
"""

from collections import Counter
from typing import Any

import numba
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _LeanLower(Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Also keep in registers what is assigned only in the first block, as arguments are."""
        super()._find_singly_assigned_variable()
        names = [
            [statement.target.name for statement in self.blocks[label].find_insts(ir.Assign)]
            for label in sorted(self.blocks)
        ]
        times = Counter(name for block in names for name in block)
        self._singly_assigned_vars.update(name for name in names[0] if times[name] == 1)

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if (element := self._element(array, index)) is None:
            return super().lower_getitem(kind, expr, array, index, signature)
        value = self.context.unpack_value(self.builder, signature.return_type, element)
        return self.context.cast(self.builder, value, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, source: Any, signature: Any) -> Any:
        if (element := self._element(array, index)) is None:
            return super().lower_setitem(array, index, source, signature)
        kind = self.typeof(array.name).dtype
        return self.context.pack_value(self.builder, kind, self._cast_var(source, kind), element)

    def _element(self, array: Any, index: Any) -> Any:
        """The address of one element of a contiguous array; None for any other indexing."""
        kind, kinds, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        several = isinstance(kinds, numba.types.BaseTuple)
        kinds = list(kinds) if several else [kinds]
        if not (
            isinstance(kind, numba.types.Array)
            and (kind.layout, kind.ndim, kind.aligned) == ("C", len(kinds), True)
            and all(isinstance(axis, numba.types.Integer) for axis in kinds)
            and not self.context.enable_boundscheck
        ):
            return None
        header, field = self.loadvar(array.name), self.context.data_model_manager[kind].get
        shape, places, offset = field(builder, header, "shape"), self.loadvar(index.name), None
        for axis, place in enumerate(
            cgutils.unpack_tuple(builder, places) if several else [places]
        ):
            length = builder.extract_value(shape, axis)
            place = self.context.cast(builder, place, kinds[axis], numba.intp)
            if kinds[axis].signed:
                negative = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(negative, builder.add(place, length), place)
            offset = builder.add(builder.mul(offset, length), place) if axis else place
        return builder.gep(field(builder, header, "data"), [offset], inbounds=True)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "lowcit_lean_lowering"

    @property
    def lowering_class(self) -> Any:
        return _LeanLower
