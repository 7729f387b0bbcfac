"""Four floats that compiled code treats as one number, and a hint to the processor's cache.

Each operation is IEEE's own on each of the four, and none mixes them. So the bits are those of
four plain floats, however wide a processor's registers are.
"""

# mypy: allow-untyped-calls
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 4
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)

Quad = Any  # takes +, − and ×, also with a float
_intrinsic: Callable[[Any], Any] = intrinsic


class _QuadType(types.Type):
    pass


_QUAD = _QuadType("Quad")
register_model(_QuadType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    """Of the element that the first two arguments name: an array, and a tuple of indices.

    Under NUMBA_BOUNDSCHECK, all four elements of a vector must be inside the array's row.
    """
    kind, index_kinds = signature.args[:2]
    indices = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    places = [context.cast(builder, *each, types.intp) for each in indices]
    array = context.make_array(kind)(context, builder, values[0])
    if context.enable_boundscheck and target == _VECTOR:
        last = [*places[:-1], builder.add(places[-1], places[-1].type(WIDTH - 1))]
        for each in (places, last):
            cgutils.get_item_pointer(context, builder, kind, array, each, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, places)
    return builder.bitcast(pointer, target.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The element at this tuple of indices, and the three after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _VECTOR), align=8)

    return _QUAD(array, index), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, quad: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _VECTOR), align=8)

    return types.void(array, index, quad), emit


@_intrinsic
def where_positive(_: Any, test: Any, chosen: Any, other: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        test, chosen, other = (_spread(builder, each) for each in values)
        return builder.select(builder.fcmp_ordered(">", test, _VECTOR(None)), chosen, other)

    return _QUAD(test, chosen, other), emit


@_intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        left, right = (_spread(builder, each) for each in values)
        return builder.select(builder.fcmp_ordered("<", left, right), left, right)

    return _QUAD(left, right), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch an element that will soon be needed. It changes no result."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature, values, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # read, keep, data

    return types.void(array, index), emit


def _define(instruction: str, *operators: Any) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*(_spread(builder, each) for each in values))

        return _QUAD(*(each if each == _QUAD else types.float64 for each in (left, right))), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if _QUAD in (left, right) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
