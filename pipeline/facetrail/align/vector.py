"""The inner loops that numba cannot vectorise by itself, as generic LLVM vector operations.

LLVM picks the instructions for the processor at hand. Arrays are flat, and no bounds are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from facetrail.model.parameters import BINS, CANVAS_STEP, CHANNEL_STEP

# A placed feature is a row of int32: its boxes' eight corners as offsets into the integral images, then these.
PLACED_WEIGHT, PLACED_LOW, PLACED_SHIFT, PLACED_FIELDS = 8, 9, 10, 11
PIXEL_STEP = 6  # a convolution computes this many pixels at once, whose sums just fit the registers of AVX2

FLOAT = ir.FloatType()
BYTE, WORD, INDEX, ADDRESS = (ir.IntType(bits) for bits in (8, 16, 32, 64))


class _Emitter:
    """Shorthand for writing vector instructions on an intrinsic's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def load(self, pointer: Any, offset: Any, element: Any, lanes: int) -> Any:
        return self.builder.load(self.builder.gep(pointer, [offset]), typ=ir.VectorType(element, lanes), align=1)

    def store(self, vector: Any, pointer: Any, offset: Any) -> None:
        b = self.builder
        b.store(vector, b.bitcast(b.gep(pointer, [offset]), vector.type.as_pointer()), align=1)

    def pick(self, first: Any, second: Any, lanes: Any) -> Any:
        """Choose from the lanes of two vectors, numbered on from the first through the second."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(lanes))(list(lanes)))

    def splat(self, value: Any, lanes: int) -> Any:
        value = value if value.type == FLOAT else self.builder.trunc(value, WORD)
        one = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, INDEX(0))
        return self.pick(one, one, [0] * lanes)

    def join(self, vectors: list[Any]) -> Any:
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.pick(left, right, range(2 * left.type.count)) for left, right in pairs]
        return vectors[0]

    def look_up(self, table: Any, bins: Any) -> Any:
        """Written lane by lane, which LLVM recognises as one byte shuffle."""
        b, found = self.builder, table.type(None)
        for lane in map(INDEX, range(BINS)):
            found = b.insert_element(found, b.extract_element(table, b.extract_element(bins, lane)), lane)
        return found


def vote_adder(rows: int, columns: int) -> Any:
    """An intrinsic that adds one weak classifier's votes at rows x columns positions, from `at`, to `votes`."""
    lanes = rows * columns
    words = ir.VectorType(WORD, lanes)

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        e = _Emitter(context, b, signature, arguments)
        integrals, at, stride, features, tables, weak, votes = e.arguments
        feature = b.gep(features, [b.mul(weak, ADDRESS(PLACED_FIELDS))])
        fields = [b.sext(b.load(b.gep(feature, [INDEX(k)])), ADDRESS) for k in range(PLACED_FIELDS)]
        starts = [b.gep(integrals, [b.add(at, b.mul(stride, ADDRESS(row)))]) for row in range(rows)]

        def box_sums(corners: list[Any]) -> Any:
            by_row = ([e.load(start, corner, WORD, columns) for corner in corners] for start in starts)
            return e.join([b.sub(b.add(c[0], c[3]), b.add(c[1], c[2])) for c in by_row])

        weight, low, shift = (e.splat(field, lanes) for field in fields[PLACED_WEIGHT:])
        bins = b.ashr(b.sub(b.add(box_sums(fields[:4]), b.mul(box_sums(fields[4:8]), weight)), low), shift)
        for test, limit in (("<", words([0] * lanes)), (">", words([BINS - 1] * lanes))):
            bins = b.select(b.icmp_signed(test, bins, limit), limit, bins)
        bins = b.trunc(bins, ir.VectorType(BYTE, lanes))
        table = e.load(tables, b.mul(weak, ADDRESS(BINS)), BYTE, BINS)
        found = e.join([e.look_up(table, e.pick(bins, bins, range(k, k + BINS))) for k in range(0, lanes, BINS)])
        e.store(b.add(e.load(votes, INDEX(0), WORD, lanes), b.sext(found, words)), votes, INDEX(0))

    @intrinsic
    def add_votes(
        _: Any, integrals: Any, at: Any, stride: Any, features: Any, tables: Any, weak: Any, votes: Any
    ) -> Any:
        return types.void(integrals, at, stride, features, tables, weak, votes), emit

    return add_votes


def _integrate_step(_: Any, plane: Any, at: Any, carry: Any, integral: Any, above: Any, above_at: Any) -> Any:
    """Write the running sums of CANVAS_STEP pixels, plus `carry` and the row above; return the next carry."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        e = _Emitter(context, b, signature, arguments)
        plane, at, carry, integral, above, above_at = e.arguments
        words = ir.VectorType(WORD, CANVAS_STEP)
        sums = b.zext(e.load(plane, at, BYTE, CANVAS_STEP), words)
        for shift in (1, 2, 4, 8):
            sums = b.add(sums, e.pick(words(None), sums, range(CANVAS_STEP - shift, 2 * CANVAS_STEP - shift)))
        before = b.add(e.splat(carry, CANVAS_STEP), e.load(above, above_at, WORD, CANVAS_STEP))
        e.store(b.add(sums, before), integral, at)
        return b.add(carry, b.zext(b.extract_element(sums, INDEX(CANVAS_STEP - 1)), ADDRESS))

    return types.int64(plane, at, carry, integral, above, above_at), emit


integrate_step: Any = intrinsic(_integrate_step)


def _multiply_add(_: Any, inputs: Any, starts: Any, offsets: Any, weights: Any, sums: Any) -> Any:
    """Set `sums`, (PIXEL_STEP, CHANNEL_STEP), to the sum over i of inputs[start + offsets[i]] * weights[i]."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        e = _Emitter(context, b, signature, arguments)
        inputs, starts, offsets, weights, sums = e.arguments
        count = context.make_array(signature.args[2])(context, b, arguments[2]).nitems
        pixels = [b.gep(inputs, [b.load(b.gep(starts, [INDEX(k)]))]) for k in range(PIXEL_STEP)]
        totals = [cgutils.alloca_once_value(b, ir.VectorType(FLOAT, CHANNEL_STEP)(None)) for _ in pixels]
        with cgutils.for_range(b, count) as loop:
            offset = b.load(b.gep(offsets, [loop.index]))
            row = e.load(weights, b.mul(loop.index, ADDRESS(CHANNEL_STEP)), FLOAT, CHANNEL_STEP)
            for pixel, total in zip(pixels, totals, strict=True):
                product = b.fmul(e.splat(b.load(b.gep(pixel, [offset])), CHANNEL_STEP), row, flags=["contract"])
                b.store(b.fadd(b.load(total), product, flags=["contract"]), total)
        for k, total in enumerate(totals):
            e.store(b.load(total), sums, INDEX(k * CHANNEL_STEP))

    return types.void(inputs, starts, offsets, weights, sums), emit


multiply_add: Any = intrinsic(_multiply_add)
