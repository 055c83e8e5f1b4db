"""A Numba type for 16 lanes of float32, int32 or bool, which LLVM fits to whatever vectors a CPU has.

Scalars are spread over the lanes, and integers wrap at 32 bits. Nothing here checks bounds. LLVM does not
vectorise the rasteriser's loops by itself.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from renderers.raster import lanes

WIDTH = 16
I32 = ir.IntType(32)
ELEMENTS = {types.float32: ir.FloatType(), types.int32: I32, types.boolean: ir.IntType(1)}


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.llvm = dtype, ir.VectorType(ELEMENTS[dtype], WIDTH)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


FLOATS, INTS, MASK = map(Vector, ELEMENTS)


def _shuffle(builder: Any, one: Any, other: Any, order: Any) -> Any:
    return builder.shuffle_vector(one, other, INTS.llvm(list(order)))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """LLVM completes an intrinsic's name from the types."""
    kind = ir.FunctionType(result, [value.type for value in values])
    suffix = "".join(filter(str.isalnum, str(values[0].type)))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), values)


def _widest(kinds: Any) -> Vector:
    dtypes = [getattr(kind, "dtype", kind) for kind in kinds]
    if any(isinstance(dtype, types.Float) for dtype in dtypes):
        return FLOATS
    return INTS if any(isinstance(dtype, types.Integer) for dtype in dtypes) else MASK


