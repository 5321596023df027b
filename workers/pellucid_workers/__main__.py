"""Run a worker: `python -m pellucid_workers QUEUE...`."""

import os

import click

from pellucid.api import QUEUES
from pellucid.errors import PellucidError, require_extra


@click.command()
@click.argument("queues", nargs=-1, required=True, type=click.Choice(QUEUES))
@click.option("--concurrency", type=click.IntRange(1), default=1, help="Jobs to run at once.")
def main(queues: tuple[str, ...], concurrency: int) -> None:
    """Run the jobs of QUEUES, as the PELLUCID_ variables say."""
    os.environ["PELLUCID_WORKER_QUEUES"] = ",".join(queues)  # For the pool's processes.
    # A tuned session is a second copy of the model, which pays off just for steady traffic.
    os.environ["PELLUCID_TUNING"] = "false"
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Spinning BLAS threads crawl on busy cores.
    try:
        if "fit" in queues:
            require_extra("pomegranate", "pomegranate")
        from pellucid_workers.app import app
    except PellucidError as error:
        raise click.ClickException(str(error)) from None
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    options = [f"--queues={','.join(queues)}", f"--concurrency={concurrency}", *alone]
    app.worker_main(["--quiet", "worker", *options])


if __name__ == "__main__":
    main()
