"""The Open Inference Protocol, through Triton's own client and in one process with ours."""

import queue

import grpc
import numpy as np
import onnxruntime as ort
import pytest
import tritonclient.grpc as triton
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tritonclient import utils
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc

from pellucid.errors import InvalidInputError
from pellucid.handlers.inference_tensors import Input, datatype_of, read_tensor, write_tensors
from pellucid.v1 import inference_pb2
from pellucid.vision.images import encode_png
from tests.vision.tiny_models import classifier, detector, photo, save, scene

BATCH = np.random.default_rng(0).standard_normal((3, 3, 32, 32), np.float32)


@pytest.fixture(scope="module")
def server(stack, client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for seed in (1, 2):
        client.add_model(save(classifier(seed=seed), folder / f"{seed}.onnx"), name="oip-bugs")
    client.add_model(save(detector(), folder / "boxes.onnx"), name="oip-boxes")
    with triton.InferenceServerClient(stack.address("vision")) as connected:
        yield connected


@pytest.fixture(scope="module")
def stub(stack, server):
    with grpc.insecure_channel(stack.address("vision")) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def tensor(values, name="input"):
    given = triton.InferInput(name, values.shape, utils.np_to_triton_dtype(values.dtype))
    return [given.set_data_from_numpy(values)]


def encoded(*files):
    return tensor(np.array(files, object))


def logits(seed):
    return ort.InferenceSession(classifier(seed=seed).SerializeToString()).run(
        None, {"input": BATCH}
    )[0]


def test_every_field_has_tritons_number_and_type():
    def compare(ours, theirs):
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (
                other.number,
                other.type,
                other.is_repeated,
            )
            if field.message_type:
                compare(field.message_type, other.message_type)
            for value in field.enum_type.values if field.enum_type else ():
                assert other.enum_type.values_by_name[value.name].number == value.number

    [ours], [theirs] = (
        m.DESCRIPTOR.services_by_name.values() for m in (inference_pb2, service_pb2)
    )
    for method in ours.methods:
        compare(method.input_type, theirs.methods_by_name[method.name].input_type)
        compare(method.output_type, theirs.methods_by_name[method.name].output_type)


def test_health_and_metadata(server):
    assert server.is_server_live() and server.is_server_ready()
    assert server.is_model_ready("oip-bugs") and server.is_model_ready("oip-bugs", "1")
    assert not server.is_model_ready("oip-bugs", "9") and not server.is_model_ready("absent")
    assert "classification" in server.get_server_metadata().extensions
    metadata = server.get_model_metadata("oip-bugs", as_json=True)
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [
        {"name": "input", "datatype": "FP32", "shape": ["-1", "3", "32", "32"]}
    ]
    listed = [(m.name, m.version, m.state) for m in server.get_model_repository_index().models]
    assert {("oip-bugs", "1", "READY"), ("oip-bugs", "2", "READY")} <= set(listed)


def test_the_configuration_leaves_out_an_open_batch_axis(server):
    batched, fixed = (server.get_model_config(name).config for name in ("oip-bugs", "oip-boxes"))
    assert (batched.max_batch_size, batched.input[0].dims, batched.output[0].dims) == (
        128,
        [3, 32, 32],
        [4],
    )
    assert batched.input[0].format == model_config_pb2.ModelInput.FORMAT_NCHW
    assert batched.input[0].data_type == model_config_pb2.TYPE_FP32
    assert (fixed.max_batch_size, fixed.input[0].dims) == (0, [1, 3, 64, 64])


def test_raw_tensors_give_onnxruntimes_answer_for_each_version(server):
    for version, seed in (("1", 1), ("", 2)):
        result = server.infer("oip-bugs", tensor(BATCH), model_version=version, request_id="seven")
        np.testing.assert_allclose(result.as_numpy("logits"), logits(seed), atol=1e-5)
        assert (result.get_response().id, result.get_response().model_version) == (
            "seven",
            str(seed),
        )


def test_typed_tensors_are_answered_in_kind_unless_raw_is_asked_for(stub):
    request = service_pb2.ModelInferRequest(model_name="oip-bugs")
    given = request.inputs.add(name="input", datatype="FP32", shape=BATCH.shape)
    given.contents.fp32_contents.extend(BATCH.ravel())
    typed = stub.ModelInfer(request).outputs[0].contents.fp32_contents
    np.testing.assert_allclose(typed, logits(2).ravel(), atol=1e-5)
    request.parameters["binary_data_output"].bool_param = True
    assert np.frombuffer(stub.ModelInfer(request).raw_output_contents[0], "<f4").tolist() == typed


def test_encoded_images_are_classified_as_our_client_classifies_them(server, client):
    files = [encode_png(photo(seed=seed)) for seed in range(3)]
    wanted = [triton.InferRequestedOutput("logits", class_count=2)]
    texts = server.infer("oip-bugs", encoded(*files), outputs=wanted).as_numpy("logits")
    scores = server.infer("oip-bugs", encoded(*files)).as_numpy("logits")
    assert texts.shape == (3, 2)
    for file, row, score in zip(files, texts, scores, strict=True):
        ours = client.classify("oip-bugs", file, top=2).predictions
        assert [text.decode() for text in row] == [
            f"{score[p.index]:f}:{p.index}:{p.label}" for p in ours
        ]


def test_a_graph_fixed_at_one_image_takes_several_encoded(server):
    result = server.infer("oip-boxes", encoded(encode_png(scene()), encode_png(photo())))
    assert result.as_numpy("output").shape == (2, 6, 84)


def test_a_stream_goes_on_after_a_failure(server):
    answers = queue.SimpleQueue()
    server.start_stream(lambda result, error: answers.put(error or result))
    for inputs in (encoded(b"no image"), tensor(BATCH)):
        server.async_stream_infer("oip-bugs", inputs)
    failure, result = answers.get(timeout=60), answers.get(timeout=60)
    server.stop_stream()
    assert "not an image" in failure.message()
    np.testing.assert_allclose(result.as_numpy("logits"), logits(2), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "inputs", "output", "message"),
    [
        ("absent", tensor(BATCH), "logits", "NOT_FOUND"),
        ("oip-bugs", tensor(BATCH, "inputs"), "logits", "Did you mean 'input'"),
        ("oip-bugs", tensor(BATCH), "logit", "Did you mean 'logits'"),
        ("oip-bugs", tensor(BATCH.astype(np.float64)), "logits", "takes FP32"),
        ("oip-bugs", tensor(BATCH[0]), "logits", r"\[-1, 3, 32, 32\]"),
        ("oip-bugs", tensor(BATCH) * 2, "logits", "twice"),
        ("oip-bugs", [], "logits", "missing"),
        ("oip-bugs", encoded(*[b"x"] * 129), "logits", "at most 128"),
        ("oip-bugs", encoded(encode_png(photo()), b"x"), "logits", "Element 1.*not an image"),
    ],
)
def test_mistakes_are_named(server, model, inputs, output, message):
    with pytest.raises(utils.InferenceServerException, match=message):
        server.infer(model, inputs, outputs=[triton.InferRequestedOutput(output)])


