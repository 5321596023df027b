import pytest

from pellucid.errors import InvalidInputError
from pellucid.vision import Card
from pellucid.vision.labels import parse_labels
from pellucid.vision.overrides import read_overrides


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "no\ncafé\n"),
        ("l.txt", "\ufeff no \r\n\r\ncafé\r\n\r\n"),
        ("l.txt", "0 no\n1 café"),
        ("l.txt", "1: café\n0: no"),
        ("l.json", '["no", "café"]'),
        ("l.json", '{"1": "café", "0": "no"}'),
        ("l.json", '{"café": 1, "no": 0}'),
        ("l.json", '{"0": ["n01", "no"], "1": ["n02", "café"]}'),
        ("config.json", '{"id2label": {"0": "no", "1": "café"}}'),
        ("data.yaml", "path: here\nnames:\n  0: no\n  1: café"),
        ("l.csv", "no,café"),
        ("l.csv", "Our classes\nIndex;Name\n1;café\n0;no\n"),
        ("l.tsv", "0\tno\n1\tcafé"),
        ("l.tsv", "index\twnid\tname\tfile\n0\tn1\tno\t\n1\tn2\tcafé\tx.jpg"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_labels_as_they_are_shipped(name, text, encoding):
    text = text.lstrip("\ufeff") if encoding == "utf-16" else text
    assert parse_labels(name, text.encode(encoding)) == ["no", "café"]


def test_numbers_and_commas_in_names_are_kept():
    assert parse_labels("l.txt", b"10 km/h\n20 km/h") == ["10 km/h", "20 km/h"]
    assert parse_labels("l.txt", b"tabby, tabby cat\ndog") == ["tabby, tabby cat", "dog"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("l.txt", b"", "no list of labels"),
        ("l.json", b'{"0": "a", "2": "c"}', "no label for class 1"),
        ("l.json", b'{"0": "a", "999999999": "c"}', "skips"),
        ("l.json", b"[" * 100_000, "not valid JSON"),
        ("l.yaml", b"[" * 500, "nested more than"),
        ("l.csv", b"a,b\nc,d", "which column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_labels_are_explained(name, data, words):
    with pytest.raises(InvalidInputError, match=words):
        parse_labels(name, data)


def test_a_card_may_be_typed_loosely(tmp_path):
    text = b"Preset: ImageNet\nsize: 64\nchannel-order: BGR\n"
    text += b"std: 0.5\nreduced_jpeg: yes\nlabels: [no, yes]"
    (tmp_path / "card.yaml").write_bytes(text)
    assert read_overrides(card=tmp_path / "card.yaml") == {
        "preset": "imagenet",
        "size": (64, 64),
        "channel_order": "bgr",
        "std": (0.5,),
        "reduced_jpeg": True,
        "labels": ("no", "yes"),
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("presett: unit", "Did you mean 'preset'"),
        ("preset: imagnet", "Did you mean 'imagenet'"),
        ("resize: squash", "Choose from: .*stretch"),
        ("std: 0", "std"),
        ("mean: nan", "mean"),
        ("size: 100000", "size"),
        ("dtype: uint8", "read from the graph"),
        ("labels: /etc/passwd", "no list of labels"),
        ("just words", "not a card"),
    ],
)
def test_a_bad_card_is_explained(tmp_path, text, words):
    (tmp_path / "card.yaml").write_text(text)
    with pytest.raises(InvalidInputError, match=words):
        read_overrides(card=tmp_path / "card.yaml")


def test_classes_are_found_by_name_synonym_or_index():
    card = Card(classes=4, labels=("tabby, tabby cat", "crane", "crane", "Great_Dane"))
    assert [card.class_index(name) for name in ("Tabby Cat", "great dane", "2", 1)] == [0, 3, 2, 1]
    for name, words in [("crane", "several"), ("taby", "Did you mean 'tabby'"), (4, "0 to 3")]:
        with pytest.raises(InvalidInputError, match=words):
            card.class_index(name)
