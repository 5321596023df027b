"""A node of a file, on its way to becoming tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pellucid.autodiff.tensor import HasInputs, Tensor, apply


@dataclass
class Call(HasInputs):
    """Index it for a required input. `count` is the number of outputs that are named."""

    operator: str
    inputs: list[Tensor | None]
    attributes: dict[str, Any]
    count: int = 1

    def __getitem__(self, index: int) -> Tensor:
        if (tensor := self.optional(index)) is None:
            raise ValueError(f"its input {index} is missing")
        return tensor

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def unchanged(self) -> tuple[Tensor, ...]:
        return apply(self.operator, self.inputs, self.attributes, self.count)


Lowering = Callable[[Call], Tensor | Sequence[Tensor]]


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that values of `dtype` are computed in."""
    return np.dtype(np.float32) if "float" in dtype.name else dtype
