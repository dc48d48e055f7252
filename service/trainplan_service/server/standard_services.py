"""gRPC's own health and reflection services, set up so that a silent caller cannot keep a thread."""

from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.rpc import error_details_pb2  # noqa: F401 (so that reflection can describe an error's details)
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from trainplan._errors import TrainplanError
from trainplan._schema import SERVICE
from trainplan_service.auth import check_token
from trainplan_service.server.servicer import abort
from trainplan_service.server.stalls import MESSAGE_SECONDS, StalledCalls

REFLECTION_SECONDS = 60.0  # a tool such as grpcurl keeps one stream open for all of its questions


def add_health(server: grpc.Server, stalled: StalledCalls) -> health.HealthServicer:
    """Probes need no token."""
    probes: Any = health.HealthServicer()
    probes.set(SERVICE.full_name, HealthCheckResponse.SERVING)

    def check(requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext) -> Any:
        return probes.Check(stalled.receive(requests, context) or HealthCheckRequest(), context)

    def watch(requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext, send: Callable[..., None]) -> None:
        with stalled.waiting_on_caller(context, MESSAGE_SECONDS):
            probes.Watch(next(requests, HealthCheckRequest()), context, send)

    # As on the library's own Watch. grpcio then passes `send`, and a watcher holds no thread after its first answer.
    watch.experimental_non_blocking = True  # type: ignore[attr-defined]
    codecs: tuple[Any, Any] = HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
    handlers: dict[str, Any] = {
        "Check": grpc.stream_unary_rpc_method_handler(check, *codecs),
        "Watch": grpc.stream_stream_rpc_method_handler(watch, *codecs),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(health.SERVICE_NAME, handlers)])
    return probes  # type: ignore[no-any-return]


def add_reflection(server: grpc.Server, stalled: StalledCalls, token: str | None) -> None:
    add: Any = reflection_pb2_grpc.add_ServerReflectionServicer_to_server
    add(_Reflection(stalled, token), server)


class _Reflection(reflection.ReflectionServicer):
    def __init__(self, stalled: StalledCalls, token: str | None) -> None:
        super().__init__([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME])
        self._stalled = stalled
        self._token = token

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Any:  # noqa: N802 (gRPC's name)
        try:
            check_token(self._token, dict(context.invocation_metadata()).get("authorization"))
        except TrainplanError as error:
            abort(context, error)
        with self._stalled.waiting_on_caller(context, REFLECTION_SECONDS):
            yield from super().ServerReflectionInfo(request_iterator, context)
