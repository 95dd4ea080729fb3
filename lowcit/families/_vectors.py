"""The inner loops of the scan and of the additive fit, as vectors that LLVM would not find."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from lowcit.support.jit import machine_code

BITS, BITS_PER_LANE, ROWS_AT_ONCE = 512, 16, 16
FLOATS = 4
_WORD = ir.IntType(64)


def _count_bits(bits: Any, rows: Any, start: int, stop: int, found: Any) -> None:
    found[:] = (
        (bits[rows[start:stop], None] >> np.arange(BITS_PER_LANE)[:, None] & 1).sum(axis=0).ravel()
    )


@machine_code(_count_bits)
def count_bits(_typing: Any, bits: Any, rows: Any, _start: Any, _stop: Any, found: Any) -> Any:
    """How many of rows[start:stop] have each bit, by bit and then by lane.

    Batches of `ROWS_AT_ONCE` go through Harley and Seal's carry-save adders.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.IntType(BITS_PER_LANE), BITS // BITS_PER_LANE)
        table, listed, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]).data
            for at in (0, 1, 4)
        )
        table, out = (builder.bitcast(start, kind.as_pointer()) for start in (table, out))
        totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(BITS_PER_LANE)]
        digits = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(4)]

        def add_to_totals(vector: Any, double: bool) -> None:
            for bit, total in enumerate(totals):
                ones = builder.and_(
                    builder.lshr(vector, kind([bit] * kind.count)), kind([1] * kind.count)
                )
                before = builder.load(total)
                builder.store(
                    builder.add(builder.add(before, before) if double else before, ones), total
                )

        with cgutils.for_range_slice(builder, *arguments[2:4], _WORD(ROWS_AT_ONCE)) as (first, _):
            places = (
                builder.gep(listed, [builder.add(first, _WORD(k))]) for k in range(ROWS_AT_ONCE)
            )
            numbers = (builder.zext(builder.load(place), _WORD) for place in places)
            carries = [builder.load(builder.gep(table, [row]), align=2) for row in numbers]
            for digit in digits:
                pairs, carries = zip(carries[::2], carries[1::2], strict=True), []
                for a, b in pairs:
                    odd, before = builder.xor(a, b), builder.load(digit)
                    carries.append(builder.or_(builder.and_(a, b), builder.and_(odd, before)))
                    builder.store(builder.xor(odd, before), digit)
            add_to_totals(carries[0], double=False)
        for digit in reversed(digits):
            add_to_totals(builder.load(digit), double=True)
        for bit, total in enumerate(totals):
            builder.store(builder.load(total), builder.gep(out, [_WORD(bit)]), align=2)

    return numba.void(bits, rows, numba.int64, numba.int64, found), generate


def _floats(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The two vectors that the first arguments name, each as an array and a place in it."""
    kind = ir.VectorType(ir.DoubleType(), FLOATS).as_pointer()
    arrays = (
        context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 2)
    )
    return [
        builder.bitcast(builder.gep(array.data, [place]), kind)
        for array, place in zip(arrays, arguments[1:4:2], strict=True)
    ]


def _multiply(target: np.ndarray, i: int, source: np.ndarray, j: int) -> float:
    target[i:][:FLOATS] *= source[j:][:FLOATS]
    return float(target[i:][:FLOATS].sum())


@machine_code(_multiply)
def multiply(_typing: Any, target: Any, _i: Any, source: Any, _j: Any) -> Any:
    """Multiply the `FLOATS` numbers from target[i] on by those from source[j] on, and sum them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ours, theirs = _floats(context, builder, signature, arguments)
        product = builder.fmul(builder.load(ours, align=8), builder.load(theirs, align=8))
        builder.store(product, ours, align=8)
        a, b, c, d = (builder.extract_element(product, _WORD(lane)) for lane in range(FLOATS))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return numba.double(target, numba.int64, source, numba.int64), generate


def _add_multiple(target: np.ndarray, i: int, source: np.ndarray, j: int, factor: float) -> None:
    target[i:][:FLOATS] += factor * source[j:][:FLOATS]


@machine_code(_add_multiple)
def add_multiple(_typing: Any, target: Any, _i: Any, source: Any, _j: Any, _factor: Any) -> Any:
    """Add to the `FLOATS` numbers from target[i] on a multiple of those from source[j] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ours, theirs = _floats(context, builder, signature, arguments)
        added = builder.load(theirs, align=8)
        factors = added
        for lane in range(FLOATS):
            factors = builder.insert_element(factors, arguments[4], _WORD(lane))
        total = builder.fadd(builder.load(ours, align=8), builder.fmul(added, factors))
        builder.store(total, ours, align=8)

    return numba.void(target, numba.int64, source, numba.int64, numba.double), generate
