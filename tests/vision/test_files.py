import shutil

import onnx
import pytest

from pellucid.errors import InvalidInputError, NotFoundError
from pellucid.vision import load_model
from pellucid.vision.files import model_files
from tests.vision.tiny_models import classifier, photo, save


@pytest.fixture
def split(tmp_path):
    """A model whose weights are in a file beside it."""
    (tmp_path / "own").mkdir()
    path = tmp_path / "own" / "net.onnx"
    onnx.save(
        classifier(), path, save_as_external_data=True, location="net.data", size_threshold=64
    )
    return path


def point_at(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = location if entry.key == "location" else entry.value
    path.write_bytes(model.SerializeToString())


def test_the_listed_files_make_the_same_model_elsewhere(split, tmp_path):
    (split.parent / "net.labels.txt").write_text("w\nx\ny\nz")
    (split.parent / "labels.txt").write_text("another model's")
    (split.parent / "card.yml").write_text("preset: unit")
    (split.parent / "config.json").write_text('{"password": "not a model config"}')
    files = model_files(split)
    assert list(files) == ["model.onnx", "card.yml", "labels.txt", "net.data"]
    (tmp_path / "copy").mkdir()
    for name, path in files.items():
        shutil.copy(path, tmp_path / "copy" / name)
    copy = load_model(tmp_path / "copy")
    assert copy.card.labels == tuple("wxyz")
    assert copy.classify(photo()) == load_model(split).classify(photo())
    assert not any(tensor.external_data for tensor in copy.proto().graph.initializer)


@pytest.mark.parametrize("location", ["../net.data", "{outside}", "link", "..\\net.data", ""])
@pytest.mark.parametrize("read", [load_model, model_files])
def test_external_data_cannot_point_outside(split, tmp_path, location, read):
    outside = shutil.copy(split.parent / "net.data", tmp_path)
    (split.parent / "link").symlink_to(outside)
    point_at(split, location.format(outside=outside))
    with pytest.raises(InvalidInputError, match="outside its folder"):
        read(split)


def test_external_data_is_checked_inside_subgraphs(tmp_path):
    hidden = onnx.TensorProto(name="t", data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    hidden.external_data.add(key="location", value="../secret")
    branch = onnx.helper.make_graph(
        [onnx.helper.make_node("Constant", [], ["c"], value=hidden)], "b", [], []
    )
    model = classifier()
    model.graph.node.append(onnx.helper.make_node("If", ["x"], ["y"], then_branch=branch))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InvalidInputError, match="outside its folder"):
        load_model(tmp_path)


def test_missing_external_data_is_named(split):
    (split.parent / "net.data").unlink()
    with pytest.raises(NotFoundError, match=r"net\.data"):
        load_model(split)


@pytest.mark.parametrize(
    "data", [b"", b"version https://git-lfs", classifier().SerializeToString()[:900]], ids=len
)
def test_what_is_not_onnx_is_refused(tmp_path, data):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(InvalidInputError, match="not an ONNX model"):
        load_model(tmp_path / "m.onnx")


def test_a_folder_of_several_models_asks_which(tmp_path):
    for name in "ab":
        save(classifier(), tmp_path / f"{name}.onnx")
    with pytest.raises(InvalidInputError, match=r"a\.onnx, b\.onnx"):
        load_model(tmp_path)
