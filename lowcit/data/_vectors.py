"""Counting the rows that bit sets share, eight words at a time.

LLVM's own vectoriser leaves up to 31 words to a scalar loop, which on most tables is half the work.
A set is given by its address. It is as long as `doublings`, and a bit of its word w counts
2 ** doublings[w].

Each function here writes LLVM code, and follows a stand-in in NumPy that does the same.
"""

import ctypes
import itertools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from lowcit.support.jit import machine_code

WORD_BITS = 64
"""The rows that one word of a bit set holds."""
LANES = 8
"""The words in a vector of 512 bits. Every bit set has a multiple of this many."""
TILE = 4
"""So many sets are counted against so many others at once, with all the sums in registers."""
_WORD = ir.IntType(WORD_BITS)
_VECTOR = ir.VectorType(_WORD, LANES)


def _words(doublings: np.ndarray, address: int) -> np.ndarray:
    """The set at an address, as an array."""
    return np.ctypeslib.as_array((ctypes.c_uint64 * len(doublings)).from_address(int(address)))


def _call(builder: Any, intrinsic: str, result: ir.Type, vector: Any) -> Any:
    """Code that calls one of LLVM's own functions on a vector."""
    kind = ir.FunctionType(result, [_VECTOR])
    name = f"llvm.{intrinsic}.v{LANES}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _as_vectors(builder: Any, addresses: list[Any]) -> list[Any]:
    return [builder.inttoptr(address, _VECTOR.as_pointer()) for address in addresses]


def _count_pairs(builder: Any, doublings: Any, first: list[Any], second: list[Any]) -> list[Any]:
    """Code that gives each pair of a first and a second set a vector, whose sum is its count."""
    first_sets = _as_vectors(builder, first)
    second_sets = _as_vectors(builder, second)
    zero = ir.Constant(_VECTOR, None)
    totals = [cgutils.alloca_once_value(builder, zero) for _ in range(len(first) * len(second))]
    with cgutils.for_range(builder, builder.udiv(doublings.nitems, _WORD(LANES))) as loop:

        def load(start: Any) -> Any:
            return builder.load(builder.gep(start, [loop.index]), align=8)

        shifts = load(builder.bitcast(doublings.data, _VECTOR.as_pointer()))
        pairs = itertools.product(map(load, first_sets), map(load, second_sets))
        for total, (a, b) in zip(totals, pairs, strict=True):
            bits = _call(builder, "ctpop", _VECTOR, builder.and_(a, b))
            rows = builder.shl(bits, shifts)
            builder.store(builder.add(builder.load(total), rows), total)
    return [builder.load(total) for total in totals]


def _count_both(doublings: np.ndarray, a: int, b: int) -> int:
    shared = _words(doublings, a) & _words(doublings, b)
    return int((np.bitwise_count(shared) << doublings).sum())


@machine_code(_count_both)
def count_both(_typing: Any, doublings: Any, _a: Any, _b: Any) -> Any:
    """The weight of the rows that are in both of two sets."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        shifts, a, b = arguments
        shifts = context.make_array(doublings)(context, builder, shifts)
        (total,) = _count_pairs(builder, shifts, [a], [b])
        return _call(builder, "vector.reduce.add", _WORD, total)

    return numba.int64(doublings, numba.int64, numba.int64), generate


def _intersect(doublings: np.ndarray, a: int, b: int, both: int) -> bool:
    shared = _words(doublings, both)
    shared[:] = _words(doublings, a) & _words(doublings, b)
    return bool(shared.any())


@machine_code(_intersect)
def intersect(_typing: Any, doublings: Any, _a: Any, _b: Any, _both: Any) -> Any:
    """Write the rows of two sets to a third, and say whether there are any."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        shifts, *addresses = arguments
        words = context.make_array(doublings)(context, builder, shifts).nitems
        sets = _as_vectors(builder, addresses)
        seen = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
        with cgutils.for_range(builder, builder.udiv(words, _WORD(LANES))) as loop:
            a, b, both = (builder.gep(start, [loop.index]) for start in sets)
            shared = builder.and_(builder.load(a, align=8), builder.load(b, align=8))
            builder.store(shared, both, align=8)
            builder.store(builder.or_(builder.load(seen), shared), seen)
        rows = _call(builder, "vector.reduce.or", _WORD, builder.load(seen))
        return builder.icmp_unsigned("!=", rows, _WORD(0))

    return numba.boolean(doublings, numba.int64, numba.int64, numba.int64), generate


