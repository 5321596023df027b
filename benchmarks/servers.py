"""MLServer in an environment of its own, and a closed loop of clients for any gRPC server."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from pellucid.v1 import inference_pb2

PEERS = Path(__file__).parent / "peers"
OPEN_INFERENCE = "/inference.GRPCInferenceService/"
CLIENTS = 8


class Load(NamedTuple):
    rate: float
    p50_ms: float
    p99_ms: float


def peer_python() -> Path:
    """The interpreter in `PEER_VENV`, made on first use, since MLServer's pins clash with ours."""
    venv = Path(os.environ.get("PEER_VENV") or Path(tempfile.gettempdir(), "pellucid-peer-venv"))
    if not (venv / "bin" / "mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = [venv / "bin" / "pip", "install", "--quiet"]
        subprocess.run([*install, "--no-deps", "openvino"], check=True)  # Less its telemetry.
        # MLServer 1.7's workers do not start on later releases of uvloop.
        subprocess.run([*install, "mlserver", "uvloop<0.22", "onnxruntime", "pillow"], check=True)
    return venv / "bin" / "python"


@contextlib.contextmanager
def mlserver(models: Mapping[str, tuple[Path, dict]], workers: int) -> Iterator[str]:
    """Serve each named file, with its options for the runtime. Gives the address."""
    with tempfile.TemporaryDirectory() as folder:
        port = _free_port()
        settings = {"host": "127.0.0.1", "grpc_port": port, "http_port": _free_port()}
        settings |= {"parallel_workers": workers, "debug": False, "metrics_endpoint": None}
        settings |= {"grpc_max_message_length": 2**26}
        Path(folder, "settings.json").write_text(json.dumps(settings))
        for name, (path, options) in models.items():
            described = {"name": name, "implementation": "mlserver_runtime.Classifier"}
            described["parameters"] = {"uri": str(path), "extra": options}
            Path(folder, name).mkdir()
            Path(folder, name, "model-settings.json").write_text(json.dumps(described))
        command = [peer_python().with_name("mlserver"), "start", folder]
        environment = os.environ | {"PYTHONPATH": str(PEERS)}
        log = Path(folder, "log")
        with log.open("w") as sink:
            server = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=sink, stderr=sink
            )
        try:
            address = f"127.0.0.1:{port}"
            while not all(_is_ready(address, name) for name in models):
                if server.poll() is not None:
                    raise RuntimeError(f"MLServer stopped:\n{log.read_text()}")
                time.sleep(0.3)
            yield address
        finally:
            server.terminate()
            server.wait()


def drive(address: str, method: str, requests: Sequence[bytes], seconds: float) -> Load:
    """Each client sends its next request when the last is answered. They share the server's cores,
    so requests are encoded beforehand and answers are not decoded."""
    turns, calls, failures = itertools.count(), [], []
    begin = time.perf_counter() + min(seconds / 4, 0.7)
    end = begin + seconds

    def client() -> None:
        with grpc.insecure_channel(address) as channel:
            call = channel.unary_unary(method)
            while (sent := time.perf_counter()) < end:
                try:
                    call(requests[next(turns) % len(requests)])
                except grpc.RpcError as error:
                    failures.append(error)
                    return
                calls.append((sent, time.perf_counter()))

    clients = [threading.Thread(target=client) for _ in range(CLIENTS)]
    for each in clients:
        each.start()
    for each in clients:
        each.join()
    if failures:
        raise failures[0]
    waits = [1000 * (done - sent) for sent, done in calls if begin <= done < end]
    return Load(len(waits) / seconds, *np.percentile(waits or np.nan, [50, 99]).tolist())


def _is_ready(address: str, name: str) -> bool:
    with grpc.insecure_channel(address) as channel, contextlib.suppress(grpc.RpcError):
        request = inference_pb2.ModelReadyRequest(name=name).SerializeToString()
        answer = channel.unary_unary(OPEN_INFERENCE + "ModelReady")(request)
        return inference_pb2.ModelReadyResponse.FromString(answer).ready
    return False


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
