"""Reaching the scores behind a graph's last softmax, sigmoid, argmax or choice of boxes."""

from typing import Any

import onnx
from onnx import helper, inliner

from pellucid.errors import UnsupportedError
from pellucid.vision import Model
from pellucid.vision.network import TRANSPARENT_OPS

_ACTIVATIONS = {"Softmax", "LogSoftmax", "Sigmoid", "Exp"}
_QUANTIZED_ACTIVATIONS = {"QLinearSoftmax", "QLinearSigmoid"}
# After the activation, these suit probabilities and would distort logits.
_ON_PROBABILITIES = {"QuantizeLinear", "DequantizeLinear", "Clip", "Log", "Div"}
_SELECTIONS = {"NonMaxSuppression", "NonZero", "TopK"}
CANDIDATES = "pellucid/candidates"


def hides_scores(model: Model) -> bool:
    card = model.card
    if card.task == "detect":
        return not _SELECTIONS.isdisjoint(model.network.operators)
    return card.final_op != "none" or (card.task == "segment" and card.classes == 0)


def logit_proto(model: Model) -> onnx.ModelProto:
    """The model's graph, in which the card's output holds logits.

    A detector that chooses its own boxes gets more outputs, named from CANDIDATES: all that it
    chooses among.
    """
    proto, card = model.proto(), model.card
    if not hides_scores(model):
        return proto
    graph = (proto := inliner.inline_local_functions(proto) if proto.functions else proto).graph
    if card.task == "detect":
        _expose_candidates(graph)
        return proto
    producers = {name: node for node in graph.node for name in node.output}
    tail = [producers[card.output]]
    while (
        tail[-1].op_type in TRANSPARENT_OPS | _ON_PROBABILITIES and tail[-1].input[0] in producers
    ):
        tail.append(producers[tail[-1].input[0]])
    last = tail[-1]

    if last.op_type == "ArgMax":
        axis = next((each.i for each in last.attribute if each.name == "axis"), 0) % 4
        order = [0, *(other for other in (1, 2, 3) if other != axis)]
        order.insert(1 if card.output_layout == "NCHW" else 3, axis)
        _replace(tail[0], "Transpose", last.input[:1], perm=order)
    elif last.op_type in _ACTIVATIONS | _QUANTIZED_ACTIVATIONS:
        for node in tail:
            if node.op_type in _QUANTIZED_ACTIVATIONS:
                _replace(node, "DequantizeLinear", node.input[:3])
            elif node.op_type in _ACTIVATIONS | _ON_PROBABILITIES:
                _replace(node, "Identity", node.input[:1])
    else:
        raise UnsupportedError(
            f"The model's scores cannot be found behind its last step, {last.op_type}. Export it "
            "so that it ends in its logits, or correct `final_op` in its card."
        )
    del graph.value_info[:]
    next(output for output in graph.output if output.name == card.output).ClearField("type")
    return proto


def _expose_candidates(graph: onnx.GraphProto) -> None:
    made, chosen, candidates = set[str](), set[str](), list[str]()
    for node in graph.node:
        if node.op_type in _SELECTIONS or not chosen.isdisjoint(node.input):
            chosen.update(node.output)
            candidates += [name for name in node.input if name in made]
        elif node.op_type != "Constant":
            made.update(filter(None, node.output))
    for number, name in enumerate(dict.fromkeys(candidates)):
        graph.node.append(helper.make_node("Identity", [name], [f"{CANDIDATES}{number}"]))
        graph.output.add(name=f"{CANDIDATES}{number}")


def _replace(node: onnx.NodeProto, operator: str, inputs: list[str], **attributes: Any) -> None:
    node.CopyFrom(helper.make_node(operator, inputs, list(node.output), node.name, **attributes))
