import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import ConflictError, NotFoundError, UnsupportedError
from pellucid.store.catalog import Manifest
from pellucid.store.connection import PREFIX

NAMES = ["a", "a-1", "a.b", "ab"]  # Each begins like another, to try the ordered index.


@pytest.fixture(scope="module", autouse=True)
def no_replicas_to_wait_for():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pellucid.store.catalog.FRESH_SECONDS", 0)
        yield


def manifest(name, content, family="vision", **more):
    return Manifest(name, family, {"model.onnx": "0" * 64}, {}, content, 1, 0.0, **more)


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(["x", "y", "drop", "clear"]))))
def test_versions_agree_with_a_dictionary(fresh_store, steps):
    catalog, expected, last = fresh_store().catalog, {}, dict.fromkeys(NAMES, 0)
    for name, step in steps:
        versions = sorted(key for key in expected if key[0] == name)
        if step in "xy":
            if not versions or expected[versions[-1]] != step:
                last[name] += 1
                expected[name, last[name]] = step
            assert catalog.add(manifest(name, step)) == catalog.find(name)
            assert catalog.find(name).content == step
        elif versions:
            gone = versions[-1:] if step == "drop" else versions
            removed = catalog.remove(f"{name}@{gone[0][1]}" if step == "drop" else name)
            assert removed == [f"{name}@{version}" for _, version in gone]
            expected = {key: value for key, value in expected.items() if key not in gone}
    listed = []
    while page := catalog.page(3, listed[-1].reference if listed else ""):
        listed += page
    assert [((m.name, m.version), m.content) for m in listed] == sorted(expected.items())


def test_an_unknown_name_suggests_the_nearest(fresh_store):
    catalog = fresh_store().catalog
    catalog.add(manifest("resnet", "x"))
    with pytest.raises(NotFoundError, match="Did you mean 'resnet'"):
        catalog.find("ResNet5")
    with pytest.raises(NotFoundError, match="resnet@1"):
        catalog.find("resnet@2")


def test_a_name_keeps_its_family(fresh_store):
    catalog = fresh_store().catalog
    catalog.add(manifest("m", "x"))
    with pytest.raises(ConflictError):
        catalog.add(manifest("m", "y", "probabilistic"))


def test_a_later_format_is_refused(fresh_store):
    with pytest.raises(UnsupportedError, match="Upgrade"):
        fresh_store().catalog.add(manifest("m", "x", format=2))


def test_layout_version_1_opens(fresh_store):
    store = fresh_store()
    stored = (
        '{"name":"m","family":"vision","files":{"model.onnx":"ab"},"card":{"preset":"unit"},'
        '"content":"cd","size":5,"created":1.5,"kind":"classify",'
        '"fields":[["task","classify","graph"]],"version":0,"format":1}'
    )
    store.redis.zadd("pellucid:1:models", {"m 000000003": 0})
    store.redis.hset("pellucid:1:model:m:versions", "3", stored)
    found = store.catalog.find("m")
    assert PREFIX == "pellucid:1:"
    assert (found.reference, found.card, found.files) == (
        "m@3",
        {"preset": "unit"},
        {"model.onnx": "ab"},
    )
