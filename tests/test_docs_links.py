"""The links, anchors, paths and options that the manual names exist."""

import functools
import re

import click
import pytest

from pellucid.cli.main import main
from tests.docs import FENCE, PAGES, ROOT


def prose(path):
    return FENCE.sub("", path.read_text())


def links(path):
    """Each link within the project, as a file and an anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
        file, _, anchor = target.partition("#")
        yield (path.parent / file).resolve() if file else path, anchor


@functools.cache
def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in set(links(ROOT / page))
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_named_paths_exist(page):
    folders = "benchmarks|deploy/kubernetes|examples|protos|scripts|src|tests"
    named = re.findall(rf"[` ]((?:{folders})/[\w./-]*\w)", prose(ROOT / page))
    made_by_users = ("secrets.env",)
    assert [n for n in named if not (ROOT / n).exists() and not n.endswith(made_by_users)] == []


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links(ROOT / "README.md")}
    assert [page for page in PAGES[1:] if ROOT / page not in linked] == []


def commands(command):
    """Those that do something, with no subcommands."""
    if not isinstance(command, click.Group):
        return [command]
    context = click.Context(command)
    below = (command.get_command(context, name) for name in command.list_commands(context))
    return [leaf for each in below for leaf in commands(each)]


def flags(command):
    return {flag for option in command.params for flag in option.opts + option.secondary_opts}


def test_named_options_exist():
    known = {"--help"}.union(*map(flags, commands(main)))
    unknown = {
        (page, flag)
        for page in PAGES
        for flag in re.findall(r"`(--[a-z-]+)", prose(ROOT / page))
        if flag not in known
    }
    assert unknown == set()


def test_every_command_takes_json():
    assert [command.name for command in commands(main) if "--json" not in flags(command)] == []
