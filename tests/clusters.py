"""Real processes, started one by one, for tests that stop, kill or duplicate them."""

import contextlib
import os
import socket
import sys

import psutil
import redis

from pellucid import Client
from pellucid.api import HOSTS
from pellucid.errors import UnavailableError
from pellucid.stack.child import Child
from pellucid.stack.redis_server import redis_command
from pellucid.store import Store
from tests.stacks import eventually, free_ports, settings_of, variables


class Cluster:
    """A private Redis, and whichever services and workers are started on it."""

    def __init__(self, home, **settings):
        self.home = home
        self.port = free_ports(7)
        self.env = variables(**{"home": home, "port": self.port, "drain_seconds": 5} | settings)
        self.settings = settings_of(self.env)
        self.children = {}
        self._launches = {}
        self._clients = []

    def __enter__(self):
        (self.home / "logs").mkdir(parents=True, exist_ok=True)
        self.store = Store(self.settings)
        self.spawn("redis", redis_command(self.settings))
        self.await_redis()
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for child in self.children.values():
            child.kill()

    def spawn(self, name, command, **settings):
        self._launches[name] = (command, os.environ | self.env | variables(**settings))
        self.revive(name)

    def revive(self, name):
        self.children[name] = Child(name, *self._launches[name], self.home / "logs")

    def service(self, host, name=None, **settings):
        self.spawn(name or host, [sys.executable, "-m", "pellucid_services", host], **settings)

    def worker(self, *queues, name="worker", **settings):
        self.spawn(name, [sys.executable, "-m", "pellucid_workers", *queues], **settings)

    def kill(self, name):
        self.children.pop(name).kill()

    def pool_child(self, name="worker"):
        """The process that runs a worker's jobs."""
        children = psutil.Process(self.children[name].pid).children()
        return next(child for child in children if "--billiard-fork" in child.cmdline())

    def await_redis(self):
        def answers():
            with contextlib.suppress(UnavailableError, redis.BusyLoadingError):
                return self.store.redis.ping()

        eventually(answers)

    def await_services(self, *hosts, port=None):
        for host in hosts:
            self.await_port((port or self.port) + HOSTS.index(host))

    def await_port(self, port):
        def listens():
            for child in self.children.values():
                assert child.exit_code() is None, child.last_words()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        eventually(listens, 300)

    def client(self, address=None, token=None, timeout=None, **settings):
        chosen = settings_of(self.env | variables(**settings))
        self._clients.append(Client(address, token=token, timeout=timeout, settings=chosen))
        return self._clients[-1]

    def address(self, host):
        return f"127.0.0.1:{self.settings.port_of(host)}"

    def logs(self):
        return "".join(path.read_text() for path in sorted((self.home / "logs").iterdir()))
