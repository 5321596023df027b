import pytest

from tests.clusters import Cluster
from tests.workers.faults import SETTINGS, Harness

FAULTS = [
    "kill_pool_child",
    "kill_worker",
    "kill_service",
    "kill_redis",
    "freeze_worker",
    "delete_messages",
]


@pytest.mark.parametrize(
    ("jobs", "rounds"), [(60, 1), pytest.param(1000, 3, marks=pytest.mark.thorough)]
)
def test_no_accepted_job_is_lost_and_each_has_one_result(tmp_path, jobs, rounds):
    with Cluster(tmp_path, **SETTINGS) as cluster:
        harness = Harness(cluster)
        harness.run(FAULTS * rounds, jobs)
        assert len(harness.jobs) == jobs
        assert sum(job.metadata.attempts > 1 for job, _ in harness.jobs) >= rounds


@pytest.mark.parametrize(
    "fault", ["delete_messages", pytest.param("kill_worker", marks=pytest.mark.thorough)]
)
def test_the_harness_fails_when_recovery_is_off(tmp_path, fault):
    with Cluster(tmp_path, **SETTINGS | {"sweep_seconds": 1e6}) as cluster:
        harness = Harness(cluster)
        harness.run(["kill_service"], 2)
        harness.patience = 3 * SETTINGS["lease_seconds"]
        with pytest.raises(AssertionError, match="never held"):
            harness.run([fault], 8)
