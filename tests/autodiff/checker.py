"""One checker for every rule: finite differences of the model as onnxruntime runs the file."""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from pellucid.autodiff import vjp

_MOST_PROBES = 120


class Varied(NamedTuple):
    """An input to differentiate for."""

    value: np.ndarray


def x(*shape, low=-2.0, high=2.0):
    """Evenly spread values in random order, so that no two tie and few lie near a corner."""
    size = int(np.prod(shape))
    rng = np.random.default_rng([size, len(shape), abs(int(low * 100))])
    spread = low + (high - low) * (rng.permutation(size) + 0.37) / size
    return Varied(spread.reshape(shape).astype(np.float32))


def w(*shape, low=-1.0, high=1.0):
    """Constant weights."""
    return x(*shape, low=low, high=high).value


class Case(NamedTuple):
    operator: str
    model: onnx.ModelProto
    feeds: dict


def case(operator, *inputs, opset=21, outputs=1, **attributes):
    """A model of one node. Lists are constants: int64 or float32, by their first element."""
    domain, _, name = operator.rpartition(".")
    names = ["" if given is None else f"in{i}" for i, given in enumerate(inputs)]
    feeds, weights = {}, {}
    for label, given in zip(names, inputs, strict=True):
        if isinstance(given, Varied):
            feeds[label] = given.value
        elif given is not None:
            array = np.asarray(given)
            weights[label] = array.astype(np.float32) if array.dtype == float else array
    results = [f"out{i}" for i in range(outputs)]
    node = helper.make_node(name, names, results, domain=domain, **attributes)
    return Case(operator, model_of([node], feeds, results, weights, opset), feeds)


def model_of(nodes, feeds, outputs, weights=None, opset=21, functions=()):
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (weights or {}).items()],
    )
    domains = {node.domain for node in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def session(model, optimised=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def distance(ours, theirs):
    """Relative, in norm."""
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), 1e-30)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def pull_back(model, of, feeds, seed, wrt=None):
    """The value of `of`, then the gradients."""
    shapes = {name: a.shape for name, a in feeds.items()}
    return session(vjp(model, of, wrt or list(feeds), shapes)).run(None, {**feeds, "seed": seed})


def check(model, feeds, step=1e-3, tolerance=5e-3):
    """Each float output's value, and its gradient for each input in `feeds`."""
    original = session(model, optimised=False)
    for output, expected in zip(model.graph.output, original.run(None, feeds), strict=True):
        if expected.dtype.kind != "f":
            continue
        seed = noise(expected.shape)
        value, *gradients = pull_back(model, output.name, feeds, seed)
        assert distance(value, expected) < 1e-5
        for name, found in zip(feeds, gradients, strict=True):
            assert found.shape == feeds[name].shape
            probes = np.random.default_rng(0).permutation(found.size)[:_MOST_PROBES]
            slopes = []
            for index in probes:
                nudge = np.zeros_like(found)
                nudge.flat[index] = step
                up, down = (
                    original.run([output.name], {**feeds, name: np.asarray(feeds[name] + change)})[
                        0
                    ]
                    for change in (nudge, -nudge)
                )
                slopes.append(((up.astype(float) - down) * seed).sum() / (2 * step))
            error = np.linalg.norm(found.flat[probes] - slopes)
            assert error <= tolerance * np.linalg.norm(slopes) + 1e-3, (output.name, name)
