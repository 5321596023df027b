import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

from pellucid.autodiff import vjp
from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError
from tests.autodiff.checker import case, model_of, noise, pull_back, x

FEEDS = {"x": x(3, 3).value}
ONES = np.ones((3, 3), np.float32)


def chain(*nodes, **options):
    return model_of(nodes, FEEDS, ["y"], **options)


def test_inner_tensors_on_both_ends():
    model = chain(
        make_node("Sigmoid", ["x"], ["gate"]),
        make_node("Identity", ["x"], ["copy"]),
        make_node("Mul", ["x", "gate"], ["silu"]),
        make_node("Add", ["silu", "copy"], ["sum"]),
        make_node("Det", ["sum"], ["y"]),
    )
    derived = vjp(model, of="sum", wrt=["gate", "copy", "x"])
    assert [port.name for port in derived.graph.input] == ["x", "seed"]
    assert [port.name for port in derived.graph.output] == [
        "sum",
        "grad_gate",
        "grad_copy",
        "grad_x",
    ]
    _, gate, copy, whole = pull_back(model, "sum", FEEDS, ONES, ["gate", "copy", "x"])
    s = 1 / (1 + np.exp(-FEEDS["x"]))
    np.testing.assert_allclose(gate, FEEDS["x"])
    np.testing.assert_allclose(copy, ONES)
    np.testing.assert_allclose(whole, 1 + s + FEEDS["x"] * s * (1 - s), 1e-5)


def test_a_missing_rule_is_an_error_even_beside_a_working_path():
    model = chain(make_node("Det", ["x"], ["d"], name="odd"), make_node("Add", ["x", "d"], ["y"]))
    with pytest.raises(UnsupportedError, match=r"Det \(node 'odd'\).*no rule"):
        vjp(model, "y", ["x"])


def test_an_operator_without_a_rule_may_come_before_the_wanted_tensor():
    nodes = (
        make_node("Inverse", ["x"], ["t"], domain="com.microsoft"),
        make_node("Neg", ["t"], ["y"]),
    )
    _, found = pull_back(chain(*nodes), "y", FEEDS, ONES, ["t"])
    np.testing.assert_array_equal(found, -ONES)


def test_an_operator_of_an_unknown_domain_is_named():
    model = chain(make_node("Magic", ["x"], ["y"], name="plugin", domain="vendor"))
    with pytest.raises(UnsupportedError, match=r"vendor.Magic \(node 'plugin'\)"):
        vjp(model, "y", ["x"])


@pytest.mark.parametrize("step", ["Floor", "Sign", "Hardmax"])
def test_a_gradient_that_is_zero_everywhere_is_an_error(step):
    with pytest.raises(InvalidInputError, match=f"every path passes a step such as {step}"):
        vjp(chain(make_node(step, ["x"], ["y"])), "y", ["x"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("output", ["x"]), "no tensor named 'output'"),
        (("y", ["X"]), "Did you mean 'x'"),
        (("y", ["x", "x"]), "twice"),
        (("t", ["y"]), "does not depend on it"),
        (("y", ["k"]), "constant"),
        (("y", ["x"], {"image": (3, 3)}), "no input named 'image'"),
        (("y", ["x"], {"x": (3,)}), "cannot be"),
        (("y", ["x"], {"x": (0, 3)}), "cannot be"),
        (("y", ["x"], {"x": (3, 4)}), r"Mul \(node 'y'\) cannot take"),
    ],
)
def test_bad_arguments(arguments, message):
    nodes = make_node("Exp", ["x"], ["t"]), make_node("Mul", ["t", "k"], ["y"])
    with pytest.raises(InvalidInputError, match=message):
        vjp(chain(*nodes, weights={"k": ONES}), *arguments)


def test_open_sizes_must_be_given_but_the_batch_is_one():
    model = chain(make_node("Exp", ["x"], ["y"]))
    batch, width = model.graph.input[0].type.tensor_type.shape.dim
    batch.dim_param = "batch"
    assert vjp(model, "y", ["x"]).graph.input[1].type.tensor_type.shape.dim[0].dim_value == 1
    width.dim_param = "width"
    with pytest.raises(InvalidInputError, match="no fixed size"):
        vjp(model, "y", ["x"])


@pytest.mark.parametrize("content", [None, b"", b"not a model", "truncated"])
def test_bad_files(tmp_path, content):
    path = tmp_path / "model.onnx"
    if content == "truncated":
        content = chain(make_node("Exp", ["x"], ["y"])).SerializeToString()[:30]
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InvalidInputError, match="ONNX model"):
        vjp(path, "y", ["x"])


def test_old_opsets_and_cycles_are_refused():
    with pytest.raises(UnsupportedError, match="opset 6"):
        vjp(chain(make_node("Exp", ["x"], ["y"]), opset=6), "y", ["x"])
    with pytest.raises(InvalidInputError, match="nothing before it computes 'y'"):
        vjp(chain(make_node("Add", ["x", "y"], ["y"])), "y", ["x"])


@pytest.mark.parametrize("recursive", [True, False])
def test_functions_that_never_end_or_explode_are_refused(recursive):
    def calling(name, target):
        body = [make_node(target, [a], [b], domain="local") for a, b in ("at", "tb")]
        return helper.make_function("local", name, ["a"], ["b"], body, [])

    last = helper.make_function("local", "F30", ["a"], ["b"], [make_node("Neg", ["a"], ["b"])], [])
    functions = [calling(f"F{i}", "F0" if recursive else f"F{i + 1}") for i in range(30)]
    model = chain(make_node("F0", ["x"], ["y"], domain="local"), functions=[*functions, last])
    with pytest.raises(LimitExceededError):
        vjp(model, "y", ["x"])


@pytest.mark.parametrize(
    "example", [case("Sqrt", x(2)), case("ReduceL2", x(2)), case("Pow", x(2), 0.5)]
)
def test_roots_give_no_nan_at_zero(example):
    zeros = {"in0": np.zeros(2, np.float32)}
    seed = noise((1,) if example.operator == "ReduceL2" else (2,))
    assert not pull_back(example.model, "out0", zeros, seed)[1].any()


def test_a_saturated_sigmoid_keeps_its_slope():
    logits = np.float32([-200, -30, 30, 200])
    _, found = pull_back(
        case("Sigmoid", x(4)).model, "out0", {"in0": logits}, np.ones(4, np.float32)
    )
    np.testing.assert_allclose(found, [0, np.exp(-30), np.exp(-30), 0], 1e-5, 1e-37)


def test_attention_rows_that_are_masked_whole_give_no_nan():
    mask = np.where(np.tri(3, k=-1), 0, -np.inf).astype(np.float32)
    model = chain(
        make_node("Add", ["x", "mask"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("IsNaN", ["weights"], ["empty"]),
        make_node("Where", ["empty", "zero", "weights"], ["y"]),
        weights={"mask": mask, "zero": np.float32(0)},
    )
    _, found = pull_back(model, "y", FEEDS, noise((3, 3)))
    assert np.isfinite(found).all()
    assert found[2].any()
