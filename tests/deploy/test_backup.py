"""The backup and restore commands of docs/deployment.md, run as they are written there."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np

from tests.clusters import Cluster
from tests.samples import classifier_file, photo_bytes

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"


def run_documented(heading, cluster, folder):
    commands = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", MANUAL.read_text(), re.S)[1]
    subprocess.run(["sh", "-ec", commands], env=os.environ | cluster.env, cwd=folder, check=True)


def test_a_backup_of_a_running_stack_restores_models_results_and_queued_jobs(tmp_path_factory):
    folder, photo = tmp_path_factory.mktemp("backup"), photo_bytes(height=600, width=800)
    with Cluster(tmp_path_factory.mktemp("old")) as old:
        old.service("vision")
        old.service("explain")
        old.worker("quick")
        old.await_services("vision", "explain")
        client = old.client()
        client.add_model(classifier_file(old.home), "tiny")
        done = client.explain("tiny", photo, "saliency")
        values = done.wait().values
        old.kill("worker")
        queued = client.explain("tiny", photo, "saliency")
        run_documented("Back up", old, folder)
    new = Cluster(tmp_path_factory.mktemp("new"))
    run_documented("Restore", new, folder)
    with new:
        new.service("explain")
        new.worker("quick")
        new.await_services("explain")
        client = new.client()
        assert [model.name for model in client.list_models()] == ["tiny"]
        for job in (done, queued):
            (why,) = client.explained(client.job(job.id).wait()).maps
            np.testing.assert_array_equal(why.values, values)
            assert why.overlay().size == (800, 600)
