"""The plain and the asyncio client. grpc is imported only when one is made, which keeps the command line quick."""

import json
from collections.abc import Coroutine, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from google.protobuf.message import Message

from trainplan import v1
from trainplan._errors import from_rpc_error, refusal
from trainplan._json.read import read_message
from trainplan._schema import LARGEST_MESSAGE_BYTES, METHODS, Method

DEFAULT_TARGET = "127.0.0.1:50051"
DEFAULT_TIMEOUT_SECONDS = 30.0
# Every call is a pure function, so any may be retried. A server that is stopping answers CANCELLED too.
RETRIES = {
    "maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "0.6s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
}  # fmt: skip
SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{}], "retryPolicy": RETRIES}],
}
CHANNEL_OPTIONS = (
    ("grpc.service_config", json.dumps(SERVICE_CONFIG)),
    ("grpc.per_rpc_retry_buffer_size", LARGEST_MESSAGE_BYTES + 2**16),
    # Find a server that is back within a second, however long it was gone, and give up on a silent one in two.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 1500),
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # Ping a server that has been silent for three seconds of a call. A frozen one is dropped three seconds later, and
    # its calls are retried on another. The second timeout is the first one's name in newer releases of gRPC.
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
)

Metadata = Sequence[tuple[str, str]]
Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)
Request_contra = TypeVar("Request_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)


class BoundCall(Protocol[Request_contra, Result_co]):
    def __call__(
        self, request: Request_contra | Mapping[str, Any] = ..., *, timeout: float | None = None
    ) -> Result_co: ...


class Call(Generic[Request, Response]):
    """One RPC, as a method of both clients. It takes its message, or a dict spelt as for the gateway."""

    def __init__(self, request: type[Request], response: type[Response]) -> None:
        self._method = next(method for method in METHODS.values() if method.request is request)

    @overload
    def __get__(self, client: "Client", owner: type) -> BoundCall[Request, Response]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> BoundCall[Request, Coroutine[Any, Any, Response]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else partial(client._call, self._method)


class Calls:
    """What both clients share.

    `target` is HOST:PORT, a comma-separated list of IPv4 addresses with ports, or any gRPC target name. Calls are
    spread over all of its addresses. `tls_ca` is a PEM file to trust, and turns TLS on; `tls` alone trusts gRPC's
    usual roots. `tls_server_name` is the name in the certificate, where it is not the target's.
    """

    compute_batch = Call(v1.ComputeBatchRequest, v1.ComputeBatchResponse)
    solve_accumulation = Call(v1.SolveAccumulationRequest, v1.SolveAccumulationResponse)
    estimate_quick_batch_size = Call(v1.EstimateQuickBatchSizeRequest, v1.EstimateQuickBatchSizeResponse)
    estimate_memory = Call(v1.EstimateMemoryRequest, v1.EstimateMemoryResponse)
    size_gpus = Call(v1.SizeGpusRequest, v1.SizeGpusResponse)
    estimate_throughput = Call(v1.EstimateThroughputRequest, v1.EstimateThroughputResponse)
    plan_run = Call(v1.PlanRunRequest, v1.PlanRunResponse)
    check_config = Call(v1.CheckConfigRequest, v1.CheckConfigResponse)
    bulk = Call(v1.BulkRequest, v1.BulkResponse)
    list_gpus = Call(v1.ListGpusRequest, v1.ListGpusResponse)
    list_models = Call(v1.ListModelsRequest, v1.ListModelsResponse)
    list_instances = Call(v1.ListInstancesRequest, v1.ListInstancesResponse)
    list_presets = Call(v1.ListPresetsRequest, v1.ListPresetsResponse)

    _is_async = False

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        tls_server_name: str | None = None,
    ) -> None:
        import grpc

        if "," in target and not target.startswith(("ipv4:", "ipv6:")):
            target = "ipv4:" + target.replace(" ", "").replace("localhost:", "127.0.0.1:")
        options: list[tuple[str, Any]] = list(CHANNEL_OPTIONS)
        if tls_server_name:
            options.append(("grpc.ssl_target_name_override", tls_server_name))
        if target.startswith(("127.", "localhost:", "[::1]", "ipv4:127.")):
            options.append(("grpc.enable_http_proxy", 0))  # a proxy in the environment cannot reach this machine
        library: Any = grpc.aio if self._is_async else grpc
        if tls or tls_ca:
            credentials = grpc.ssl_channel_credentials(Path(tls_ca).read_bytes() if tls_ca else None)
            self._channel = library.secure_channel(target, credentials, options)
        else:
            self._channel = library.insecure_channel(target, options)
        self._stubs = {
            name: self._channel.unary_unary(each.path, None, each.response.FromString) for name, each in METHODS.items()
        }
        self._metadata = [("authorization", f"Bearer {token.strip()}")] if token else []
        self._timeout = timeout
        self._rpc_error = grpc.RpcError

    def _send(self, stub: Any, method: Method, request: Any, timeout: float | None, metadata: Metadata = ()) -> Any:
        message = request if isinstance(request, method.request) else read_message(method.request, request or {})
        data = message.SerializeToString()
        if len(data) > LARGEST_MESSAGE_BYTES:
            raise refusal("BODY_TOO_LARGE", "", f"is over the limit of {LARGEST_MESSAGE_BYTES:,} bytes")
        timeout = self._timeout if timeout is None else timeout
        return stub(data, timeout=timeout, metadata=(*self._metadata, *metadata))


class Client(Calls):
    """Calls a trainplan server, with a timeout and with retries while it is unavailable. Threads can share one."""

    def _call(
        self,
        method: Method,
        request: Any = None,
        *,
        timeout: float | None = None,
        metadata: Metadata = (),
    ) -> Any:
        try:
            return self._send(self._stubs[method.name], method, request, timeout, metadata)
        except self._rpc_error as error:
            raise from_rpc_error(error) from error

    def _start(self, method: Method, request: Any, *, timeout: float, metadata: Metadata) -> Any:
        """Returns gRPC's future at once, so that the gateway can cancel the call."""
        return self._send(self._stubs[method.name].future, method, request, timeout, metadata)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Calls):
    """The same for asyncio. Make it inside the running loop."""

    _is_async = True

    async def _call(self, method: Method, request: Any = None, *, timeout: float | None = None) -> Any:
        try:
            return await self._send(self._stubs[method.name], method, request, timeout)
        except self._rpc_error as error:
            raise from_rpc_error(error) from error

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
