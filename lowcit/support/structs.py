"""Groups of arrays that kernels take by address.

numba spells out every array of a named tuple in every call, which is slow to compile and to run.
Here a field is read from memory where it is used.
"""

import struct
import zlib
from functools import cache, cached_property, reduce
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox

_WORD = ir.IntType(64)


class Struct:
    """The base of a frozen dataclass of contiguous arrays, numbers, None and other structs."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @cached_property
    def address(self) -> int:
        """Valid for as long as this object lives."""
        # Of two threads that get here at once, both must use the memory that is kept.
        return vars(self).setdefault("_memory", self._packed()).ctypes.data

    def _packed(self) -> np.ndarray:
        """For each field a word, and for an array then its shape."""
        words: list[int] = []
        for value in self._fields().values():
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous
                words += value.ctypes.data, *value.shape
            elif isinstance(value, float):
                words += struct.unpack("q", struct.pack("d", value))
            else:
                words.append(value.address if isinstance(value, Struct) else value or 0)
        return np.array(words, np.int64)

    @cached_property
    def _numba_type_(self) -> "_StructType":
        return _type_of(
            self.__class__.__name__,
            tuple(self.__dataclass_fields__),
            tuple(map(_form, self._fields().values())),
        )

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields()  # an address would mean nothing in a copy


def _form(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    if isinstance(value, Struct):
        return value._numba_type_
    return types.none if value is None else types.double if isinstance(value, float) else types.intp


@cache
def _type_of(name: str, names: tuple[str, ...], forms: tuple[Any, ...]) -> "_StructType":
    kinds = (
        types.Array(numba.from_dtype(form[0]), form[1], "C") if isinstance(form, tuple) else form
        for form in forms
    )
    return _StructType(name, dict(zip(names, kinds, strict=True)))


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, types.Type]) -> None:
        self.fields, self._short_name = fields, name
        super().__init__(f"{name}{fields}")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return self._short_name, (zlib.crc32(self.name.encode()),)


@register_model(_StructType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> types.Type | None:
        return kind.fields.get(name)


@lower_getattr_generic(_StructType)
def _read_field(context: Any, builder: Any, kind: _StructType, address: Any, name: str) -> Any:
    earlier = list(kind.fields.values())[: list(kind.fields).index(name)]
    start, field = sum(1 + getattr(other, "ndim", 0) for other in earlier), kind.fields[name]

    def word(at: int, as_type: ir.Type = _WORD) -> Any:
        place = builder.gep(address, [_WORD(start + at)], inbounds=True)
        loaded = builder.load(builder.bitcast(place, as_type.as_pointer()))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if not isinstance(field, types.Array):
        return word(0, context.get_value_type(field))
    element = context.get_data_type(field.dtype)
    shape = [word(1 + axis) for axis in range(field.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    header = {
        "data": word(0, element.as_pointer()),
        "nitems": reduce(builder.mul, shape),
        "itemsize": strides[-1],
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model, array = context.data_model_manager[field], context.get_constant_null(field)
    for part, value in header.items():
        array = model.set(builder, array, value, part)
    return array


@unbox(_StructType)
def _unbox(_kind: _StructType, packed: Any, unboxing: Any) -> NativeValue:
    python = unboxing.pyapi
    number = python.object_getattr_string(packed, "address")
    address = unboxing.builder.inttoptr(python.long_as_longlong(number), _WORD.as_pointer())
    python.decref(number)
    return NativeValue(address, is_error=python.c_api_error())
