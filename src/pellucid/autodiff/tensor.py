"""Tensors as immutable expressions. Each knows its shape, and constants fold as they are made."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pellucid.autodiff import runtime
from pellucid.autodiff.runtime import UNKNOWN, Array, Shape, Spec
from pellucid.errors import InvalidInputError, UnsupportedError

MARKERS = {
    "StopGradient": "Identity",
    "StraightThroughRound": "Round",
    "StraightThroughClip": "Clip",
}
"""Operators of ours that are written as a standard one, but have another gradient."""

# A few bytes of a file can ask for any amount of memory, so these are left to run time if large.
_GROWING = ("Expand", "ConstantOfShape", "Tile", "Range", "Pad", "Resize", "OneHot", "EyeLike")
_MOST_GROWN_ELEMENTS = 1 << 20


class HasInputs:
    """An operator's inputs, among which an optional one that is left out is None."""

    __slots__ = ()
    inputs: Sequence[Tensor | None]

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are present."""
        return [tensor for tensor in self.inputs if tensor is not None]

    def optional(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None


@dataclass(eq=False, repr=False, slots=True)
class Node(HasInputs):
    """One use of an operator. Leaves have the operator "Input" or "Constant"."""

    op: str
    inputs: tuple[Tensor | None, ...]
    attributes: dict[str, Any]
    specs: Sequence[Spec]
    names: dict[int, str] = field(default_factory=dict)
    name: str = ""

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        # Made on demand: with no reference cycle, weights are freed as soon as a graph is.
        return tuple(Tensor(self, index) for index in range(len(self.specs)))

    @property
    def output(self) -> Tensor:
        return Tensor(self, 0)

    def __repr__(self) -> str:
        return f"{self.op} (node {self.name or self.output.name or 'unnamed'!r})"


@dataclass(frozen=True, repr=False, slots=True)
class Tensor:
    """One output of a node."""

    node: Node
    index: int = 0

    __array_ufunc__ = None  # `array * tensor` comes to __rmul__.

    @property
    def name(self) -> str:
        return self.node.names.get(self.index, "")

    @property
    def spec(self) -> Spec:
        return self.node.specs[self.index]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    @property
    def value(self) -> Array | None:
        return self.spec.value

    @property
    def shape(self) -> Shape:
        if (shape := self.spec.shape) is None:
            cause = next(n for n in walk([self]) if any(s.shape is None for s in n.specs))
            raise UnsupportedError(
                f"The shape that {cause} gives is not known before the model runs. "
                "Export the model without that operator, or use a tensor that comes before it."
            )
        return shape

    @property
    def is_static(self) -> bool:
        return self.spec.shape is not None and UNKNOWN not in self.spec.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.is_static else UNKNOWN

    def reshape(self, *shape: int) -> Tensor:
        return self if shape == self.spec.shape else op("Reshape", self, shape)

    def transpose(self, *perm: int) -> Tensor:
        return self if list(perm) == sorted(perm) else op("Transpose", self, perm=list(perm))

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
        if (start, stop, step) == (0, self.shape[axis], 1):
            return self
        return op("Slice", self, [start], [stop], [axis], [step])

    def sum(self, axes: Iterable[int] | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceSum", axes, keepdims)

    def mean(self, axes: Iterable[int] | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMean", axes, keepdims)

    def _reduce(self, operator: str, axes: Iterable[int] | None, keepdims: bool) -> Tensor:
        axes = list(range(self.ndim) if axes is None else axes)
        return op(operator, self, axes, keepdims=int(keepdims)) if axes else self

    def __add__(self, other: Operand) -> Tensor:
        return op("Add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return op("Sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return op("Sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return op("Mul", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return op("Div", other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return op("MatMul", self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return op("MatMul", other, self)

    def __neg__(self) -> Tensor:
        return op("Neg", self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"Tensor({self.name or self.node.op!r}, {self.dtype}, {self.spec.shape})"


Operand = Tensor | Array | np.number[Any] | float | Sequence[float]


def constant(value: Any, dtype: Any = None) -> Tensor:
    """A constant. Floating-point values become float32 unless `dtype` says otherwise."""
    array = np.asarray(value, dtype)
    if dtype is None and array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
    return Node("Constant", (), {}, [Spec.of(array)]).output


def placeholder(name: str, shape: Iterable[int], dtype: Any = np.float32) -> Tensor:
    """An input of the model that is being built."""
    spec = Spec(np.dtype(dtype), tuple(map(int, shape)))
    return Node("Input", (), {}, [spec], {0: name}, name).output


def op(operator: str, *inputs: Operand | None, **attributes: Any) -> Tensor:
    """The first output of an ONNX operator. Numbers and arrays take the type it needs."""
    return apply(operator, inputs, attributes)[0]


def apply(
    operator: str,
    inputs: Sequence[Operand | None],
    attributes: Mapping[str, Any],
    count: int = 1,
    fold: bool = True,
) -> tuple[Tensor, ...]:
    """The first `count` outputs of an operator. Raises ValueError if the inputs do not fit."""
    standard = MARKERS.get(operator, operator)
    tensors = _as_tensors(standard, inputs)
    given = [tensor.spec if tensor else None for tensor in tensors]
    specs = runtime.infer(standard, given, count, attributes)
    node = Node(operator, tensors, dict(attributes), specs)
    if standard == "Reshape":  # ONNX's inference does not compare the sizes.
        x, y = node.operands[0], node.output
        if x.is_static and y.is_static and x.size != y.size:
            raise ValueError(f"{x.shape} cannot be reshaped to {y.shape}")
    if fold and _folds(node):
        return tuple(
            constant(v, v.dtype) for v in runtime.evaluate(standard, given, specs, attributes)
        )
    return node.outputs


def _folds(node: Node) -> bool:
    return (
        all(tensor.value is not None for tensor in node.operands)
        and all(spec.shape is not None for spec in node.specs)
        and not (node.op in _GROWING and node.output.size > _MOST_GROWN_ELEMENTS)
    )


def _as_tensors(operator: str, inputs: Sequence[Operand | None]) -> tuple[Tensor | None, ...]:
    found = runtime.schema(operator)
    formal = [parameter.type_str for parameter in found.inputs] if found else []
    kinds = formal[: len(inputs)] + (formal[-1:] or [""]) * (len(inputs) - len(formal))
    dtypes: dict[str, Any] = {"tensor(int64)": np.int64, "tensor(float)": np.float32}
    for kind, given in zip(kinds, inputs, strict=True):
        if isinstance(given, Tensor):
            dtypes.setdefault(kind, given.dtype)
    return tuple(
        given if given is None or isinstance(given, Tensor) else constant(given, dtypes.get(kind))
        for kind, given in zip(kinds, inputs, strict=True)
    )


def stop_gradient(tensor: Tensor) -> Tensor:
    """The same values, treated as constants when differentiating."""
    return op("StopGradient", tensor)


def walk(tensors: Iterable[Tensor]) -> list[Node]:
    """Every node that `tensors` depend on, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(tensor.node, False) for tensor in reversed(list(tensors))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((tensor.node, False) for tensor in reversed(node.operands))
    return order


