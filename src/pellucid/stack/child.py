"""A process that is restarted when it dies, and that cannot outlive its supervisor."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

MAX_LOG_BYTES = 20 * 2**20
_STEADY_SECONDS = 10
_MAX_PAUSE_SECONDS = 10
# The shell leaves a watcher in the process group, then becomes the command. The watcher's input
# closes when the supervisor dies, even by SIGKILL, and it then ends the whole group.
_WITH_WATCHER = (
    "exec 3<&0; (trap '' TERM; read _ <&3; kill -TERM 0; sleep 1; kill -KILL 0) & "
    'exec "$@" </dev/null 3<&-'
)


class Child:
    def __init__(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], logs: Path
    ) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self._command = command
        self._environment = environment
        self._pause = 0.0
        self._restart_at: float | None = None
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def exit_code(self) -> int | None:
        return self._process.poll()

    def tend(self) -> str | None:
        """Restart the process if it has died, ever less eagerly. Returns anything worth saying."""
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start()
            return None
        if (code := self.exit_code()) is None:
            self._trim_log()
            return None
        self.kill()
        steady = time.monotonic() - self._started > _STEADY_SECONDS
        self._pause = 0 if steady else min(2 * self._pause or 0.25, _MAX_PAUSE_SECONDS)
        self._restart_at = time.monotonic() + self._pause
        return f"{self.name} ended with status {code} and is being restarted. See {self.log}."

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self, patience: float = 0) -> None:
        """End the process and all that it started, after waiting for it to end by itself."""
        if self._restart_at is not None:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(patience, 0))
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])

    def _start(self) -> None:
        self._started, self._restart_at = time.monotonic(), None
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WITH_WATCHER, self.name, *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._environment,
                process_group=0,  # Not a session: Linux weighs `nice` just within one.
            )

    def _trim_log(self) -> None:
        with contextlib.suppress(OSError):
            if self.log.stat().st_size > MAX_LOG_BYTES:
                self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
                os.truncate(self.log, 0)
