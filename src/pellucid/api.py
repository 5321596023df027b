"""The map of the API: which process serves each gRPC service, and which class handles it."""

import os
import re
from pathlib import PurePath
from typing import Literal, NamedTuple, get_args

from pellucid.suffixes import FORMATS

Host = Literal["vision", "explain", "query"]
Queue = Literal["quick", "long", "fit"]
Family = Literal["vision", "probabilistic"]
JobState = Literal["QUEUED", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"]

HOSTS: tuple[Host, ...] = get_args(Host)
SERVERS: tuple[str, ...] = (*HOSTS, "console")  # In the order of their ports.
QUEUES: tuple[Queue, ...] = get_args(Queue)
JOB_STATES: tuple[JobState, ...] = get_args(JobState)
FAMILY_HOSTS: dict[Family, Host] = {"vision": "vision", "probabilistic": "query"}

MAX_REQUEST_BYTES = 64 * 2**20
CHUNK_BYTES = 2**20


class Service(NamedTuple):
    host: Host | None  # None: every port serves it.
    handler: str  # Within pellucid.handlers.


SERVICES = {
    "pellucid.v1.VisionService": Service("vision", "vision:VisionHandler"),
    "pellucid.v1.AnalysisService": Service("vision", "analysis:AnalysisHandler"),
    "inference.GRPCInferenceService": Service("vision", "inference:InferenceHandler"),
    "pellucid.v1.ExplainService": Service("explain", "explain:ExplainHandler"),
    "pellucid.v1.AttackService": Service("explain", "attack:AttackHandler"),
    "pellucid.v1.SynthesisService": Service("explain", "synthesis:SynthesisHandler"),
    "pellucid.v1.QueryService": Service("query", "query:QueryHandler"),
    "pellucid.v1.GraphService": Service("query", "graph:GraphHandler"),
    "pellucid.v1.GaussianService": Service("query", "gaussian:GaussianHandler"),
    "pellucid.v1.SequenceService": Service("query", "sequence:SequenceHandler"),
    "pellucid.v1.MixtureService": Service("query", "mixture:MixtureHandler"),
    "pellucid.v1.LearningService": Service("query", "learning:LearningHandler"),
    "pellucid.v1.DiagnosisService": Service("query", "diagnosis:DiagnosisHandler"),
    "pellucid.v1.CatalogService": Service(None, "catalog:CatalogHandler"),
    "pellucid.v1.FileService": Service(None, "files:FileHandler"),
    "pellucid.v1.StatusService": Service(None, "operations:StatusHandler"),
    "google.longrunning.Operations": Service(None, "operations:OperationsHandler"),
}

_CATALOG_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}(@[0-9]{1,9})?")
_OTHER_SUFFIXES = {
    *(".onnx", ".gz"),
    # Not models, but given as one by mistake.
    *(".csv", ".tsv", ".parquet", ".jpg", ".jpeg", ".png", ".pt", ".pth", ".h5", ".safetensors"),
}


def is_catalog_name(model: str) -> bool:
    """Whether the text has the form `name` or `name@version`, and not that of a file."""
    suffix = PurePath(model).suffix.lower()
    is_file = suffix in FORMATS or suffix in _OTHER_SUFFIXES
    return bool(_CATALOG_NAME.fullmatch(model)) and not is_file


def is_local(model: str | os.PathLike[str]) -> bool:
    """Whether a user means a file or a hub id, which runs in their own process."""
    return not isinstance(model, str) or not is_catalog_name(model)
