"""Each rpc, read from its descriptor and joined to the handler method that answers it."""

import functools
import pkgutil
import re
from typing import NamedTuple

from google.longrunning import operations_proto_pb2
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from pellucid.api import SERVICES
from pellucid.handlers.context import Handler


class Method(NamedTuple):
    path: str  # As on the wire: /package.Service/Rpc.
    handler: type[Handler]
    attribute: str
    request: type[Message]
    streams_requests: bool
    streams_responses: bool
    is_job: bool


def handler_class(service: str) -> type[Handler]:
    return pkgutil.resolve_name(f"{__package__}.{SERVICES[service].handler}")


@functools.cache
def methods_of(service: str) -> dict[str, Method]:
    """The service's methods, by path."""
    handler = handler_class(service)
    methods = (_method(service, handler, rpc) for rpc in handler.service.methods)
    return {method.path: method for method in methods}


def method_at(path: str) -> Method:
    return methods_of(path.split("/")[1])[path]


def _method(service: str, handler: type[Handler], rpc: MethodDescriptor) -> Method:
    return Method(
        path=f"/{service}/{rpc.name}",
        handler=handler,
        attribute=re.sub("(?<=.)(?=[A-Z])", "_", rpc.name).lower(),
        request=GetMessageClass(rpc.input_type),
        streams_requests=rpc.client_streaming,
        streams_responses=rpc.server_streaming,
        is_job=rpc.GetOptions().HasExtension(operations_proto_pb2.operation_info),
    )
