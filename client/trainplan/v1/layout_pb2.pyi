from trainplan.v1 import catalog_pb2 as _catalog_pb2
from trainplan.v1 import engines_pb2 as _engines_pb2
from trainplan.v1 import options_pb2 as _options_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Loading(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LOADING_UNSPECIFIED: _ClassVar[Loading]
    LOADING_SHARDED: _ClassVar[Loading]
    LOADING_HOST_ONCE: _ClassVar[Loading]
    LOADING_HOST_EACH_RANK: _ClassVar[Loading]
    LOADING_EACH_GPU: _ClassVar[Loading]
    LOADING_HOST_THEN_GPU: _ClassVar[Loading]

class Saving(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SAVING_UNSPECIFIED: _ClassVar[Saving]
    SAVING_SHARDED: _ClassVar[Saving]
    SAVING_WEIGHTS_ON_HOST: _ClassVar[Saving]
    SAVING_ALL_ON_HOST: _ClassVar[Saving]

class CheckpointPolicy(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CHECKPOINT_POLICY_UNSPECIFIED: _ClassVar[CheckpointPolicy]
    CHECKPOINT_POLICY_FULL: _ClassVar[CheckpointPolicy]
    CHECKPOINT_POLICY_SELECTIVE: _ClassVar[CheckpointPolicy]
    CHECKPOINT_POLICY_OFFLOAD: _ClassVar[CheckpointPolicy]

class Sharding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SHARDING_UNSPECIFIED: _ClassVar[Sharding]
    SHARDING_DDP: _ClassVar[Sharding]
    SHARDING_ZERO1: _ClassVar[Sharding]
    SHARDING_ZERO2: _ClassVar[Sharding]
    SHARDING_ZERO3: _ClassVar[Sharding]
    SHARDING_FSDP: _ClassVar[Sharding]
    SHARDING_HYBRID: _ClassVar[Sharding]

class Offload(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OFFLOAD_UNSPECIFIED: _ClassVar[Offload]
    OFFLOAD_NONE: _ClassVar[Offload]
    OFFLOAD_OPTIMIZER: _ClassVar[Offload]
    OFFLOAD_ALL: _ClassVar[Offload]
LOADING_UNSPECIFIED: Loading
LOADING_SHARDED: Loading
LOADING_HOST_ONCE: Loading
LOADING_HOST_EACH_RANK: Loading
LOADING_EACH_GPU: Loading
LOADING_HOST_THEN_GPU: Loading
SAVING_UNSPECIFIED: Saving
SAVING_SHARDED: Saving
SAVING_WEIGHTS_ON_HOST: Saving
SAVING_ALL_ON_HOST: Saving
CHECKPOINT_POLICY_UNSPECIFIED: CheckpointPolicy
CHECKPOINT_POLICY_FULL: CheckpointPolicy
CHECKPOINT_POLICY_SELECTIVE: CheckpointPolicy
CHECKPOINT_POLICY_OFFLOAD: CheckpointPolicy
SHARDING_UNSPECIFIED: Sharding
SHARDING_DDP: Sharding
SHARDING_ZERO1: Sharding
SHARDING_ZERO2: Sharding
SHARDING_ZERO3: Sharding
SHARDING_FSDP: Sharding
SHARDING_HYBRID: Sharding
OFFLOAD_UNSPECIFIED: Offload
OFFLOAD_NONE: Offload
OFFLOAD_OPTIMIZER: Offload
OFFLOAD_ALL: Offload

class Layout(_message.Message):
    __slots__ = ("gpu", "custom_gpu", "gpu_count", "gpus_per_node", "network_gbps", "usable_memory_fraction", "per_device_batch_size", "gradient_accumulation_steps", "per_device_eval_batch_size", "gradient_checkpointing", "checkpoint_policy", "sharding", "offload", "tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size", "host_memory_bytes", "loading", "saving", "engine")
    GPU_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_GPU_FIELD_NUMBER: _ClassVar[int]
    GPU_COUNT_FIELD_NUMBER: _ClassVar[int]
    GPUS_PER_NODE_FIELD_NUMBER: _ClassVar[int]
    NETWORK_GBPS_FIELD_NUMBER: _ClassVar[int]
    USABLE_MEMORY_FRACTION_FIELD_NUMBER: _ClassVar[int]
    PER_DEVICE_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_ACCUMULATION_STEPS_FIELD_NUMBER: _ClassVar[int]
    PER_DEVICE_EVAL_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_CHECKPOINTING_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_POLICY_FIELD_NUMBER: _ClassVar[int]
    SHARDING_FIELD_NUMBER: _ClassVar[int]
    OFFLOAD_FIELD_NUMBER: _ClassVar[int]
    TENSOR_PARALLEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_PARALLEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_PARALLEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    HOST_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    LOADING_FIELD_NUMBER: _ClassVar[int]
    SAVING_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    gpu: str
    custom_gpu: _catalog_pb2.Gpu
    gpu_count: int
    gpus_per_node: int
    network_gbps: float
    usable_memory_fraction: float
    per_device_batch_size: int
    gradient_accumulation_steps: int
    per_device_eval_batch_size: int
    gradient_checkpointing: bool
    checkpoint_policy: CheckpointPolicy
    sharding: Sharding
    offload: Offload
    tensor_parallel_size: int
    pipeline_parallel_size: int
    context_parallel_size: int
    host_memory_bytes: int
    loading: Loading
    saving: Saving
    engine: _engines_pb2.EngineSettings
    def __init__(self, gpu: _Optional[str] = ..., custom_gpu: _Optional[_Union[_catalog_pb2.Gpu, _Mapping]] = ..., gpu_count: _Optional[int] = ..., gpus_per_node: _Optional[int] = ..., network_gbps: _Optional[float] = ..., usable_memory_fraction: _Optional[float] = ..., per_device_batch_size: _Optional[int] = ..., gradient_accumulation_steps: _Optional[int] = ..., per_device_eval_batch_size: _Optional[int] = ..., gradient_checkpointing: bool = ..., checkpoint_policy: _Optional[_Union[CheckpointPolicy, str]] = ..., sharding: _Optional[_Union[Sharding, str]] = ..., offload: _Optional[_Union[Offload, str]] = ..., tensor_parallel_size: _Optional[int] = ..., pipeline_parallel_size: _Optional[int] = ..., context_parallel_size: _Optional[int] = ..., host_memory_bytes: _Optional[int] = ..., loading: _Optional[_Union[Loading, str]] = ..., saving: _Optional[_Union[Saving, str]] = ..., engine: _Optional[_Union[_engines_pb2.EngineSettings, _Mapping]] = ...) -> None: ...
