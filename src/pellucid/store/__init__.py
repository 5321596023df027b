"""Everything that outlives a process: the catalog, job records and blobs."""

from pellucid.settings import Settings
from pellucid.store.blobs import Blobs
from pellucid.store.catalog import Catalog
from pellucid.store.connection import connect
from pellucid.store.jobs import Jobs
from pellucid.store.queues import Queues


class Store:
    """Connects on first use, and again after an outage."""

    def __init__(self, settings: Settings) -> None:
        self.redis = connect(settings)
        self.blobs = Blobs(self.redis, settings)
        self.catalog = Catalog(self.redis, settings)
        self.jobs = Jobs(self.redis, settings)
        self.queues = Queues(self.redis, settings)

    def sweep(self) -> None:
        """Forget old jobs and restart lost ones. Any number of processes may do so at once."""
        self.jobs.expire()  # First, because the rest fails while Redis is full.
        for job_id, queue, published in self.jobs.recover(self.queues.fronts()):
            self.queues.publish(job_id, queue, published)