def _sum_each(builder: Any, vectors: list[Any]) -> list[Any]:
    """Code for fewer vectors, each of whose lanes holds the sum of one of these, in order."""
    indices = ir.VectorType(ir.IntType(32), LANES)
    even_lanes = ir.Constant(indices, list(range(0, 2 * LANES, 2)))
    odd_lanes = ir.Constant(indices, list(range(1, 2 * LANES, 2)))
    wanted = len(vectors) // LANES
    while len(vectors) > wanted:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = []
        for a, b in pairs:
            even = builder.shuffle_vector(a, b, even_lanes)
            odd = builder.shuffle_vector(a, b, odd_lanes)
            vectors.append(builder.add(even, odd))
    return vectors


def _tile_counter(width: int) -> Callable[..., None]:
    """A function of (doublings, sets, i, j, out, offset) that counts a tile of pairs of sets.

    It pairs the `TILE` addresses from sets[i] on with the `width` from sets[j] on, and reads each
    set once for all its pairs. The counts go to `out` from `offset` on, by j and then by i.
    """

    def in_python(doublings: Any, sets: Any, i: int, j: int, out: Any, offset: int) -> None:
        pairs = itertools.product(sets[j : j + width], sets[i : i + TILE])
        out[offset : offset + TILE * width] = [_count_both(doublings, a, b) for a, b in pairs]

    def define(
        _typing: Any, doublings: Any, sets: Any, _i: Any, _j: Any, out: Any, _offset: Any
    ) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            shifts, addresses, i, j, results, offset = arguments
            shifts = context.make_array(doublings)(context, builder, shifts)
            addresses = context.make_array(sets)(context, builder, addresses).data
            results = context.make_array(out)(context, builder, results).data

            def sets_from(start: Any, count: int) -> list[Any]:
                places = [builder.add(start, _WORD(step)) for step in range(count)]
                return [builder.load(builder.gep(addresses, [place])) for place in places]

            totals = _count_pairs(builder, shifts, sets_from(j, width), sets_from(i, TILE))
            target = builder.bitcast(builder.gep(results, [offset]), _VECTOR.as_pointer())
            for place, sums in enumerate(_sum_each(builder, totals)):
                builder.store(sums, builder.gep(target, [_WORD(place)]), align=8)

        return numba.void(doublings, sets, numba.int64, numba.int64, out, numba.int64), generate

    return machine_code(in_python)(define)


count_tile = _tile_counter(TILE)
count_half_tile = _tile_counter(TILE // 2)


def _equal_bits(codes: np.ndarray, start: int, code: int) -> np.uint64:
    equal = codes[start : start + WORD_BITS] == code
    return np.packbits(equal, bitorder="little").view(np.uint64)[0]


@machine_code(_equal_bits)
def equal_bits(_typing: Any, codes: Any, _start: Any, _code: Any) -> Any:
    """A word whose bits say which of 64 codes, from codes[start] on, are this one."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        column, start, code = arguments
        kind = ir.VectorType(ir.IntType(16), WORD_BITS)
        first_cell = builder.gep(context.make_array(codes)(context, builder, column).data, [start])
        cells = builder.load(builder.bitcast(first_cell, kind.as_pointer()), align=2)
        in_first_lane = builder.insert_element(ir.Constant(kind, None), code, _WORD(0))
        all_from_first = ir.Constant(ir.VectorType(ir.IntType(32), WORD_BITS), None)
        in_every_lane = builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first)
        return builder.bitcast(builder.icmp_unsigned("==", cells, in_every_lane), _WORD)

    return numba.uint64(codes, numba.int64, numba.uint16), generate
