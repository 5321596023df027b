import pytest
from hypothesis import given
from hypothesis import strategies as st

from pellucid.errors import InvalidInputError, NotFoundError, OverloadedError
from pellucid.store.connection import PREFIX
from pellucid.store.jobs import Order
from tests.stacks import eventually

ORDER = Order("/pellucid.v1.ExplainService/Explain", "fingerprint", {}, "request", False)
INSTANT = 1e-6


def create(store, job_id="a", digests=()):
    return store.jobs.create(job_id, "quick", ORDER, b"=request", digests)[1]


def broker_length(store):
    return store.redis.llen(f"{PREFIX}broker:quick")


@given(st.lists(st.sampled_from(["claim", "expire", "succeed", "fail", "stale", "cancel"])))
def test_any_order_of_events_agrees_with_a_simple_model(fresh_store, events):
    store = fresh_store(lease_seconds=INSTANT)
    create(store)
    state, attempts, result = "QUEUED", [], b""
    for event in events:
        if event == "claim":
            claimed = store.jobs.claim("a")
            assert (claimed is not None) == (state == "QUEUED")
            if claimed:
                state, attempts = "RUNNING", [*attempts, claimed]
        elif event == "expire" and state == "RUNNING":
            list(store.jobs.recover({"quick": 1.0}))
            state = "QUEUED" if len(attempts) < 3 else "FAILED"
        elif event == "succeed" and attempts:
            offered = b"=%d" % len(attempts)
            assert store.jobs.succeed(attempts[-1], offered, ()) == (state == "RUNNING")
            state, result = ("SUCCEEDED", offered) if state == "RUNNING" else (state, result)
        elif event == "fail" and attempts:
            store.jobs.fail(attempts[-1], InvalidInputError("no"))
            state = "FAILED" if state == "RUNNING" else state
        elif event == "stale" and len(attempts) > 1:
            assert not store.jobs.beat(attempts[0])
            assert not store.jobs.succeed(attempts[0], b"=stale", ())
        elif event == "cancel":
            store.jobs.cancel("a")
            state = "CANCELLED" if state in ("QUEUED", "RUNNING") else state
        record = store.jobs.get("a")
        assert (record.state, record.attempts, record.result) == (state, len(attempts), result)
        assert store.jobs.load("quick")[:2] == (state == "QUEUED", state == "RUNNING")
    ended = state not in ("QUEUED", "RUNNING")
    assert store.redis.xlen(f"{PREFIX}job:a:done") == ended


def test_a_backlog_is_not_taken_for_lost_messages(fresh_store):
    store = fresh_store(lease_seconds=INSTANT)
    for job_id in "abc":
        store.queues.publish(job_id, "quick", create(store, job_id).created)
    store.sweep()
    assert broker_length(store) == 3
    store.redis.rpop(f"{PREFIX}broker:quick")
    store.sweep()
    assert broker_length(store) == 3
    assert [store.jobs.get(job_id).note for job_id in "abc"] == [
        "Queued again: its message was lost.",
        "",
        "",
    ]


def test_a_message_is_published_a_bounded_number_of_times(fresh_store):
    store = fresh_store(lease_seconds=INSTANT)
    create(store)
    published = sum(len(list(store.jobs.recover({"quick": None}))) for _ in range(40))
    assert (published, store.jobs.get("a").state) == (25, "FAILED")


def test_shutdowns_do_not_use_up_a_jobs_attempts(fresh_store):
    store = fresh_store()
    create(store)
    for excused in [True] * 5 + [False] * 2:
        assert store.jobs.abandon(store.jobs.claim("a"), "cause", excused)
    assert not store.jobs.abandon(store.jobs.claim("a"), "cause")
    assert "after 3 attempts" in store.jobs.get("a").error


def test_a_full_queue_refuses_new_jobs_and_still_finds_old_ones(fresh_store):
    store = fresh_store(max_queued_jobs=1)
    create(store)
    with pytest.raises(OverloadedError, match="add workers"):
        create(store, "b")
    assert create(store).id == "a"


def test_an_expired_job_leaves_nothing_behind(fresh_store):
    store = fresh_store(result_seconds=INSTANT, upload_seconds=INSTANT)
    photo = store.blobs.put(b"photo")
    create(store, digests=[photo])
    store.blobs.collect()
    assert store.blobs.read(photo) == b"photo"
    packed, digests = store.blobs.pack(bytes(100_000))
    store.jobs.succeed(store.jobs.claim("a"), packed, digests)
    store.blobs.collect()
    assert store.blobs.unpack(packed) == bytes(100_000)
    store.sweep()
    store.blobs.collect()
    for digest in (photo, *digests):
        with pytest.raises(NotFoundError):
            store.blobs.read(digest)
    assert store.redis.keys() == [f"{PREFIX}jobs:counts".encode()]


def test_pages_cover_every_job_once_newest_first(fresh_store):
    store = fresh_store()
    for number in range(25):
        create(store, f"j{number}")
    store.jobs.cancel("j7")
    seen, token = [], ""
    while not seen or token:
        records, token = store.jobs.page(10, "", token)
        seen += [record.id for record in records]
    assert seen == [f"j{number}" for number in reversed(range(25))]
    assert [record.id for record in store.jobs.page(10, "CANCELLED", "")[0]] == ["j7"]


def test_a_worker_that_stops_announcing_is_forgotten(fresh_store, monkeypatch):
    store = fresh_store()
    monkeypatch.setattr("pellucid.store.queues.PRESENCE_SECONDS", 2)
    store.queues.announce("here:1", ["quick"])
    assert store.queues.workers("quick") == ["here:1"]
    eventually(lambda: not store.queues.workers("quick"))


@pytest.mark.parametrize("job_id", ["", "a:done", "*", "x" * 10_000])
def test_an_id_cannot_name_another_key(fresh_store, job_id):
    store = fresh_store()
    create(store)
    store.jobs.cancel("a")
    with pytest.raises(NotFoundError):
        store.jobs.get(job_id)


def test_an_attempt_at_a_deleted_job_cannot_end_a_new_job_of_the_same_id(fresh_store):
    store = fresh_store()
    create(store)
    old = store.jobs.claim("a")
    store.jobs.delete("a")
    create(store)
    new = store.jobs.claim("a")
    assert not store.jobs.beat(old)
    assert not store.jobs.succeed(old, b"=old", ())
    assert store.jobs.succeed(new, b"=new", ())


def test_a_full_redis_still_forgets_old_jobs_and_so_recovers(fresh_store):
    store = fresh_store(result_seconds=INSTANT, lease_seconds=INSTANT)
    for job_id in ("old", "older"):
        create(store, job_id, [store.blobs.put(b"photo")])
        store.jobs.succeed(store.jobs.claim(job_id), bytes(2**20), ())
    create(store, "lost")
    store.redis.config_set("maxmemory", store.redis.info()["used_memory"] - 2**20)
    try:
        with pytest.raises(OverloadedError, match="out of memory"):
            create(store, "new")
        store.sweep()
        assert create(store, "new").state == "QUEUED"
    finally:
        store.redis.config_set("maxmemory", 0)


def test_looking_at_a_job_does_not_read_its_list_of_files(fresh_store):
    store = fresh_store()
    create(store, digests=[f"{number:064x}" for number in range(1000)])
    before = store.redis.info()["total_net_output_bytes"]
    assert store.jobs.get("a").state == "QUEUED"
    assert store.redis.info()["total_net_output_bytes"] - before < 1000 * 64
