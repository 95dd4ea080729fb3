"""The inner loops of the scan and of the additive fit, as vectors that LLVM would not find.

Each function here writes LLVM code, and follows a stand-in in NumPy that does the same.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from lowcit.support.jit import inlined_kernel, machine_code

BITS = 512
"""The bits of a row that the scan adds at once, which fill the widest vector."""
BITS_PER_LANE = 16
"""The bits in one lane of that vector, and so in each of the scan's counters."""
ROWS_AT_ONCE = 16
"""The rows in a batch of the scan: a power of two, since adders halve it until one is left."""
FLOATS = 4
"""The doubles in a vector of the additive fit. Most categories have no more states."""
_WORD = ir.IntType(64)


@inlined_kernel
def round_up(number: int, multiple: int) -> int:
    """To a multiple of a power of two."""
    return (number + multiple - 1) & -multiple


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Code for the address of an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def _count_bits(bits: Any, rows: Any, start: int, stop: int, out: Any) -> None:
    shifts = np.arange(BITS_PER_LANE)[:, None]
    is_set = (bits[rows[start:stop], None] >> shifts) & 1
    out[:] = is_set.sum(axis=0).ravel()


@machine_code(_count_bits)
def count_bits(_typing: Any, bits: Any, rows: Any, _start: Any, _stop: Any, out: Any) -> Any:
    """How many of rows[start:stop] have each bit, by bit and then by lane.

    Batches of `ROWS_AT_ONCE` go through Harley and Seal's carry-save adders. Those keep the low
    binary digits of every count, and only what carries beyond them is added bit by bit.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        table, listed, start, stop, results = arguments
        kind = ir.VectorType(ir.IntType(BITS_PER_LANE), BITS // BITS_PER_LANE)
        table = builder.bitcast(_data(context, builder, bits, table), kind.as_pointer())
        listed = _data(context, builder, rows, listed)
        results = builder.bitcast(_data(context, builder, out, results), kind.as_pointer())
        totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(BITS_PER_LANE)]
        low_digits = ROWS_AT_ONCE.bit_length() - 1
        digits = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(low_digits)]

        def load_row(place: Any) -> Any:
            row = builder.zext(builder.load(builder.gep(listed, [place])), _WORD)
            return builder.load(builder.gep(table, [row]), align=2)

        def add_to_digit(digit: Any, a: Any, b: Any) -> Any:
            """A full adder on every bit, which returns the carries."""
            odd = builder.xor(a, b)
            before = builder.load(digit)
            carry = builder.or_(builder.and_(a, b), builder.and_(odd, before))
            builder.store(builder.xor(odd, before), digit)
            return carry

        def add_to_totals(vector: Any, double_first: bool) -> None:
            for bit, total in enumerate(totals):
                shifted = builder.lshr(vector, kind([bit] * kind.count))
                ones = builder.and_(shifted, kind([1] * kind.count))
                before = builder.load(total)
                if double_first:
                    before = builder.add(before, before)
                builder.store(builder.add(before, ones), total)

        with cgutils.for_range_slice(builder, start, stop, _WORD(ROWS_AT_ONCE)) as (first, _):
            carries = [load_row(builder.add(first, _WORD(step))) for step in range(ROWS_AT_ONCE)]
            for digit in digits:
                pairs = zip(carries[::2], carries[1::2], strict=True)
                carries = [add_to_digit(digit, a, b) for a, b in pairs]
            add_to_totals(carries[0], double_first=False)
        for digit in reversed(digits):
            add_to_totals(builder.load(digit), double_first=True)
        for bit, total in enumerate(totals):
            builder.store(builder.load(total), builder.gep(results, [_WORD(bit)]), align=2)

    return numba.void(bits, rows, numba.int64, numba.int64, out), generate


def _floats_at(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    """Code for the address of the vector that starts at this place in an array."""
    first = builder.gep(_data(context, builder, kind, array), [place])
    return builder.bitcast(first, ir.VectorType(ir.DoubleType(), FLOATS).as_pointer())


def _multiply(target: np.ndarray, i: int, source: np.ndarray, j: int) -> float:
    target[i:][:FLOATS] *= source[j:][:FLOATS]
    return float(target[i:][:FLOATS].sum())


@machine_code(_multiply)
def multiply(_typing: Any, target: Any, _i: Any, source: Any, _j: Any) -> Any:
    """Multiply the `FLOATS` numbers from target[i] on by those from source[j] on, and sum them."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        target_array, i, source_array, j = arguments
        written = _floats_at(context, builder, target, target_array, i)
        read = _floats_at(context, builder, source, source_array, j)
        product = builder.fmul(builder.load(written, align=8), builder.load(read, align=8))
        builder.store(product, written, align=8)
        a, b, c, d = (builder.extract_element(product, _WORD(lane)) for lane in range(FLOATS))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return numba.double(target, numba.int64, source, numba.int64), generate


def _add_multiple(target: np.ndarray, i: int, source: np.ndarray, j: int, factor: float) -> None:
    target[i:][:FLOATS] += factor * source[j:][:FLOATS]


@machine_code(_add_multiple)
def add_multiple(_typing: Any, target: Any, _i: Any, source: Any, _j: Any, _factor: Any) -> Any:
    """Add to the `FLOATS` numbers from target[i] on a multiple of those from source[j] on."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target_array, i, source_array, j, factor = arguments
        written = _floats_at(context, builder, target, target_array, i)
        added = builder.load(_floats_at(context, builder, source, source_array, j), align=8)
        factors = added  # Any vector of the right type will do, since every lane is replaced.
        for lane in range(FLOATS):
            factors = builder.insert_element(factors, factor, _WORD(lane))
        total = builder.fadd(builder.load(written, align=8), builder.fmul(added, factors))
        builder.store(total, written, align=8)

    return numba.void(target, numba.int64, source, numba.int64, numba.double), generate
