"""Reverse-mode differentiation from ONNX to ONNX. docs/operators.md is the manual."""

from pellucid.autodiff.backward import gradient, vjp
from pellucid.autodiff.canonical import Graph, canonical
from pellucid.autodiff.runtime import OPSET
from pellucid.autodiff.tensor import (
    Node,
    Tensor,
    constant,
    op,
    placeholder,
    stop_gradient,
    substitute,
    walk,
)
from pellucid.autodiff.tuning import tuned
from pellucid.autodiff.writing import is_straight_through, save_model, to_model

__all__ = [
    "OPSET",
    "Graph",
    "Node",
    "Tensor",
    "canonical",
    "constant",
    "gradient",
    "is_straight_through",
    "op",
    "placeholder",
    "save_model",
    "stop_gradient",
    "substitute",
    "to_model",
    "tuned",
    "vjp",
    "walk",
]
