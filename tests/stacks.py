"""Real stacks for tests: each is a `pellucid up` process with a home of its own."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time

import msgspec
import psutil

from pellucid import Client
from pellucid.settings import Settings

PELLUCID = [sys.executable, "-m", "pellucid"]


def free_ports(count):
    """The first of `count` free ports in a row, below those that the system hands out."""
    while True:
        first = random.SystemRandom().randrange(15_000, 30_000)
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


def eventually(condition, seconds=90):
    """The first true value of `condition`. The limit is there to end a hang, not to time it."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.05)
    return value


def variables(**settings):
    return {f"PELLUCID_{name.upper()}": str(value) for name, value in settings.items()}


def settings_of(environment):
    return msgspec.convert(dict(environment), Settings, strict=False)


class RunningStack:
    def __init__(self, home, port=None, **settings):
        self.home = home
        self.port = port or free_ports(7)
        self.env = variables(home=home, port=self.port, metrics_port=self.port + 4, **settings)
        self.settings = settings_of(self.env)

    def __enter__(self):
        self.process = subprocess.Popen(
            [*PELLUCID, "up", "--json"], env=os.environ | self.env, stdout=subprocess.PIPE
        )
        assert json.loads(self.process.stdout.readline() or "{}").get("state") == "ready"
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def address(self, host):
        return f"127.0.0.1:{self.settings.port_of(host)}"

    def client(self, **options):
        return Client(settings=self.settings, **options)

    def child(self, word):
        """The supervised process whose command has this word, or None while it restarts."""
        for process in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if word in " ".join(process.cmdline()).replace("/", " ").split():
                    return process
        return None

    def log(self, name):
        return (self.home / "logs" / f"{name}.log").read_text()
