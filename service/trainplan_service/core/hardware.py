"""A Layout with its defaults filled in and its sizes checked against each other."""

from typing import Any, NamedTuple, Protocol

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.schema.job import (
    CheckpointPolicy,
    EngineSettings,
    Layout,
    Loading,
    Offload,
    Saving,
    Sharding,
)
from trainplan_service.core.workload import Workload

NODE_GPUS = 8  # unless a layout says otherwise
LARGEST_SPLIT = 1024  # that a refusal suggests
DEEPSPEED = ("zero1", "zero2", "zero3")
FSDP = ("fsdp", "hybrid")
SHARDS_WEIGHTS = ("zero3", *FSDP)
SHARDS_GRADIENTS = ("zero2", *SHARDS_WEIGHTS)


class Split(NamedTuple):
    """The ways in which one replica of the model is cut."""

    tensor: int
    pipeline: int
    context: int

    @property
    def gpus(self) -> int:
        return self.tensor * self.pipeline * self.context


class Parallel(Protocol):
    @property
    def gpu_count(self) -> int | None: ...

    tensor_parallel_size: int
    pipeline_parallel_size: int
    context_parallel_size: int


class EngineOptions(NamedTuple):
    """EngineSettings with its defaults filled in, apart from FSDP's version, which depends on the job."""

    reduce_bucket_size: int = EngineSettings.DEFAULT_REDUCE_BUCKET_SIZE
    overlap_comm: bool = EngineSettings.DEFAULT_OVERLAP_COMM
    contiguous_gradients: bool = EngineSettings.DEFAULT_CONTIGUOUS_GRADIENTS
    prefetch_bucket_size: int = EngineSettings.DEFAULT_PREFETCH_BUCKET_SIZE
    param_persistence_threshold: int = EngineSettings.DEFAULT_PARAM_PERSISTENCE_THRESHOLD
    max_live_parameters: int = EngineSettings.DEFAULT_MAX_LIVE_PARAMETERS
    max_reuse_distance: int = EngineSettings.DEFAULT_MAX_REUSE_DISTANCE
    sub_group_size: int = EngineSettings.DEFAULT_SUB_GROUP_SIZE
    fsdp_version: int | None = None
    reshard_after_forward: bool = EngineSettings.DEFAULT_RESHARD_AFTER_FORWARD
    keep_whole_gradients: bool = EngineSettings.DEFAULT_KEEP_WHOLE_GRADIENTS
    grad_reduce_in_bf16: bool = EngineSettings.DEFAULT_GRAD_REDUCE_IN_BF16
    pin_memory: bool = EngineSettings.DEFAULT_PIN_MEMORY


def given_settings(settings: EngineSettings | None) -> dict[str, Any]:
    """The fields that are set, by name."""
    return {name: value for name, value in vars(settings or EngineSettings()).items() if value is not None}


USUAL_ENGINE_OPTIONS = EngineOptions()


def engine_options(settings: EngineSettings | None) -> EngineOptions:
    if settings is None:
        return USUAL_ENGINE_OPTIONS
    return EngineOptions(**given_settings(settings))


