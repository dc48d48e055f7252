"""Changes that would make a job fit. Each is estimated as the caller would send it back."""

from collections.abc import Iterator
from typing import NamedTuple

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.hardware import SHARDS_WEIGHTS, cannot_run, place, usable_bytes
from trainplan_service.core.memory.footprint import footprint
from trainplan_service.core.schema.common import Given
from trainplan_service.core.schema.estimates import Remedy
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.workload import Workload, vary_job

MOST_REMEDIES = 4
MOST_GPUS = 1024
LARGEST_SPLIT = 64  # a micro batch is cut into equal parts of at most this size


class Change(NamedTuple):
    description: str
    job: Given
    layout: Given

    def then(self, other: "Change") -> "Change":
        description = f"{self.description}; {other.description}" if self.description else other.description
        return Change(description, self.job | other.job, self.layout | other.layout)


def find_remedies(workload: Workload, layout: Layout, usable: int, needed: int, catalog: Catalog) -> list[Remedy]:
    """Least harmful first: changes that leave the results alone, then more hardware, then another recipe."""
    found: list[Remedy] = []

    def required(change: Change) -> int:
        changed = vary_job(workload, change.job) if change.job else workload
        moved = Layout(**vars(layout) | change.layout)
        memory = footprint(
            changed, place(moved, changed), moved.gradient_accumulation_steps, moved.per_device_eval_batch_size
        )
        return memory.required(memory.peak(moved.per_device_batch_size))

    def offer(change: Change, size: int, room: int = usable) -> bool:
        if size <= room:
            found.append(Remedy(change.description, change.job or None, change.layout or None, size, "fits"))
        return size <= room

    harmless, together = list(_harmless(workload, layout, usable)), Change("", {}, {})
    for change in harmless:
        if len(found) < MOST_REMEDIES:
            offer(change, required(change))
    if found:
        return found
    for index, change in enumerate(harmless):
        together = together.then(change)
        if index and offer(together, required(together)):
            return found
    if layout.gpu:
        sizes = [
            (usable_bytes(layout, gpu), gpu.name)
            for gpu in catalog.gpus
            if (gpu.memory_bytes or 0) >= needed and not cannot_run(workload, gpu)
        ]
        if larger := min((size for size in sizes if size[0] >= needed), default=None):
            offer(Change(f"use {larger[1]} GPUs", {}, {"gpu": larger[1]}), needed, larger[0])
    for alternatives in (_more_gpus(layout), _offload(workload, layout), _other_recipes(workload)):
        for change in alternatives:
            if offer(together.then(change), required(together.then(change))):
                break
    return found


def _harmless(workload: Workload, layout: Layout, usable: int) -> Iterator[Change]:
    job, batch = workload.job, layout.per_device_batch_size
    if (layout.per_device_eval_batch_size or 1) > 1:
        yield Change("evaluate one example at a time", {}, {"per_device_eval_batch_size": 1})
    if batch > 1 and batch * layout.gradient_accumulation_steps < 2**31:
        memory = footprint(workload, place(layout, workload), 2**31, layout.per_device_eval_batch_size)
        most = min(memory.largest_batch(usable), batch - 1, LARGEST_SPLIT)
        smaller = next((size for size in range(most, 1, -1) if batch % size == 0), 1)
        steps = layout.gradient_accumulation_steps * batch // smaller
        changes = {"per_device_batch_size": smaller, "gradient_accumulation_steps": steps}
        yield Change(f"use micro batches of {smaller} with {steps} accumulation steps", {}, changes)
    if job.optimizer == "adamw_foreach":
        yield Change("use fused AdamW", {"optimizer": "adamw_fused"}, {})
    if job.attention == "eager" and "sdpa" in workload.architecture.family.attention:
        yield Change("use SDPA attention", {"attention": "sdpa"}, {})
    if job.task == "causal_lm" and job.loss != "fused_linear":
        yield Change("use a fused linear loss", {"loss": "fused_linear"}, {})
    if workload.totals.layers and (not layout.gradient_checkpointing or layout.checkpoint_policy == "selective"):
        policy = {"checkpoint_policy": "full"} if layout.checkpoint_policy else {}
        yield Change("checkpoint every layer", {}, {"gradient_checkpointing": True} | policy)
    if layout.sharding not in SHARDS_WEIGHTS and layout.gpu_count > 1 and layout.pipeline_parallel_size == 1:
        yield Change("shard the weights", {}, {"sharding": "fsdp"})


def _more_gpus(layout: Layout) -> Iterator[Change]:
    gpus = layout.gpu_count
    sharding = "zero1" if layout.pipeline_parallel_size > 1 else "zero3" if layout.sharding == "zero3" else "fsdp"
    if layout.offload == "all":
        sharding = layout.sharding
    while (gpus := gpus * 2) <= MOST_GPUS:
        if gpus <= (layout.gpus_per_node or gpus) or gpus % (layout.gpus_per_node or 1) == 0:
            description = (
                f"shard with {sharding} over {gpus} GPUs, which multiplies the batch by {gpus // layout.gpu_count}"
            )
            yield Change(description, {}, {"gpu_count": gpus, "sharding": sharding})


def _offload(workload: Workload, layout: Layout) -> Iterator[Change]:
    if workload.job.method == "full" and layout.offload == "none" and layout.pipeline_parallel_size == 1:
        changes = {"sharding": "zero3", "offload": "optimizer"}
        yield Change("offload the optimizer to the host under ZeRO-3, which is slower", {}, changes)


def _other_recipes(workload: Workload) -> Iterator[Change]:
    job = workload.job
    if job.optimizer in ("adamw_fused", "adamw_foreach", "paged_adamw_32bit"):
        yield Change("use 8-bit AdamW", {"optimizer": "adamw_8bit"}, {})
    if workload.totals.layers:
        half = {"precision": "bf16"} if job.precision == "bf16_mixed" else {}
        if job.method == "full":
            yield Change("train LoRA adapters", {"method": "lora"} | half, {})
        if job.method != "qlora":
            yield Change("train QLoRA adapters", {"method": "qlora"} | half, {})
        if workload.architecture.shape.num_local_experts and not job.quantize_experts:
            yield Change("use QLoRA with quantised experts", {"method": "qlora", "quantize_experts": True} | half, {})