def rewrite(tensors: Sequence[Tensor], replace: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
    """Rebuild from the inputs up. `replace` gets a tensor and its rebuilt self, and picks."""
    new: dict[Tensor, Tensor] = {}
    for node in walk(tensors):
        rebuilt = _with_inputs(node, tuple(x and new[x] for x in node.inputs))
        new.update({old: replace(old, x) for old, x in zip(node.outputs, rebuilt, strict=True)})
    return [new[tensor] for tensor in tensors]


def _with_inputs(node: Node, inputs: tuple[Tensor | None, ...]) -> tuple[Tensor, ...]:
    changed = [
        (old, x) for old, x in zip(node.inputs, inputs, strict=True) if old and x and old != x
    ]
    if not changed:
        return node.outputs
    if all(x.value is None and x.spec[:2] == old.spec[:2] for old, x in changed):
        return dataclasses.replace(node, inputs=inputs).outputs
    try:
        return apply(node.op, inputs, node.attributes, len(node.specs))
    except ValueError as error:
        raise InvalidInputError(f"{node} cannot take its new inputs: {error}") from None


def substitute(tensors: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """`tensors`, computed with some of the tensors they depend on replaced."""
    return rewrite(tensors, lambda original, rebuilt: replacements.get(original, rebuilt))
