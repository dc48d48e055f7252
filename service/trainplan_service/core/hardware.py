"""A Layout with its GPU looked up, its defaults filled in and its sizes checked against each other."""

from typing import NamedTuple, Protocol

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import RefusalError, refuse_both, required
from trainplan_service.core.exact import rational
from trainplan_service.core.models.description import FULL, HALF, Recipe
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.schema.job import CheckpointPolicy, Layout, Offload, Sharding
from trainplan_service.core.workload import Workload

NODE_GPUS = 8
DEEPSPEED = ("zero1", "zero2", "zero3")
FSDP = ("fsdp", "hybrid")
SHARDS_WEIGHTS = ("zero3", *FSDP)
Split = tuple[int, int, int]  # the tensor, pipeline and context-parallel sizes


class Parallel(Protocol):
    @property
    def gpu_count(self) -> int | None: ...

    tensor_parallel_size: int
    pipeline_parallel_size: int
    context_parallel_size: int


class Placement(NamedTuple):
    """Where a model's pieces are, apart from the batch and the kind of GPU."""

    gpus: int = 1
    per_node: int = 1
    tensor: int = 1
    pipeline: int = 1
    context: int = 1
    sharding: Sharding = "ddp"
    offload: Offload = "none"
    checkpointing: CheckpointPolicy | None = None

    @property
    def replicas(self) -> int:
        """GPUs that hold the same slice of the model, and so average its gradients."""
        return self.gpus // (self.tensor * self.pipeline)

    @property
    def data(self) -> int:
        return self.replicas // self.context

    @property
    def shards(self) -> int:
        """GPUs over which sharded state is spread."""
        if self.sharding == "hybrid":
            return min(self.replicas, max(self.per_node // self.tensor, 1))
        return 1 if self.sharding == "ddp" else self.replicas

    @property
    def casts_weights(self) -> bool:
        """The engine computes on 16-bit weights, and keeps any fp32 ones apart."""
        shards = self.sharding != "ddp" and (self.gpus > 1 or self.offload != "none")
        return shards or self.tensor * self.pipeline > 1

    def recipe(self, recipe: Recipe) -> Recipe:
        """The operations that run here. DeepSpeed and Megatron cast the model in place of autocast; FSDP does both.

        Adapters under DeepSpeed are counted as PEFT makes them, in fp32, which is the larger case.
        """
        if self.checkpointing and recipe.lora_rank:
            recipe = recipe._replace(checkpointing=True)
        if not self.casts_weights or (recipe.weight_size == FULL and not recipe.autocast):
            return recipe
        if self.sharding in FSDP:
            return recipe._replace(weight_size=HALF, adapter_size=HALF)
        return recipe._replace(weight_size=HALF, autocast=recipe.autocast and bool(recipe.lora_rank))


def data_parallel_size(layout: Parallel, prefix: str) -> int:
    gpus = layout.gpu_count or 1
    group = layout.tensor_parallel_size * layout.pipeline_parallel_size * layout.context_parallel_size
    if gpus % group:
        sizes = (
            f"tensor_parallel_size {layout.tensor_parallel_size} x pipeline_parallel_size "
            f"{layout.pipeline_parallel_size} x context_parallel_size {layout.context_parallel_size}"
        )
        problem = f"is {gpus}, which is not a multiple of {sizes}; the nearest is {max(round(gpus / group), 1) * group}"
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}gpu_count", problem)
    return gpus // group


def find_gpu(layout: Layout, catalog: Catalog, prefix: str = "layout.") -> Gpu | None:
    if layout.custom_gpu is not None:
        refuse_both(prefix, gpu=layout.gpu, custom_gpu=layout.custom_gpu)
        required(layout.custom_gpu.memory_bytes, f"{prefix}custom_gpu.memory_bytes")
        return layout.custom_gpu
    return None if layout.gpu is None else catalog.gpu(layout.gpu, f"{prefix}gpu")


def usable_bytes(layout: Layout, gpu: Gpu) -> int:
    return int((gpu.memory_bytes or 0) * rational(layout.usable_memory_fraction))


def place(layout: Layout, workload: Workload, prefix: str = "layout.") -> Placement:
    data_parallel_size(layout, prefix)
    check_splits(layout, workload, prefix)
    if layout.offload == "all" and layout.sharding not in SHARDS_WEIGHTS:
        problem = f"is all, which needs sharded weights, but {prefix}sharding is {layout.sharding}; give zero3 or fsdp"
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}offload", problem)
    per_node = min(layout.gpus_per_node or NODE_GPUS, layout.gpu_count)
    if layout.gpus_per_node and layout.gpu_count % per_node:
        nearest = max(round(layout.gpu_count / per_node), 1) * per_node
        problem = (
            f"is {layout.gpu_count}, which is not a multiple of gpus_per_node {per_node}; the nearest is {nearest}"
        )
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}gpu_count", problem)
    return Placement(
        layout.gpu_count,
        per_node,
        layout.tensor_parallel_size,
        layout.pipeline_parallel_size,
        layout.context_parallel_size,
        layout.sharding,
        layout.offload,
        (layout.checkpoint_policy or "full") if layout.gradient_checkpointing and workload.totals.layers else None,
    )


def check_splits(layout: Layout, workload: Workload, prefix: str) -> None:
    """Refuse a parallel size that the model cannot be cut into."""
    heads, tensor = workload.architecture.shape.num_key_value_heads, layout.tensor_parallel_size
    if heads % tensor:
        nearest = min(
            (size for size in range(1, min(heads, 1024) + 1) if heads % size == 0), key=lambda n: abs(n - tensor)
        )
        problem = f"is {tensor}, which does not divide the model's {heads} key-value heads; the nearest is {nearest}"
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}tensor_parallel_size", problem)
    for name, size, most, parts in (
        ("pipeline_parallel_size", layout.pipeline_parallel_size, max(workload.totals.layers, 1), "layers"),
        ("context_parallel_size", layout.context_parallel_size, workload.positions, "positions"),
    ):
        if size > most:
            problem = f"is {size}, which is more than the {parts} to split; the nearest is {most}"
            raise RefusalError("CONFLICTING_FIELDS", prefix + name, problem)


def cannot_run(workload: Workload, gpu: Gpu) -> list[Notice]:
    """What the recipe needs and the GPU lacks."""
    job, name, found = workload.job, gpu.name or "This GPU", []
    if job.precision in ("bf16", "bf16_mixed") and not gpu.supports_bf16:
        found.append(Notice("gpu_lacks_bf16", f"{name} has no bf16 arithmetic; set job.precision to fp16_mixed."))
    if job.attention == "flash_attention" and gpu.supports_flash_attention is False:
        found.append(
            Notice("gpu_lacks_flash_attention", f"{name} cannot run FlashAttention 2; set job.attention to sdpa.")
        )
    return found


def layout_warnings(layout: Layout, workload: Workload, gpu: Gpu | None) -> list[Notice]:
    found = workload.warnings + (cannot_run(workload, gpu) if gpu else [])
    if layout.checkpoint_policy not in (None, "full") and not layout.gradient_checkpointing:
        found.append(Notice("field_ignored", "layout.checkpoint_policy has no effect without gradient_checkpointing."))
    if layout.gradient_checkpointing and not workload.totals.layers:
        message = (
            f"layout.gradient_checkpointing has no effect: transformers' {workload.architecture.model_type} lacks it."
        )
        found.append(Notice("field_ignored", message))
    return found
