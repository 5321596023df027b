"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def card_options(command: Command) -> Command:
    return together(
        click.option("--preset", help="How pixels become a tensor, such as imagenet or unit."),
        click.option("--card", type=INPUT_FILE, help="A model card, in YAML or JSON."),
        click.option("--labels", type=INPUT_FILE, help="The class names, one a line."),
    )(command)


def job_options(command: Command) -> Command:
    return together(
        click.option("--detach", is_flag=True, help="Print the job's id, and do not wait."),
        click.option("--request-id", default="", help="Repeating it returns the same job."),
    )(command)
