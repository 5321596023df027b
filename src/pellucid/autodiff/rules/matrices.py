"""Matrix products."""

import string

from pellucid.autodiff.arrays import expand_like, reshape_like, swap
from pellucid.autodiff.rules.rule import Rule, broadcasting, unbroadcast
from pellucid.autodiff.tensor import Node, Tensor, op


def _times_transposed(g: Tensor, b: Tensor) -> Tensor:
    if b.value is None or b.ndim != 2 or not g.is_static:
        return g @ swap(b)
    # The file then holds each weight once, and onnxruntime packs it when it loads.
    return op("Gemm", g.reshape(-1, g.shape[-1]), b, transB=1).reshape(*g.shape[:-1], -1)


def _matmul(node: Node, g: Tensor, index: int) -> Tensor:
    a, b = node.operands
    if b.ndim == 1:
        b, g = b.reshape(-1, 1), op("Unsqueeze", g, [-1])
    if a.ndim == 1:
        a, g = a.reshape(1, -1), op("Unsqueeze", g, [-2])
    part = unbroadcast(swap(a) @ g, b) if index else unbroadcast(_times_transposed(g, b), a)
    return reshape_like(part, node.operands[index])


def _gemm_a(node: Node, g: Tensor) -> Tensor:
    get = node.attributes.get
    part = op("Gemm", g, node.operands[1], transB=1 - get("transB", 0), alpha=get("alpha", 1.0))
    return swap(part) if get("transA") else part


def _gemm_b(node: Node, g: Tensor) -> Tensor:
    get = node.attributes.get
    part = op("Gemm", node.operands[0], g, transA=1 - get("transA", 0), alpha=get("alpha", 1.0))
    return swap(part) if get("transB") else part


def _subscripts(node: Node) -> tuple[list[str], str]:
    """An equation's terms and result, with letters in place of any ellipsis."""
    equation = node.attributes["equation"].replace(" ", "")
    left, arrow, result = equation.partition("->")
    if not arrow:
        once = sorted(c for c in left if c.isalpha() and left.count(c) == 1)
        result = "..." + "".join(once)
    spare = "".join(c for c in string.ascii_letters if c not in equation)

    def spelled(term: str, x: Tensor) -> str:
        return term.replace("...", spare[: x.ndim - len(term) + 3][::-1])

    terms = [spelled(term, x) for term, x in zip(left.split(","), node.operands, strict=True)]
    return terms, spelled(result, node.output)


def _einsum(node: Node, g: Tensor, index: int) -> Tensor:
    terms, result = _subscripts(node)
    others = node.operands
    own, x = terms.pop(index), others.pop(index)
    if len(set(own)) != len(own):
        raise NotImplementedError("its equation takes a diagonal")
    shared = [c for c in own if c in result + "".join(terms)]
    part = op("Einsum", g, *others, equation=f"{','.join([result, *terms])}->{''.join(shared)}")
    if summed := [axis for axis, c in enumerate(own) if c not in shared]:
        part = op("Unsqueeze", part, summed)
    repeated = [axis for axis, n in enumerate(x.shape) if n == 1 != part.shape[axis]]
    return expand_like(part.sum(repeated, keepdims=True), x)


RULES: dict[str, Rule] = {
    "MatMul": _matmul,
    "Gemm": broadcasting(_gemm_a, _gemm_b, lambda node, g: g * node.attributes.get("beta", 1.0)),
    "Einsum": _einsum,
}