def _spread(context: Any, builder: Any, value: Any, kind: Any, to: Vector) -> Any:
    if isinstance(kind, Vector):
        assert kind == to, f"{kind} is used as {to}; convert it"
        return value
    first = builder.insert_element(to.llvm(None), context.cast(builder, value, kind, to.dtype), I32(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _extend(function: Callable, count: int, result: Callable, generate: Callable) -> None:
    """Give a function of `count` arguments a meaning where any of them is a vector."""

    class Template(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            if len(kinds) == count and any(isinstance(kind, Vector) for kind in kinds):
                return result(kinds)(*map(types.unliteral, kinds))

    infer_global(function)(Template)
    for pattern in itertools.product((Vector, types.Number, types.Boolean, types.Array), repeat=count):
        if Vector in pattern:
            lower_builtin(function, *pattern)(generate)


def _lanewise(function: Callable, count: int, on_ints: Any, on_floats: Any = None, result: Any = None) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _widest(signature.args)
        values = [_spread(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True)]
        return (on_floats if kind == FLOATS else on_ints)(builder, *values)

    _extend(function, count, lambda kinds: result or _widest(kinds), generate)


def _fusable(name: str) -> Callable:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _compare(function: Callable, sign: str, choose: Callable | None = None) -> None:
    tests = (lambda b, x, y: b.icmp_signed(sign, x, y)), (lambda b, x, y: b.fcmp_ordered(sign, x, y))
    _lanewise(function, 2, *tests, result=MASK)
    if choose:
        _lanewise(choose, 2, *(lambda b, x, y, test=test: b.select(test(b, x, y), x, y) for test in tests))


def _pick(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds = MASK, signature.return_type, signature.return_type
    return builder.select(
        *(_spread(context, builder, *each) for each in zip(values, signature.args, kinds, strict=True))
    )


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _take(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data, taken = _data(context, builder, signature.args[0], values[0]), signature.return_type.llvm(None)
    for lane in map(I32, range(WIDTH)):
        index = builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t)
        taken = builder.insert_element(taken, builder.load(builder.gep(data, [index])), lane)
    return taken


def _mask_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), cgutils.intp_t)


_B = ir.IRBuilder
for _name in ("add", "sub", "mul"):
    for _prefix in ("", "i"):
        _lanewise(getattr(operator, _prefix + _name), 2, getattr(_B, _name), _fusable("f" + _name))
_lanewise(operator.truediv, 2, None, _B.fdiv)
_lanewise(operator.and_, 2, _B.and_)
_lanewise(operator.or_, 2, _B.or_)
_lanewise(operator.xor, 2, _B.xor)
_lanewise(operator.lshift, 2, _B.shl)
_lanewise(operator.rshift, 2, _B.ashr)
_compare(operator.lt, "<", min)
_compare(operator.gt, ">", max)
_compare(operator.ge, ">=")
_compare(operator.eq, "==")
_compare(operator.ne, "!=")
_lanewise(abs, 1, None, lambda b, x: _call(b, "fabs", x.type, x))
_lanewise(lanes.sqrt, 1, None, lambda b, x: _call(b, "sqrt", x.type, x))
_lanewise(lanes.ceil, 1, None, lambda b, x: _call(b, "ceil", x.type, x))
_lanewise(lanes.as_float, 1, lambda b, x: b.sitofp(x, FLOATS.llvm), result=FLOATS)
_lanewise(lanes.as_int, 1, None, lambda b, x: b.fptosi(x, INTS.llvm), INTS)
_lanewise(lanes.bits_of, 1, None, lambda b, x: b.bitcast(x, INTS.llvm), INTS)
_lanewise(lanes.anywhere, 1, lambda b, x: cgutils.is_true(b, _mask_bits(b, x)), result=types.boolean)
_extend(lanes.pick, 3, lambda kinds: _widest(kinds[1:]), _pick)
_extend(lanes.take, 2, lambda kinds: Vector(kinds[0].dtype), _take)


def _pointer(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    """To the vector at `array[at]`, the first two arguments."""
    data = _data(context, builder, signature.args[0], values[0])
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


@intrinsic
def lane_numbers(_: Any) -> Any:
    return INTS(), lambda *_: INTS.llvm(list(range(WIDTH)))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, signature.return_type.llvm), align=4)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _spread(context, builder, values[2], vector, Vector(array.dtype))
        builder.store(value, _pointer(context, builder, signature, values, value.type), align=4)

    return types.void(array, types.intp, vector), generate


def _compress(builder: Any, vector: Any, chosen: Any) -> Any:
    return _call(builder, "experimental.vector.compress", vector.type, vector, chosen, vector.type(ir.Undefined))


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _pointer(context, builder, signature, values, ir.IntType(8))
        _call(builder, "prefetch", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), generate


@intrinsic
def append(_: Any, array: Any, at: Any, vector: Any, chosen: Any) -> Any:
    """Store the chosen lanes at `array[at:]`, and return where they end. A whole vector is overwritten."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(
            _compress(builder, *values[2:]), _pointer(context, builder, signature, values, vector.llvm), align=4
        )
        return builder.add(values[1], builder.ctpop(_mask_bits(builder, values[3])))

    return types.intp(array, types.intp, vector, chosen), generate


@intrinsic
def least(_: Any, vector: Any) -> Any:
    return types.int32(INTS), lambda _, builder, __, values: _call(builder, "vector.reduce.smin", I32, *values)


def _unzip(builder: Any, vectors: list) -> list:
    """Of n vectors in a row, every nth lane from the first, from the second, and so on. For 16 it transposes."""
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [_shuffle(builder, *pair, range(odd, 2 * WIDTH, 2)) for odd in (0, 1) for pair in pairs]
    return vectors


@intrinsic
def load_fields(_: Any, array: Any, at: Any, fields: Any) -> Any:
    """16 records from `array[at:]`, as a vector for each member of the tuple `fields`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _pointer(context, builder, signature, values, Vector(array.dtype).llvm)
        vectors = [builder.load(builder.gep(first, [I32(index)]), align=4) for index in range(len(fields))]
        return context.make_tuple(builder, signature.return_type, _unzip(builder, vectors))

    return types.UniTuple(Vector(array.dtype), len(fields))(array, types.intp, fields), generate


@intrinsic
def store_rows(_: Any, table: Any, at: Any, columns: Any, chosen: Any) -> Any:
    """From `table[at]` on, write a row of 16 words for each chosen lane; 16 rows are overwritten. Bits are kept."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = _pointer(context, builder, signature, values, FLOATS.llvm)
        vectors = [builder.bitcast(column, FLOATS.llvm) for column in cgutils.unpack_tuple(builder, values[2])]
        vectors = [_compress(builder, vector, values[3]) for vector in vectors]
        for index, row in enumerate(_unzip(builder, vectors + [FLOATS.llvm(None)] * (WIDTH - len(vectors)))):
            builder.store(row, builder.gep(first, [I32(index)]), align=4)

    return types.void(table, types.intp, columns, chosen), generate


@intrinsic
def take_rows(_: Any, table: Any, rows: Any) -> Any:
    """The 16 columns of a row for each lane. It is several times quicker than a `take` for each column."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(_data(context, builder, table, values[0]), FLOATS.llvm.as_pointer())
        numbers = [builder.zext(builder.extract_element(values[1], I32(n)), cgutils.intp_t) for n in range(WIDTH)]
        vectors = [builder.load(builder.gep(first, [number]), align=4) for number in numbers]
        return context.make_tuple(builder, signature.return_type, _unzip(builder, vectors))

    return types.UniTuple(FLOATS, WIDTH)(table, INTS), generate
