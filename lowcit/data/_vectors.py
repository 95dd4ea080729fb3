"""Counting the rows that bit sets share, eight words at a time.

LLVM's own vectoriser leaves up to 31 words to a scalar loop, which on most tables is half the work.
The sets are contiguous, and a bit of word w counts 2 ** doublings[w].
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from lowcit.support.jit import machine_code

LANES = 8
"""Every bit set has a multiple of this many words."""


def _counter(*groups: tuple[int, ...], into: int | None = None) -> Callable[..., Any]:
    """Code that counts, in one pass, the intersection of each group of the arguments.

    The doublings come first. The first intersection is also written `into` an argument.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        vector = ir.VectorType(word, LANES)
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

        def call(name: str, result: ir.Type, value: Any) -> Any:
            kind, name = ir.FunctionType(result, [vector]), f"llvm.{name}.v{LANES}i64"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

        starts = [builder.bitcast(array.data, vector.as_pointer()) for array in arrays]
        totals = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in groups]
        with cgutils.for_range(builder, builder.udiv(arrays[0].nitems, word(LANES))) as loop:
            places = [builder.gep(start, [loop.index]) for start in starts]
            words = [builder.load(place, align=8) for place in places[:into]]
            for total, group in zip(totals, groups, strict=True):
                shared = reduce(builder.and_, (words[at] for at in group))
                if into is not None:
                    builder.store(shared, places[into], align=8)
                rows = builder.shl(call("ctpop", vector, shared), words[0])
                builder.store(builder.add(builder.load(total), rows), total)
        sums = [call("vector.reduce.add", word, builder.load(total)) for total in totals]
        return context.make_tuple(builder, signature.return_type, sums) if sums[1:] else sums[0]

    return generate


def _count(doublings: np.ndarray, *sets: np.ndarray) -> int:
    return int((np.bitwise_count(reduce(np.bitwise_and, sets)) << doublings).sum())


@machine_code(_count)
def count_both(_typing: Any, doublings: Any, a: Any, b: Any) -> Any:
    return numba.int64(doublings, a, b), _counter((1, 2))


@machine_code(lambda doublings, a, b, both: _count(doublings, np.bitwise_and(a, b, out=both)))
def intersect(_typing: Any, doublings: Any, a: Any, b: Any, both: Any) -> Any:
    """As `count_both`, with those rows written to `both`."""
    return numba.int64(doublings, a, b, both), _counter((1, 2), into=3)


@machine_code(_count)
def count_all_three(_typing: Any, doublings: Any, a: Any, b: Any, c: Any) -> Any:
    return numba.int64(doublings, a, b, c), _counter((1, 2, 3))


@machine_code(
    lambda doublings, within, a, b: [_count(doublings, within, rows) for rows in (a, b, a & b)]
)
def count_two_by_two(_typing: Any, doublings: Any, within: Any, a: Any, b: Any) -> Any:
    """Of the rows `within`, those in a, those in b, and those in both."""
    signature = numba.types.UniTuple(numba.int64, 3)(doublings, within, a, b)
    return signature, _counter((1, 2), (1, 3), (1, 2, 3))


@machine_code(
    lambda doublings, within, *sets: [
        _count(doublings, within, a, b) for a in sets[:2] for b in sets[2:]
    ]
)
def count_tile(_typing: Any, doublings: Any, within: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Of the rows `within`, those in a and c, a and d, b and c, and b and d.

    Counting waits on memory, and this reads six sets where four counts would read sixteen.
    """
    signature = numba.types.UniTuple(numba.int64, 4)(doublings, within, a, b, c, d)
    return signature, _counter((1, 2, 4), (1, 2, 5), (1, 3, 4), (1, 3, 5))
