"""Groups of arrays that kernels take by address.

numba spells out every array of a named tuple in every call, which is slow to compile and to run.
Here a field is read from memory where it is used.

That memory is a row of 64-bit words, with the fields in their order. A number or None takes one
word, another struct one for its address, and an array one for its address and one for each axis.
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
"""LLVM's type for one word of a struct's memory."""


class Struct:
    """The base of a frozen dataclass of contiguous arrays, numbers, None and other structs.

    A number is an integer or a 64-bit float. Any other field raises TypeError at the first use.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @cached_property
    def address(self) -> int:
        """Valid for as long as this object lives."""
        # Of two threads that get here at once, both must use the memory that is kept.
        memory = vars(self).setdefault("_memory", self._packed())
        return memory.ctypes.data

    def _packed(self) -> np.ndarray:
        field_types = self._numba_type_.fields  # which refuses a field that cannot be packed
        words: list[int] = []
        for name, value in self._fields().items():
            words += _as_words(value, field_types[name])
        return np.array(words, np.int64)

    @cached_property
    def _numba_type_(self) -> "_StructType":
        """numba asks an argument for its type under this name."""
        class_name = type(self).__name__
        fields = []
        for name, value in self._fields().items():
            field_type = _field_type(value)
            if field_type is None:
                raise TypeError(
                    f"{class_name}.{name} cannot be passed to a kernel: it is a "
                    f"{type(value).__name__}, and a field must be a C-contiguous array of numbers, "
                    "an integer, a 64-bit float, None or a Struct."
                )
            fields.append((name, field_type))
        return _struct_type(class_name, tuple(fields))

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields()  # an address would mean nothing in a copy


def _field_type(value: Any) -> types.Type | None:
    """The type under which a kernel sees this value, or None if it cannot be packed."""
    if isinstance(value, np.ndarray):
        packable = value.flags.c_contiguous and value.ndim > 0 and not value.dtype.hasobject
        return _array_type(value.dtype, value.ndim) if packable else None
    if isinstance(value, Struct):
        return value._numba_type_
    if isinstance(value, float):
        return types.double
    if isinstance(value, int | np.integer | np.bool_):
        return types.intp
    if value is None:
        return types.none
    return None


def _as_words(value: Any, field_type: types.Type) -> tuple[int, ...]:
    if isinstance(value, np.ndarray):
        return value.ctypes.data, *value.shape
    if isinstance(value, Struct):
        return (value.address,)
    if field_type is types.double:
        return struct.unpack("q", struct.pack("d", value))
    return (0,) if value is None else (int(value),)


@cache
def _array_type(dtype: np.dtype, dimensions: int) -> types.Array:
    return types.Array(numba.from_dtype(dtype), dimensions, "C")


@cache
def _struct_type(name: str, fields: tuple[tuple[str, types.Type], ...]) -> "_StructType":
    return _StructType(name, dict(fields))


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, types.Type]) -> None:
        self.fields = fields
        self._short_name = name
        super().__init__(f"{name}{fields}")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """A short stand-in for the full name, which goes into the name of each compiled kernel."""
        return self._short_name, (zlib.crc32(self.name.encode()),)

    def first_word(self, name: str) -> int:
        """How many words the earlier fields take."""
        words = 0
        for earlier, field_type in self.fields.items():
            if earlier == name:
                break
            words += 1 + getattr(field_type, "ndim", 0)
        return words


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> types.Type | None:
        return kind.fields.get(name)


@lower_getattr_generic(_StructType)
def _read_field(context: Any, builder: Any, kind: _StructType, address: Any, name: str) -> Any:
    """Emit the code for `struct.name`."""
    field = kind.fields[name]
    start = kind.first_word(name)

    def load_word(offset: int, as_type: ir.Type = _WORD) -> Any:
        place = builder.gep(address, [_WORD(start + offset)], inbounds=True)
        loaded = builder.load(builder.bitcast(place, as_type.as_pointer()))
        # A struct is frozen, so LLVM may move the load out of a loop.
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if not isinstance(field, types.Array):
        return load_word(0, context.get_value_type(field))
    element = context.get_data_type(field.dtype)
    shape = [load_word(1 + axis) for axis in range(field.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    header = {
        "data": load_word(0, element.as_pointer()),
        "nitems": reduce(builder.mul, shape),
        "itemsize": strides[-1],
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model = context.data_model_manager[field]
    array = context.get_constant_null(field)
    for part, value in header.items():
        array = model.set(builder, array, value, part)
    return array


@unbox(_StructType)
def _unbox(_kind: _StructType, packed: Any, unboxing: Any) -> NativeValue:
    """Emit the code that turns a `Struct` from Python into its address."""
    python = unboxing.pyapi
    number = python.object_getattr_string(packed, "address")
    address = unboxing.builder.inttoptr(python.long_as_longlong(number), _WORD.as_pointer())
    python.decref(number)
    return NativeValue(address, is_error=python.c_api_error())
