import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pellucid.threads import ThreadBudget, core_count, cpu_quota


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}, 1),
        (
            "5:memory:/x\n3:cpu,cpuacct:/docker/abc",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_the_quota_is_the_tightest_control_group(tmp_path, membership, files, cores):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **tree}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" * bool(text))
    assert cpu_quota(tmp_path) == cores


def test_the_setting_lowers_the_count_but_adds_no_cores(monkeypatch):
    monkeypatch.setenv("PELLUCID_THREADS", "1")
    assert core_count() == 1
    monkeypatch.setenv("PELLUCID_THREADS", "4096")
    assert core_count() <= os.cpu_count()


def test_no_more_than_the_budget_work_at_once():
    budget, inside, seen = ThreadBudget(3), set(), []

    def work():
        for _ in range(10):
            with budget, budget:
                inside.add(threading.get_ident())
                time.sleep(0.001)
                seen.append(len(inside))
                inside.remove(threading.get_ident())

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == 80
    assert max(seen) <= 3


def test_map_works_side_by_side_and_keeps_order():
    budget, together = ThreadBudget(2), threading.Barrier(2, timeout=30)

    def work(number):
        together.wait()
        alone = budget.alone
        together.wait()
        return number, alone

    assert list(budget.map(work, range(6))) == [(number, False) for number in range(6)]
    with budget:
        assert budget.alone


def test_map_reads_only_a_little_ahead_and_passes_errors_on():
    items = iter(range(1000))
    results = ThreadBudget(2).map(lambda number: 1 // (3 - number), items)
    with pytest.raises(ZeroDivisionError):
        list(results)
    assert next(items) < 12


def test_map_inside_the_budget_does_not_wait_for_itself():
    budget = ThreadBudget(1)
    with budget:
        assert list(budget.map(str, [1, 2])) == ["1", "2"]


def test_a_stream_answers_before_the_next_item_arrives():
    answered = threading.Event()

    def items():
        yield 1
        assert answered.wait(30)
        yield 2
        raise KeyError("the source failed")

    results = ThreadBudget(2).stream(str, items())
    assert next(results) == "1"
    answered.set()
    assert next(results) == "2"
    with pytest.raises(KeyError):
        next(results)


def test_a_lent_core_serves_another_thread():
    budget = ThreadBudget(1)
    with budget, budget, budget.lent():
        assert list(budget.stream(str, range(20))) == [str(number) for number in range(20)]
    assert list(budget.map(str, [1])) == ["1"]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_a_thread_that_waited_may_still_run_on_every_core():
    budget = ThreadBudget(1)

    def cores_allowed(_):
        with budget:
            sum(range(500_000))
            return os.sched_getaffinity(0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cores_allowed, range(20))) == [os.sched_getaffinity(0)] * 20
