from trainplan.v1 import batch_pb2 as _batch_pb2
from trainplan.v1 import check_pb2 as _check_pb2
from trainplan.v1 import common_pb2 as _common_pb2
from trainplan.v1 import gpu_sizing_pb2 as _gpu_sizing_pb2
from trainplan.v1 import memory_pb2 as _memory_pb2
from trainplan.v1 import options_pb2 as _options_pb2
from trainplan.v1 import plan_pb2 as _plan_pb2
from trainplan.v1 import quick_batch_size_pb2 as _quick_batch_size_pb2
from trainplan.v1 import throughput_pb2 as _throughput_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BulkRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[BulkItem]
    def __init__(self, requests: _Optional[_Iterable[_Union[BulkItem, _Mapping]]] = ...) -> None: ...

class BulkItem(_message.Message):
    __slots__ = ("batch", "accumulation", "quick_batch_size", "memory", "gpu_sizing", "throughput", "plan", "check")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATION_FIELD_NUMBER: _ClassVar[int]
    QUICK_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    GPU_SIZING_FIELD_NUMBER: _ClassVar[int]
    THROUGHPUT_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.ComputeBatchRequest
    accumulation: _batch_pb2.SolveAccumulationRequest
    quick_batch_size: _quick_batch_size_pb2.EstimateQuickBatchSizeRequest
    memory: _memory_pb2.EstimateMemoryRequest
    gpu_sizing: _gpu_sizing_pb2.SizeGpusRequest
    throughput: _throughput_pb2.EstimateThroughputRequest
    plan: _plan_pb2.PlanRunRequest
    check: _check_pb2.CheckConfigRequest
    def __init__(self, batch: _Optional[_Union[_batch_pb2.ComputeBatchRequest, _Mapping]] = ..., accumulation: _Optional[_Union[_batch_pb2.SolveAccumulationRequest, _Mapping]] = ..., quick_batch_size: _Optional[_Union[_quick_batch_size_pb2.EstimateQuickBatchSizeRequest, _Mapping]] = ..., memory: _Optional[_Union[_memory_pb2.EstimateMemoryRequest, _Mapping]] = ..., gpu_sizing: _Optional[_Union[_gpu_sizing_pb2.SizeGpusRequest, _Mapping]] = ..., throughput: _Optional[_Union[_throughput_pb2.EstimateThroughputRequest, _Mapping]] = ..., plan: _Optional[_Union[_plan_pb2.PlanRunRequest, _Mapping]] = ..., check: _Optional[_Union[_check_pb2.CheckConfigRequest, _Mapping]] = ...) -> None: ...

class BulkResponse(_message.Message):
    __slots__ = ("results", "warnings")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[BulkResult]
    warnings: _containers.RepeatedCompositeFieldContainer[_common_pb2.Notice]
    def __init__(self, results: _Optional[_Iterable[_Union[BulkResult, _Mapping]]] = ..., warnings: _Optional[_Iterable[_Union[_common_pb2.Notice, _Mapping]]] = ...) -> None: ...

class BulkResult(_message.Message):
    __slots__ = ("batch", "accumulation", "quick_batch_size", "memory", "gpu_sizing", "throughput", "plan", "check", "error")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATION_FIELD_NUMBER: _ClassVar[int]
    QUICK_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    GPU_SIZING_FIELD_NUMBER: _ClassVar[int]
    THROUGHPUT_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.ComputeBatchResponse
    accumulation: _batch_pb2.SolveAccumulationResponse
    quick_batch_size: _quick_batch_size_pb2.EstimateQuickBatchSizeResponse
    memory: _memory_pb2.EstimateMemoryResponse
    gpu_sizing: _gpu_sizing_pb2.SizeGpusResponse
    throughput: _throughput_pb2.EstimateThroughputResponse
    plan: _plan_pb2.PlanRunResponse
    check: _check_pb2.CheckConfigResponse
    error: BulkError
    def __init__(self, batch: _Optional[_Union[_batch_pb2.ComputeBatchResponse, _Mapping]] = ..., accumulation: _Optional[_Union[_batch_pb2.SolveAccumulationResponse, _Mapping]] = ..., quick_batch_size: _Optional[_Union[_quick_batch_size_pb2.EstimateQuickBatchSizeResponse, _Mapping]] = ..., memory: _Optional[_Union[_memory_pb2.EstimateMemoryResponse, _Mapping]] = ..., gpu_sizing: _Optional[_Union[_gpu_sizing_pb2.SizeGpusResponse, _Mapping]] = ..., throughput: _Optional[_Union[_throughput_pb2.EstimateThroughputResponse, _Mapping]] = ..., plan: _Optional[_Union[_plan_pb2.PlanRunResponse, _Mapping]] = ..., check: _Optional[_Union[_check_pb2.CheckConfigResponse, _Mapping]] = ..., error: _Optional[_Union[BulkError, _Mapping]] = ...) -> None: ...

class BulkError(_message.Message):
    __slots__ = ("code", "reason", "message", "field_violations")
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELD_VIOLATIONS_FIELD_NUMBER: _ClassVar[int]
    code: int
    reason: str
    message: str
    field_violations: _containers.RepeatedCompositeFieldContainer[FieldViolation]
    def __init__(self, code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., field_violations: _Optional[_Iterable[_Union[FieldViolation, _Mapping]]] = ...) -> None: ...

class FieldViolation(_message.Message):
    __slots__ = ("field", "description")
    FIELD_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    field: str
    description: str
    def __init__(self, field: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...
