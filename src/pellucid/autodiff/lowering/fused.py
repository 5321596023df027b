"""The fused operators that onnxruntime's optimisers leave in a saved model, taken apart again."""

from collections.abc import Sequence

from pellucid.autodiff.arrays import plus, swap
from pellucid.autodiff.lowering.call import Call, Lowering
from pellucid.autodiff.lowering.standard import rms_norm
from pellucid.autodiff.lowering.windows import conv
from pellucid.autodiff.tensor import Tensor, constant, op


def _activated(y: Tensor, activation: str | None, parameters: Sequence[float]) -> Tensor:
    if activation == "Clip":
        return op("Clip", y, *parameters)
    named = dict(zip(("alpha", "beta"), parameters, strict=False))
    if activation == "HardSwish":
        named = {}
    return op(activation, y, **named) if activation else y


def fused_conv(call: Call) -> Tensor:
    y = plus(conv(call), call.optional(3))
    return _activated(y, call.get("activation"), call.get("activation_params", []))


def _gemm(call: Call) -> Tensor:
    plain = {k: v for k, v in call.attributes.items() if not k.startswith("activation")}
    extra = {k.removeprefix("activation_"): v for k, v in call.attributes.items() if "_" in k}
    return op(call.get("activation", "Identity"), op("Gemm", *call.inputs, **plain), **extra)


def _matmul(call: Call) -> Tensor:
    def operand(x: Tensor, letter: str) -> Tensor:
        if call.get(f"transBatch{letter}"):
            x = x.transpose(*range(1, x.ndim - 1), 0, x.ndim - 1)
        return swap(x) if call.get(f"trans{letter}") and x.ndim > 1 else x

    return (operand(call[0], "A") @ operand(call[1], "B")) * call.get("alpha", 1.0)


def _skip_layer_norm(call: Call) -> Sequence[Tensor]:
    x = plus(call[0], call[1], call.optional(4))
    y = op("LayerNormalization", x, call[2], call.optional(3), epsilon=call.get("epsilon", 1e-12))
    return [y, constant(0.0), constant(0.0), x]  # The statistics between are for training.


def _skip_rms_norm(call: Call) -> Sequence[Tensor]:
    x = plus(call[0], call[1], call.optional(3))
    call.attributes.setdefault("epsilon", 1e-12)
    return [rms_norm(x, call[2], call), constant(0.0), constant(0.0), x]


def _attend(call: Call, qkv: Sequence[Tensor], bias: Tensor | None) -> Tensor:
    if call.get("unidirectional") or call.get("do_rotary") or qkv[0].ndim != 3:
        raise NotImplementedError("it is causal, rotary or packed, as only language models are")
    q, k, v = (
        x if x.ndim == 4 else swap(x.reshape(*x.shape[:2], call.get("num_heads"), -1), 1, 2)
        for x in qkv
    )
    scores = (q * (call.get("scale") or q.shape[-1] ** -0.5)) @ swap(k)
    mixed = op("Softmax", plus(scores, bias), axis=-1) @ v
    return swap(mixed, 1, 2).reshape(*qkv[0].shape[:2], -1)


def _thirds(x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    return [x.slice(-1, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(3)]


def _refuse_masks(call: Call, *positions: int) -> None:
    if any(call.optional(position) for position in positions):
        raise NotImplementedError("it has a padding mask or a cache; use the unoptimised model")


def _attention(call: Call) -> Tensor:
    _refuse_masks(call, 3, 4)
    projected = plus(call[0] @ call[1], call.optional(2))
    sizes = call.get("qkv_hidden_sizes") or [projected.shape[-1] // 3] * 3
    return _attend(call, _thirds(projected, sizes), call.optional(5))


def _multi_head_attention(call: Call) -> Tensor:
    _refuse_masks(call, 4, 6, 7)
    qkv = [call[0], call[1], call[2]]
    if bias := call.optional(3):
        biases = _thirds(bias, [x.shape[-1] for x in qkv])
        qkv = [x + part for x, part in zip(qkv, biases, strict=True)]
    return _attend(call, qkv, call.optional(5))


def _quick_gelu(call: Call) -> Tensor:
    x, alpha = call[0], call.get("alpha", 1.702)
    return x * op("Sigmoid", x if alpha == 1 else x * alpha)


LOWERINGS: dict[str, Lowering] = {
    "SimplifiedLayerNormalization": lambda call: rms_norm(call[0], call[1], call),
    "com.microsoft.FusedConv": fused_conv,
    "com.microsoft.FusedGemm": _gemm,
    "com.microsoft.FusedMatMul": _matmul,
    "com.microsoft.TransposeMatMul": _matmul,
    "com.microsoft.Gelu": lambda call: op("Gelu", call[0]),
    "com.microsoft.BiasGelu": lambda call: op("Gelu", call[0] + call[1]),
    "com.microsoft.FastGelu": lambda call: op("Gelu", plus(*call.operands), approximate="tanh"),
    "com.microsoft.QuickGelu": _quick_gelu,
    "com.microsoft.SkipLayerNormalization": _skip_layer_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_rms_norm,
    "com.microsoft.Attention": _attention,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
}
