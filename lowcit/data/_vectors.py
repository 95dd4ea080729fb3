"""Counting the rows that bit sets share, eight words at a time.

LLVM's own vectoriser leaves up to 31 words to a scalar loop, which on most tables is half the work.
A set is given by its address. It is as long as `doublings`, and a bit of its word w counts
2 ** doublings[w].
"""

import ctypes
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from lowcit.support.jit import machine_code

LANES = 8
"""Every bit set has a multiple of this many words."""
TILE = FLOATS = 4
BITS, ROWS_AT_ONCE = 512, 16
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)


def _words(doublings: np.ndarray, address: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint64 * len(doublings)).from_address(int(address)))


def _count(doublings: np.ndarray, a: int, b: int) -> int:
    return int((np.bitwise_count(_words(doublings, a) & _words(doublings, b)) << doublings).sum())


def _call(builder: Any, name: str, result: ir.Type, vector: Any) -> Any:
    kind, name = ir.FunctionType(result, [_VECTOR]), f"llvm.{name}.v{LANES}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _count_pairs(builder: Any, doublings: Any, first: Iterable[Any], second: Iterable[Any]) -> Any:
    """Code that gives each pair of a first and a second set a vector, whose sum is its count."""
    sets = [[builder.inttoptr(at, _VECTOR.as_pointer()) for at in side] for side in (first, second)]
    zero = ir.Constant(_VECTOR, None)
    totals = [cgutils.alloca_once_value(builder, zero) for _ in itertools.product(*sets)]
    with cgutils.for_range(builder, builder.udiv(doublings.nitems, _WORD(LANES))) as loop:

        def load(start: Any) -> Any:
            return builder.load(builder.gep(start, [loop.index]), align=8)

        shifts = load(builder.bitcast(doublings.data, _VECTOR.as_pointer()))
        pairs = itertools.product(*(map(load, side) for side in sets))
        for total, pair in zip(totals, pairs, strict=True):
            rows = builder.shl(_call(builder, "ctpop", _VECTOR, builder.and_(*pair)), shifts)
            builder.store(builder.add(builder.load(total), rows), total)
    return list(map(builder.load, totals))


@machine_code(_count)
def count_both(_typing: Any, doublings: Any, _a: Any, _b: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        shifts = context.make_array(doublings)(context, builder, arguments[0])
        (total,) = _count_pairs(builder, shifts, arguments[1:2], arguments[2:])
        return _call(builder, "vector.reduce.add", _WORD, total)

    return numba.int64(doublings, numba.int64, numba.int64), generate


def _intersect(doublings: np.ndarray, a: int, b: int, both: int) -> bool:
    return bool(np.bitwise_and(*(_words(doublings, at) for at in (a, b, both))).any())


@machine_code(_intersect)
def intersect(_typing: Any, doublings: Any, _a: Any, _b: Any, _both: Any) -> Any:
    """Write the rows of two sets to a third, and say whether there are any."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = context.make_array(doublings)(context, builder, arguments[0]).nitems
        sets = [builder.inttoptr(at, _VECTOR.as_pointer()) for at in arguments[1:]]
        seen = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
        with cgutils.for_range(builder, builder.udiv(words, _WORD(LANES))) as loop:
            a, b, both = (builder.gep(start, [loop.index]) for start in sets)
            shared = builder.and_(builder.load(a, align=8), builder.load(b, align=8))
            builder.store(shared, both, align=8)
            builder.store(builder.or_(builder.load(seen), shared), seen)
        rows = _call(builder, "vector.reduce.or", _WORD, builder.load(seen))
        return builder.icmp_unsigned("!=", rows, _WORD(0))

    return numba.boolean(doublings, *[numba.int64] * 3), generate


def _tile_counter(width: int) -> Callable[..., None]:
    """(doublings, addresses, i, j, found, at) counts `TILE` sets from i on in `width` from j on.

    Each set is read once for all its pairs. The counts go to `found` from `at` on, by j and then i.
    """

    def in_python(doublings: Any, sets: Any, i: int, j: int, found: Any, at: int) -> None:
        pairs = itertools.product(sets[j:][:width], sets[i:][:TILE])
        found[at:][: TILE * width] = [_count(doublings, *pair) for pair in pairs]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        doublings, sets, found = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 1, 4)
        )
        sides = (
            [builder.load(builder.gep(sets.data, [builder.add(start, _WORD(k))])) for k in places]
            for start, places in ((arguments[3], range(width)), (arguments[2], range(TILE)))
        )
        totals, lanes = _count_pairs(builder, doublings, *sides), ir.VectorType(ir.IntType(32), 8)
        halves = [ir.Constant(lanes, list(range(odd, 2 * LANES, 2))) for odd in (0, 1)]
        while len(totals) > TILE * width // LANES:  # until each lane holds one vector's sum
            totals = [
                builder.add(*(builder.shuffle_vector(a, b, half) for half in halves))
                for a, b in zip(totals[::2], totals[1::2], strict=True)
            ]
        start = builder.bitcast(builder.gep(found.data, arguments[5:]), _VECTOR.as_pointer())
        for at, sums in enumerate(totals):
            builder.store(sums, builder.gep(start, [_WORD(at)]), align=8)

    def define(
        _typing: Any, doublings: Any, sets: Any, _i: Any, _j: Any, found: Any, _at: Any
    ) -> Any:
        return numba.void(doublings, sets, numba.int64, numba.int64, found, numba.int64), generate

    return machine_code(in_python)(define)


count_tile, count_half_tile = _tile_counter(TILE), _tile_counter(TILE // 2)


@machine_code(
    lambda codes, at, code: np.packbits(codes[at:][:64] == code, None, "little").view(np.uint64)[0]
)
def equal_bits(_typing: Any, codes: Any, _at: Any, _code: Any) -> Any:
    """A word whose bits say which of 64 codes, from codes[at] on, are this one."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start = builder.gep(
            context.make_array(codes)(context, builder, arguments[0]).data, arguments[1:2]
        )
        kind, first = (
            ir.VectorType(ir.IntType(16), 64),
            ir.Constant(ir.VectorType(ir.IntType(32), 64), None),
        )
        code = builder.insert_element(ir.Constant(kind, None), arguments[2], _WORD(0))
        cells = builder.load(builder.bitcast(start, kind.as_pointer()), align=2)
        equal = builder.icmp_unsigned("==", cells, builder.shuffle_vector(code, code, first))
        return builder.bitcast(equal, _WORD)

    return numba.uint64(codes, numba.int64, numba.uint16), generate


def _count_bits(bits: Any, rows: Any, start: int, stop: int, found: Any) -> None:
    found[:] = (bits[rows[start:stop], None] >> np.arange(16)[:, None] & 1).sum(axis=0).ravel()


@machine_code(_count_bits)
def count_bits(_typing: Any, bits: Any, rows: Any, _start: Any, _stop: Any, found: Any) -> Any:
    """How many of rows[start:stop] have each bit, by bit and then by lane of 16 bits.

    Batches of `ROWS_AT_ONCE` go through Harley and Seal's carry-save adders.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.IntType(16), BITS // 16)
        table, listed, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]).data
            for at in (0, 1, 4)
        )
        table, out = (builder.bitcast(start, kind.as_pointer()) for start in (table, out))
        totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(16)]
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
