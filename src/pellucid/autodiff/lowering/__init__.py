"""Rewrites of a file's operators by the fewer that have gradient rules."""

import contextlib
from collections.abc import Sequence

from pellucid.autodiff import runtime
from pellucid.autodiff.lowering import (
    blocked,
    fused,
    quantized,
    recurrent,
    sampling,
    sequences,
    standard,
    windows,
)
from pellucid.autodiff.lowering.call import Call, Lowering, widened
from pellucid.autodiff.lowering.opsets import upgrade
from pellucid.autodiff.rules import RULES, STEPWISE
from pellucid.autodiff.tensor import Tensor

__all__ = ["FAMILIES", "LOWERINGS", "Call", "lower", "needs_expanding", "upgrade", "widened"]

FAMILIES: dict[str, dict[str, Lowering]] = {
    "Standard": standard.LOWERINGS,
    "Convolution and pooling": windows.LOWERINGS,
    "Sampling": sampling.LOWERINGS,
    "Recurrent": recurrent.LOWERINGS,
    "Lists": sequences.LOWERINGS,
    "Quantised": quantized.LOWERINGS,
    "Fused by onnxruntime": fused.LOWERINGS,
    "Laid out by onnxruntime": blocked.LOWERINGS,
}

LOWERINGS = {name: rewrite for family in FAMILIES.values() for name, rewrite in family.items()}

_KEPT = {*RULES, *STEPWISE, *LOWERINGS, "GreaterOrEqual", "LessOrEqual"}


def needs_expanding(call: Call) -> bool:
    """Whether to replace a standard operator by its definition, if it has one."""
    return call.operator not in _KEPT or (call.operator == "LayerNormalization" and call.count > 1)


def lower(call: Call) -> Sequence[Tensor]:
    if call.operator in LOWERINGS:
        results = LOWERINGS[call.operator](call)
        return [results] if isinstance(results, Tensor) else results
    quantized.match_types(call)
    outputs = call.unchanged()
    if runtime.schema(call.operator) is None and all(x.is_static for x in call.operands):
        # An operator of onnxruntime's own can still be run, before the part to differentiate.
        with contextlib.suppress(ValueError, AttributeError):
            given = [tensor.spec if tensor else None for tensor in call.inputs]
            values = runtime.run(call.operator, given, call.count, call.attributes)
            outputs[0].node.specs = [runtime.Spec(v.dtype, v.shape) for v in values]
    return outputs
