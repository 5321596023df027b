"""`pellucid demo`."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
import msgspec

from pellucid import demo
from pellucid.cli.options import OUTPUT_FILE, json_option
from pellucid.cli.output import note, print_json, print_table, progress_bar, say, write_file
from pellucid.cli.up import stop_on_signals
from pellucid.client import Client
from pellucid.settings import load_settings
from pellucid.stack import AlreadyRunningError, Stack, first_free_port
from pellucid.vision.files import find_graph

RESNET, GAUGE = "demo-resnet", "demo-gauge"
_QUESTIONS: dict[str, dict[str, str]] = {
    "nothing": {},
    "the gauge reads empty": {"Gauge": "empty"},
    "that, and the battery is flat": {"Gauge": "empty", "Battery": "flat"},
}


@click.command("demo")
@click.option(
    "--model", default="hf:timm/resnet18.a1_in1k", show_default=True, help="A classifier."
)
@click.option("-o", "--output", type=OUTPUT_FILE, default="demo-gradcam.png", show_default=True)
@json_option
def command(model: str, output: Path, as_json: bool) -> None:
    """Start the stack, classify and explain a photo, query a network, and stop."""
    stop_on_signals()
    with ThreadPoolExecutor(1) as pool:
        download = pool.submit(find_graph, model)
        with _running_stack() as client:
            note(f"Adding {model} to the catalog as {RESNET}...")
            download.result()
            findings = _tour(client, model, output)
    if as_json:
        print_json(findings)
    else:
        _tell(findings)


@contextlib.contextmanager
def _running_stack() -> Iterator[Client]:
    settings = load_settings()
    stack = Stack(msgspec.structs.replace(settings, port=first_free_port(settings)), report=note)
    with contextlib.ExitStack() as running:
        note("Starting Redis, the services and the workers. The first start compiles kernels...")
        try:
            settings = running.enter_context(stack).settings
        except AlreadyRunningError:
            note("They are running already, and will be left running.")
        yield running.enter_context(Client(settings=settings))


def _tour(client: Client, model: str, output: Path) -> dict[str, Any]:
    with progress_bar("Uploading") as progress:
        client.add_model(model, RESNET, progress=progress)
    predictions = client.classify(RESNET, demo.CAT, top=3).predictions
    job = client.explain(RESNET, demo.CAT)
    why = job.wait()
    write_file(output, why.picture(image_format=output.suffix.lstrip(".") or "png"))
    client.add_model(demo.FUEL_GAUGE, GAUGE)
    return {
        "predictions": [{"label": p.label, "probability": p.probability} for p in predictions],
        "explanation": {"job": job.id, "layer": why.layer, "overlay": str(output)},
        "tank_empty": {
            known: client.query(GAUGE, given)["Tank"]["empty"]
            for known, given in _QUESTIONS.items()
        },
    }


def _tell(findings: dict[str, Any]) -> None:
    say("\n1. The vision service classified a photo of a cat (CC0, Stefan van der Walt).\n")
    print_table(("label", "probability"), (list(row.values()) for row in findings["predictions"]))
    why = findings["explanation"]
    say(f"\n2. A Celery worker showed why, by Grad-CAM on {why['layer']}. Open {why['overlay']}.")
    say("\n3. The query service asked a Bayesian network whether a car's tank is empty.\n")
    rows = ((known, f"{chance:.3f}") for known, chance in findings["tank_empty"].items())
    print_table(("knowing", "P(tank empty)"), rows)
    say("\nA flat battery explains the reading away. To go on, with the console in a browser:\n")
    pellucid = "pellucid" if shutil.which("pellucid") else _typed(Path(sys.argv[0]))
    say(f"  {pellucid} up\n\nand in another terminal:\n")
    for arguments in (
        f"explain {RESNET} {_typed(demo.COFFEE)} --method smoothgrad -o why.png",
        f"attack {RESNET} {_typed(demo.CAT)} --epsilon 2 -o fooled.png",
        f"query {GAUGE} Tank --given Gauge=empty --given Battery=flat --why",
        "--help",
    ):
        say(f"  {pellucid} {arguments}")


def _typed(path: Path) -> str:
    return shlex.quote(min(str(path), os.path.relpath(path), key=len))
