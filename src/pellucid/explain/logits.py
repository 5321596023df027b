"""Undoing a graph's last softmax, sigmoid or argmax, which hides how sure the model is."""

import onnx
from onnx import helper, inliner

from pellucid.errors import UnsupportedError
from pellucid.vision import Card, Model
from pellucid.vision.network import TRANSPARENT_OPS

_ACTIVATIONS = {"Softmax", "LogSoftmax", "Sigmoid", "Exp"}
_QUANTIZED_ACTIVATIONS = {"QLinearSoftmax", "QLinearSigmoid"}
# After the activation, these suit probabilities and would distort logits.
_ON_PROBABILITIES = {"QuantizeLinear", "DequantizeLinear", "Clip", "Log", "Div"}


def hides_logits(card: Card) -> bool:
    return card.task != "detect" and (card.final_op != "none" or _picks_classes(card))


def logit_proto(model: Model) -> onnx.ModelProto:
    """The model's graph, in which the card's output holds logits."""
    proto, card = model.proto(), model.card
    if not hides_logits(card):
        return proto
    graph = (proto := inliner.inline_local_functions(proto) if proto.functions else proto).graph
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


def _picks_classes(card: Card) -> bool:
    return card.task == "segment" and card.classes == 0


def _replace(node: onnx.NodeProto, operator: str, inputs: list[str], **attributes: object) -> None:
    node.CopyFrom(helper.make_node(operator, inputs, list(node.output), node.name, **attributes))
