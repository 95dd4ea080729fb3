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
TILE = 4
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
