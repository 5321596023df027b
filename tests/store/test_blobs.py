import hashlib
import os
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError, LimitExceededError, OverloadedError
from pellucid.store.jobs import Order


@given(st.lists(st.binary(max_size=3000), max_size=12))
def test_chunks_are_stored_under_their_sha256(fresh_store, chunks):
    blobs, whole = fresh_store().blobs, b"".join(chunks)
    digest = blobs.put_chunks(chunks)
    assert digest == hashlib.sha256(whole).hexdigest()
    assert blobs.read(digest) == b"".join(blobs.chunks(digest)) == whole
    assert blobs.unpack(blobs.pack(whole)[0]) == whole


@pytest.mark.parametrize("digest", ["../../etc/passwd", "A" * 64, "0" * 63, ""])
def test_a_digest_cannot_be_a_path(fresh_store, digest):
    with pytest.raises(InvalidInputError):
        fresh_store().blobs.read(digest)


def test_an_upload_past_the_limit_is_refused_before_it_ends(fresh_store):
    with pytest.raises(LimitExceededError, match="PELLUCID_MAX_UPLOAD_MB"):
        fresh_store(max_upload_mb=1).blobs.put_chunks(iter(lambda: bytes(100_000), None))


def test_collection_never_takes_a_blob_from_a_new_user(fresh_store, tmp_path):
    """The same bytes are stored, used and released again and again while a collector spins."""
    writer = fresh_store(blob_url=tmp_path.as_uri(), upload_seconds=60)
    collector = fresh_store(blob_url=tmp_path.as_uri(), upload_seconds=1e-6)
    stop = threading.Event()

    def collect():
        while not stop.is_set():
            collector.blobs.collect()

    thread = threading.Thread(target=collect)
    thread.start()
    try:
        for _ in range(200):
            digest = writer.blobs.put(b"shared")
            writer.jobs.create("a", "quick", Order("", "", {}, "", False), b"=", [digest])
            assert writer.blobs.read(digest) == b"shared"
            collector.jobs.delete("a")
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_is_a_clear_error_and_leaves_no_part_of_a_file(fresh_store, small_disk):
    blobs = fresh_store(blob_url=small_disk.as_uri()).blobs
    kept = blobs.put(b"kept")
    with pytest.raises(OverloadedError, match="disk is full"):
        blobs.put(bytes(3_000_000))
    assert blobs.hold(hashlib.sha256(bytes(3_000_000)).hexdigest()) is None
    assert blobs.read(kept) == b"kept"
    assert blobs.read(blobs.put(bytes(1_500_000))) == bytes(1_500_000)


def test_some_disk_is_kept_back_for_redis(fresh_store):
    with pytest.raises(OverloadedError, match="disk is full"):
        fresh_store(reserved_disk_mb=2**40).blobs.put(b"anything")
