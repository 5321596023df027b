"""The whole platform on one machine: Redis, the services, the workers and the console."""

import contextlib
import importlib.util
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Self

import filelock
import msgspec

from pellucid.api import HOSTS, QUEUES, SERVERS, Queue
from pellucid.client import Client
from pellucid.errors import ConflictError, PellucidError, UnavailableError
from pellucid.listening import check_exposure, is_listening, join_address, local_name
from pellucid.retries import retrying
from pellucid.settings import LAST_FIRST_PORT, Settings
from pellucid.stack.child import Child
from pellucid.stack.redis_server import redis_command
from pellucid.store.connection import connect
from pellucid.store.queues import Queues

START_SECONDS = 300  # A first start compiles kernels.
_ANSWER_SECONDS = 10
_TEND_SECONDS = 0.1


class AlreadyRunningError(ConflictError):
    """Another stack holds the home folder."""


class Stack:
    """Running and ready inside a `with` block, and gone after it."""

    def __init__(
        self, settings: Settings, workers: int = 1, report: Callable[[str], None] = print
    ) -> None:
        name = local_name(settings)
        if settings.tls_cert and settings.address:  # A name that the certificate is valid for.
            name = settings.address.rpartition(":")[0].strip("[]")
        self.addresses = {
            server: join_address(name, settings.port_of(server)) for server in SERVERS
        }
        scheme = "https" if settings.tls_cert else "http"
        self.addresses["console"] = f"{scheme}://{self.addresses['console']}"
        self.settings = msgspec.structs.replace(
            settings.pointed_at(self.addresses["vision"]), home=str(settings.home_path)
        )
        self.logs = settings.home_path / "logs"
        self.children: dict[str, Child] = {}
        self._report = report
        self._workers: dict[Queue, int] = dict.fromkeys(QUEUES, 1) | {"quick": workers}
        if importlib.util.find_spec("pomegranate") is None:
            del self._workers["fit"]
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            check_exposure(self.settings)
            self.settings.home_path.mkdir(mode=0o700, parents=True, exist_ok=True)
            cleanup.enter_context(self._lock_home())
            _check_ports(self.settings.listen, self.settings.port)
            self.logs.mkdir(exist_ok=True)
            cleanup.callback(self._stop)
            self._start()
            self.settings.address_file.write_text(self.addresses["vision"])
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def supervise(self) -> None:
        """Restart any process that dies, until interrupted."""
        while True:
            for child in self.children.values():
                if news := child.tend():
                    self._report(news)
            time.sleep(_TEND_SECONDS)

    def _lock_home(self) -> contextlib.AbstractContextManager[object]:
        try:
            return filelock.FileLock(self.settings.home_path / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise AlreadyRunningError(
                f"Pellucid is already running on {self.settings.home_path}. Stop it, or set "
                "PELLUCID_HOME to another folder."
            ) from None

    def _start(self) -> None:
        redis = connect(self.settings)
        if self.settings.redis_url is None:
            self._spawn("redis", redis_command(self.settings))
            self._await("Redis", redis.ping)
        redis.ping()
        queues = Queues(redis, self.settings)
        known = {queue: set(queues.workers(queue)) for queue in self._workers}

        def has_new_worker(queue: Queue) -> bool:
            return not known[queue].issuperset(queues.workers(queue))

        python = [sys.executable, "-P", "-m"]
        for server in reversed(SERVERS):
            self._spawn(server, [*python, "pellucid_services", server])
        for queue, count in self._workers.items():
            command = [*python, "pellucid_workers", queue, "--concurrency", str(count)]
            # Long work yields the cores to calls and quick jobs.
            self._spawn(f"worker-{queue}", command if queue == "quick" else ["nice", *command])
        for server in SERVERS:
            self._await(f"The {server} service", is_listening, self.settings, server)
        self._check_answers()
        for queue in self._workers:
            self._await(f"The {queue} worker", has_new_worker, queue)

    def _check_answers(self) -> None:
        with Client(settings=self.settings, timeout=_ANSWER_SECONDS) as client:
            for host in HOSTS:
                try:
                    retrying(_ANSWER_SECONDS)(client.status, host)
                except UnavailableError:
                    if not self.settings.tls_cert:
                        raise
                    raise UnavailableError(
                        f"The TLS handshake with {self.addresses[host]} failed. Set "
                        "PELLUCID_ADDRESS to a host that the certificate names, PELLUCID_TLS_CA "
                        "to its authority and, for mutual TLS, the client's certificate and key."
                    ) from None

    def _spawn(self, name: str, command: list[str]) -> None:
        fields = msgspec.to_builtins(self.settings).items()
        settings = {name: "" if value is None else str(value) for name, value in fields}
        self.children[name] = Child(name, command, os.environ | settings, self.logs)

    def _await(self, what: str, is_ready: Callable[..., object], *arguments: object) -> None:
        end = time.monotonic() + START_SECONDS
        while time.monotonic() < end:
            with contextlib.suppress(UnavailableError):
                if is_ready(*arguments):
                    return
            for child in self.children.values():
                if child.exit_code() is not None:
                    raise PellucidError(
                        f"{child.name} did not start. The end of {child.log}:\n{child.last_words()}"
                    )
            time.sleep(0.05)
        raise UnavailableError(f"{what} was not ready in {START_SECONDS} s. See {self.logs}.")

    def _stop(self) -> None:
        self.settings.address_file.unlink(missing_ok=True)
        redis = [child for child in self.children.values() if child.name == "redis"]
        its_users = [child for child in self.children.values() if child.name != "redis"]
        for group in (its_users, redis):
            for child in group:
                child.ask_to_stop()
            end = time.monotonic() + self.settings.drain_seconds + 5
            for child in group:
                child.kill(end - time.monotonic())


def first_free_port(settings: Settings) -> int:
    """The port in the settings, or a later one where it and those after it are free."""
    for port in range(settings.port, min(settings.port + 1000, LAST_FIRST_PORT), len(SERVERS)):
        with contextlib.suppress(ConflictError):
            _check_ports(settings.listen, port)
            return port
    return settings.port


def _check_ports(listen: str, first: int) -> None:
    family = socket.AF_INET6 if ":" in listen else socket.AF_INET
    for port, server in enumerate(SERVERS, first):
        try:
            socket.create_server((listen, port), family=family).close()
        except OSError as error:
            raise ConflictError(
                f"Port {port}, for the {server} service, cannot be used: "
                f"{os.strerror(error.errno or 0).lower()}. Pick four free ports with --port."
            ) from None
