"""`pellucid up`."""

import signal

import click
import msgspec

from pellucid.cli.options import json_option
from pellucid.cli.output import note, print_json, print_table, say
from pellucid.settings import LAST_FIRST_PORT, load_settings
from pellucid.stack import Stack


@click.command("up")
@click.option(
    "--port",
    type=click.IntRange(1, LAST_FIRST_PORT),
    help="The vision service's port (default 50051). Explain, query and the console take the next.",
)
@click.option("--workers", type=click.IntRange(1, 256), default=1, help="Processes for quick jobs.")
@json_option
def command(port: int | None, workers: int, as_json: bool) -> None:
    """Run Redis, the services, the workers and the console, until Ctrl-C."""
    settings = load_settings()
    settings = msgspec.structs.replace(settings, port=port or settings.port)
    stop_on_signals()
    try:
        with Stack(settings, workers, report=note) as stack:
            if as_json:
                print_json({"state": "ready", **stack.addresses})
            else:
                print_table(("service", "address"), stack.addresses.items())
                say(f"Logs are in {stack.logs}. Ctrl-C stops everything.")
                say("ready")
            try:
                stack.supervise()
            finally:
                note(f"Stopping. Calls and jobs under way get {settings.drain_seconds:g} s to end.")
    except KeyboardInterrupt:
        note("stopped")


def stop_on_signals() -> None:
    """Have each way of asking a program to stop unwind it, as Ctrl-C does, and just once."""
    asked = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in asked:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in asked:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, interrupt)
