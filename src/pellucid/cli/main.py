"""The `pellucid` command. A subcommand is imported when it is run, so that start-up is quick."""

import atexit
import errno
import gc
import os
import pkgutil
from typing import Any

import click

from pellucid.errors import PellucidError, suggest

Commands = dict[str, tuple[str, str]]  # Name -> where it is within this package, and what it does.

SECTIONS: dict[str, Commands] = {
    "Start here": {
        "demo": ("demo:command", "Start the stack, show what it does, and stop it."),
        "up": ("up:command", "Run Redis, the services, the workers and the console."),
        "models": ("models:command", "Add, list, show, remove, evaluate and optimize models."),
        "jobs": ("jobs:command", "List, show, wait for, cancel and fetch jobs."),
        "status": ("status:command", "Show the services, queues and workers."),
    },
    "Vision models": {
        "classify": ("classify:command", "Name what photos show."),
        "detect": ("detect:command", "Find objects, as boxes."),
        "segment": ("segment:command", "Give each pixel a class."),
        "scan": ("scan:command", "Slide a classifier over a large image."),
        "explain": ("explain:command", "Show which pixels led to an answer."),
        "attack": ("attack:command", "Change a photo slightly, to change the answer."),
        "robustness": ("attack:robustness", "Measure accuracy under attack."),
        "inspect": ("inspect:command", "List each layer's size, cost and receptive field."),
        "features": ("inspect:features", "Save a layer's output for a photo."),
        "visualize": ("visualize:command", "See what filters, channels and classes respond to."),
        "dream": ("dream:command", "Amplify what a network sees in a photo."),
        "stylize": ("stylize:command", "Repaint a photo in another picture's style."),
    },
    "Probabilistic models": {
        "query": ("query:command", "Ask what is likely, given evidence, and why."),
        "sample": ("sample:command", "Draw cases from a model."),
        "graph": ("graph:command", "Draw a model, and ask what is independent of what."),
        "sequence": ("sequence:command", "Score, filter, smooth, decode and forecast sequences."),
        "fit": ("fit:command", "Learn a model from a table."),
        "diagnose": ("diagnose:command", "Use photos as evidence in a network."),
        "convert": ("convert:command", "Save a network in another format."),
    },
}


class LazyGroup(click.Group):
    """A group that also has the commands of `sections`."""

    def __init__(self, *args: Any, sections: dict[str, Commands], **options: Any) -> None:
        super().__init__(*args, **options)
        self._sections = sections
        self._lazy = {name: row[0] for rows in sections.values() for name, row in rows.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._lazy]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self._lazy:
            return pkgutil.resolve_name(f"{__package__}.{self._lazy[cmd_name]}")
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}. {suggest(cmd_name, self.list_commands(ctx))}")
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = {
            name: ("", command.get_short_help_str(70)) for name, command in self.commands.items()
        }
        for title, rows in ({"Commands": own} | self._sections).items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl([(name, row[1]) for name, row in rows.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PellucidError as error:
            raise _failure(str(error)) from None
        except MemoryError:
            raise _failure("Out of memory. Try a smaller input, or a larger machine.") from None
        except UnicodeEncodeError:
            raise _failure(
                "An argument is not valid UTF-8. Retype it, or rename the file."
            ) from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            place = f"{error.filename}: " if error.filename else ""
            raise _failure(f"{place}{error.strerror or error}.") from None


def _failure(message: str) -> click.ClickException:
    from pellucid.cli.output import printable

    return click.ClickException(printable(message))


@click.group(
    cls=LazyGroup, sections=SECTIONS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="pellucid")
def main() -> None:
    """Run ONNX vision models and Bayesian networks, and see why they answer as they do.

    MODEL is a name in the catalog of the running stack (name or name@version), a file, or
    hf:owner/repo. A file or hub id runs in this process, and needs no stack.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Spinning threads crawl on busy cores.
    atexit.register(gc.freeze)  # Collecting garbage on the way out takes up to a second.
