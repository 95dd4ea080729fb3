import copy
import gc
import pickle
from dataclasses import dataclass, replace

import numba
import numpy as np
import pytest

from lowcit.support.structs import Struct


@dataclass(frozen=True)
class Inner(Struct):
    table: np.ndarray
    factor: float


@dataclass(frozen=True)
class Outer(Struct):
    flags: np.ndarray
    nothing: None
    inner: Inner
    offset: int


@numba.njit
def total(outer):
    table = outer.inner.table
    return table[-1, 1:].sum() * outer.inner.factor + table.size + outer.flags[1] + outer.offset


def made():
    return Outer(np.array([False, True]), None, Inner(np.arange(6.0).reshape(2, 3), -0.5), -7)


def test_a_kernel_reads_every_kind_of_field():
    assert total(made()) == 9 * -0.5 + 6 + 1 - 7


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_has_its_own_memory(duplicate):
    original = made()
    expected, twin = total(original), duplicate(original)
    original.inner.table[:] = 99
    del original
    gc.collect()
    assert total(twin) == expected


def test_another_type_of_array_is_compiled_for():
    outer = replace(made(), inner=Inner(np.ones((3, 4), np.uint16), 2.0))
    assert total(outer) == 3 * 2 + 12 + 1 - 7


@pytest.mark.parametrize("offset", [np.int32(-7), np.uint8(7), True, np.True_])
def test_any_kind_of_integer_is_packed(offset):
    assert total(replace(made(), offset=offset)) == total(replace(made(), offset=int(offset)))


@pytest.mark.parametrize(
    "factor", [np.float32(0.5), 1j, "2", [1.0], np.ones((2, 3)).T, np.array([None]), np.array(1.0)]
)
def test_a_field_that_cannot_be_packed_is_refused(factor):
    outer = replace(made(), inner=Inner(np.ones((2, 3)), factor))
    with pytest.raises(TypeError, match="Inner.factor cannot be passed"):
        total(outer)
    with pytest.raises(TypeError, match="Inner.factor cannot be passed"):
        _ = outer.address
