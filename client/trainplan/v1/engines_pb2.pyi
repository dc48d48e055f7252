from trainplan.v1 import options_pb2 as _options_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class EngineSettings(_message.Message):
    __slots__ = ("reduce_bucket_size", "overlap_comm", "contiguous_gradients", "prefetch_bucket_size", "param_persistence_threshold", "max_live_parameters", "max_reuse_distance", "sub_group_size", "fsdp_version", "reshard_after_forward", "keep_whole_gradients", "grad_reduce_in_bf16", "pin_memory")
    REDUCE_BUCKET_SIZE_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_COMM_FIELD_NUMBER: _ClassVar[int]
    CONTIGUOUS_GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    PREFETCH_BUCKET_SIZE_FIELD_NUMBER: _ClassVar[int]
    PARAM_PERSISTENCE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MAX_LIVE_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    MAX_REUSE_DISTANCE_FIELD_NUMBER: _ClassVar[int]
    SUB_GROUP_SIZE_FIELD_NUMBER: _ClassVar[int]
    FSDP_VERSION_FIELD_NUMBER: _ClassVar[int]
    RESHARD_AFTER_FORWARD_FIELD_NUMBER: _ClassVar[int]
    KEEP_WHOLE_GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    GRAD_REDUCE_IN_BF16_FIELD_NUMBER: _ClassVar[int]
    PIN_MEMORY_FIELD_NUMBER: _ClassVar[int]
    reduce_bucket_size: int
    overlap_comm: bool
    contiguous_gradients: bool
    prefetch_bucket_size: int
    param_persistence_threshold: int
    max_live_parameters: int
    max_reuse_distance: int
    sub_group_size: int
    fsdp_version: int
    reshard_after_forward: bool
    keep_whole_gradients: bool
    grad_reduce_in_bf16: bool
    pin_memory: bool
    def __init__(self, reduce_bucket_size: _Optional[int] = ..., overlap_comm: bool = ..., contiguous_gradients: bool = ..., prefetch_bucket_size: _Optional[int] = ..., param_persistence_threshold: _Optional[int] = ..., max_live_parameters: _Optional[int] = ..., max_reuse_distance: _Optional[int] = ..., sub_group_size: _Optional[int] = ..., fsdp_version: _Optional[int] = ..., reshard_after_forward: bool = ..., keep_whole_gradients: bool = ..., grad_reduce_in_bf16: bool = ..., pin_memory: bool = ...) -> None: ...