DTYPES = st.sampled_from(["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_side=3)), st.booleans())
def test_tensors_survive_both_encodings(values, raw):
    response = inference_pb2.ModelInferResponse()
    write_tensors(response, ["x"], [values], raw)
    assert datatype_of(values.dtype) == utils.np_to_triton_dtype(values.dtype)
    sent = Input.FromString(response.outputs[0].SerializeToString())
    back = read_tensor(sent, next(iter(response.raw_output_contents), None))
    np.testing.assert_array_equal(back, values, strict=True)


@given(st.lists(st.binary(max_size=9), min_size=1, max_size=4), st.integers(1, 3))
def test_bytes_are_framed_as_triton_frames_them(elements, missing):
    raw = utils.serialize_byte_tensor(np.array(elements, object)).item()
    described = Input(name="x", datatype="BYTES", shape=[len(elements)])
    assert read_tensor(described, raw).tolist() == elements
    with pytest.raises(InvalidInputError, match="length before it"):
        read_tensor(described, raw[:-missing])


@pytest.mark.parametrize(
    ("fields", "raw", "message"),
    [
        ({"datatype": "FLOAT", "shape": [1]}, b"", "not a datatype"),
        ({"datatype": "FP32", "shape": [-1]}, b"", "1 or more"),
        ({"datatype": "FP32", "shape": [2**40, 2**40]}, bytes(4), "has 4 bytes"),
        (
            {"datatype": "FP32", "shape": [2], "contents": {"int_contents": [1, 2]}},
            None,
            "fp32_contents",
        ),
        ({"datatype": "UINT8", "shape": [1], "contents": {"uint_contents": [256]}}, None, "cannot"),
        ({"datatype": "FP16", "shape": [1]}, None, "Send it raw"),
    ],
)
def test_malformed_tensors_are_refused(fields, raw, message):
    with pytest.raises(InvalidInputError, match=message):
        read_tensor(Input(name="x", **fields), raw)