class Placement(NamedTuple):
    """Where a model's pieces are, apart from the batch and the kind of GPU."""

    gpus: int = 1
    per_node: int = 1
    tensor: int = 1  # the tensor-parallel size
    pipeline: int = 1
    context: int = 1
    sharding: Sharding = "ddp"
    offload: Offload = "none"
    checkpointing: CheckpointPolicy | None = None
    loading: Loading = Layout.loading
    saving: Saving = Layout.saving
    engine: EngineOptions = USUAL_ENGINE_OPTIONS

    @property
    def slices(self) -> int:
        """The parts into which tensor and pipeline parallelism cut the model."""
        return self.tensor * self.pipeline

    @property
    def replicas(self) -> int:
        """GPUs that hold the same slice of the model, and so average its gradients."""
        return self.gpus // (self.tensor * self.pipeline)

    @property
    def data(self) -> int:
        """The data-parallel size: replicas that work on different examples."""
        return self.replicas // self.context

    @property
    def shards(self) -> int:
        """Replicas over which sharded state is spread."""
        if self.sharding == "ddp":
            return 1
        if self.sharding == "hybrid":
            replicas_in_a_node = max(self.per_node // self.tensor, 1)
            return min(self.replicas, replicas_in_a_node)
        return self.replicas

    @property
    def weight_shards(self) -> int:
        return self.shards if self.sharding in SHARDS_WEIGHTS else 1

    @property
    def gradient_shards(self) -> int:
        return self.shards if self.sharding in SHARDS_GRADIENTS else 1

    @property
    def spans_nodes(self) -> bool:
        return self.gpus > self.per_node


def data_parallel_size(layout: Parallel, prefix: str) -> int:
    gpus = layout.gpu_count or 1
    group = layout.tensor_parallel_size * layout.pipeline_parallel_size * layout.context_parallel_size
    if gpus % group:
        sizes = (
            f"tensor_parallel_size {layout.tensor_parallel_size} x pipeline_parallel_size "
            f"{layout.pipeline_parallel_size} x context_parallel_size {layout.context_parallel_size}"
        )
        raise _not_a_multiple(f"{prefix}gpu_count", gpus, group, sizes)
    return gpus // group


def _not_a_multiple(field: str, gpus: int, group: int, group_name: str) -> RefusalError:
    nearest = max(round(gpus / group), 1) * group
    problem = f"is {gpus}, which is not a multiple of {group_name}; the nearest is {nearest}"
    return RefusalError("CONFLICTING_FIELDS", field, problem)


def place(layout: Layout, workload: Workload, prefix: str = "layout.") -> Placement:
    data_parallel_size(layout, prefix)
    check_splits(layout, workload, prefix)
    if layout.offload == "all" and layout.sharding not in SHARDS_WEIGHTS:
        problem = f"is all, which needs sharded weights, but {prefix}sharding is {layout.sharding}; give zero3 or fsdp"
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}offload", problem)
    per_node = min(layout.gpus_per_node or NODE_GPUS, layout.gpu_count)
    if layout.gpus_per_node and layout.gpu_count % per_node:
        raise _not_a_multiple(f"{prefix}gpu_count", layout.gpu_count, per_node, f"gpus_per_node {per_node}")
    checkpointing = None
    if layout.gradient_checkpointing and workload.totals.layers:
        checkpointing = layout.checkpoint_policy or Layout.DEFAULT_CHECKPOINT_POLICY
    return Placement(
        gpus=layout.gpu_count,
        per_node=per_node,
        tensor=layout.tensor_parallel_size,
        pipeline=layout.pipeline_parallel_size,
        context=layout.context_parallel_size,
        sharding=layout.sharding,
        offload=layout.offload,
        checkpointing=checkpointing,
        loading=layout.loading,
        saving=layout.saving,
        engine=engine_options(layout.engine),
    )


def check_splits(layout: Layout, workload: Workload, prefix: str) -> None:
    """Refuse a parallel size that the model cannot be cut into."""
    heads = workload.architecture.shape.num_key_value_heads
    tensor = layout.tensor_parallel_size
    if heads % tensor:
        dividing = [size for size in range(1, min(heads, LARGEST_SPLIT) + 1) if heads % size == 0]
        nearest = min(dividing, key=lambda size: abs(size - tensor))
        problem = f"is {tensor}, which does not divide the model's {heads} key-value heads; the nearest is {nearest}"
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}tensor_parallel_size", problem)
    layers = max(workload.totals.layers, 1)
    if layout.pipeline_parallel_size > layers:
        raise _too_many_parts(f"{prefix}pipeline_parallel_size", layout.pipeline_parallel_size, layers, "layers")
    if layout.context_parallel_size > workload.positions:
        field = f"{prefix}context_parallel_size"
        raise _too_many_parts(field, layout.context_parallel_size, workload.positions, "positions")


def _too_many_parts(field: str, size: int, most: int, parts: str) -> RefusalError:
    problem = f"is {size}, which is more than the {parts} to split; the nearest is {most}"
    return RefusalError("CONFLICTING_FIELDS", field, problem)
