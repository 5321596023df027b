"""`pellucid status`."""

import click

from pellucid.cli.options import json_option
from pellucid.cli.output import print_json, print_table, say, to_dict
from pellucid.client import Client
from pellucid.client.connection import addresses
from pellucid.errors import PellucidError
from pellucid.settings import load_settings
from pellucid.v1.jobs_pb2 import GetStatusResponse

_TIMEOUT_SECONDS = 5


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show whether each service answers, and each queue's jobs and workers.

    Fails unless every service answers and can reach Redis.
    """
    client, status, services = Client(timeout=_TIMEOUT_SECONDS), GetStatusResponse(), []
    for host, address in addresses(load_settings()).items():
        try:
            status, state = client.status(host), "serving"
        except PellucidError as error:
            state = str(error)
        services.append({"name": host, "address": address, "state": state})
    if as_json:
        print_json({"services": services} | to_dict(status))
    else:
        print_table(("service", "address", "state"), (list(row.values()) for row in services))
    if status.queues and not as_json:
        say()
        rows = (
            (
                queue.name,
                queue.workers,
                queue.running,
                queue.queued,
                f"{queue.oldest_seconds:.0f} s",
            )
            for queue in status.queues
        )
        print_table(("queue", "workers", "running", "queued", "longest wait"), rows)
    if any(service["state"] != "serving" for service in services):
        raise click.exceptions.Exit(1)
