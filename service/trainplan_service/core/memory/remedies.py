"""Changes that would make a job fit. Each is estimated as the caller would send it back."""

from collections.abc import Iterator
from typing import NamedTuple

from trainplan_service.core.cards import cannot_run, usable_bytes
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.hardware import SHARDS_WEIGHTS, place
from trainplan_service.core.limits import INT32_MAX
from trainplan_service.core.memory.footprint import footprint
from trainplan_service.core.schema.common import Given
from trainplan_service.core.schema.estimates import Remedy
from trainplan_service.core.schema.job import Layout, Sharding
from trainplan_service.core.workload import Workload, vary_job

MOST_REMEDIES = 4
MOST_GPUS = 1024
LARGEST_PART = 64  # A micro batch is cut into equal parts of at most this size.


class Change(NamedTuple):
    description: str
    job: Given
    layout: Given

    def then(self, other: "Change") -> "Change":
        description = f"{self.description}; {other.description}" if self.description else other.description
        return Change(description, job=self.job | other.job, layout=self.layout | other.layout)

    def as_remedy(self, required_bytes: int) -> Remedy:
        return Remedy(
            description=self.description,
            job=self.job or None,
            layout=self.layout or None,
            required_bytes=required_bytes,
            verdict="fits",
        )


NO_CHANGE = Change("", job={}, layout={})


def _of_job(description: str, **fields: object) -> Change:
    return Change(description, job=fields, layout={})


def _of_layout(description: str, **fields: object) -> Change:
    return Change(description, job={}, layout=fields)


def find_remedies(workload: Workload, layout: Layout, usable: int, needed: int, catalog: Catalog) -> list[Remedy]:
    """Least harmful first: changes that leave the results alone, then more hardware, then another recipe."""
    found: list[Remedy] = []

    def offer_if_it_fits(change: Change) -> bool:
        required = _required_after(change, workload, layout)
        if required <= usable:
            found.append(change.as_remedy(required))
        return required <= usable

    harmless = list(_harmless(workload, layout, usable))
    for change in harmless:
        if len(found) < MOST_REMEDIES:
            offer_if_it_fits(change)
    if found:
        return found

    # None is enough alone, so add one after another.
    together = harmless[0] if harmless else NO_CHANGE
    for change in harmless[1:]:
        together = together.then(change)
        if offer_if_it_fits(together):
            return found

    # All of them are not enough either, so add to them the first of each dearer kind that is.
    if larger := _larger_gpu(workload, layout, needed, catalog):
        found.append(larger.as_remedy(needed))
    for kind in (_more_gpus(layout), _offload(workload, layout), _other_recipes(workload)):
        for change in kind:
            if offer_if_it_fits(together.then(change)):
                break
    return found


def _required_after(change: Change, workload: Workload, layout: Layout) -> int:
    if change.job:
        workload = vary_job(workload, change.job)
    layout = Layout(**vars(layout) | change.layout)
    placement = place(layout, workload)
    memory = footprint(workload, placement, layout.gradient_accumulation_steps, layout.per_device_eval_batch_size)
    return memory.required(memory.peak(layout.per_device_batch_size))


def _harmless(workload: Workload, layout: Layout, usable: int) -> Iterator[Change]:
    job = workload.job
    if (layout.per_device_eval_batch_size or 1) > 1:
        yield _of_layout("evaluate one example at a time", per_device_eval_batch_size=1)
    if smaller := _smaller_micro_batch(workload, layout, usable):
        yield smaller
    if job.optimizer == "adamw_foreach":
        yield _of_job("use fused AdamW", optimizer="adamw_fused")
    if job.attention == "eager" and "sdpa" in workload.architecture.family.attention:
        yield _of_job("use SDPA attention", attention="sdpa")
    if job.task == "causal_lm" and job.loss != "fused_linear" and "fused_linear" not in workload.objective.runs_as:
        yield _of_job("use a fused linear loss", loss="fused_linear")
    if workload.totals.layers and (not layout.gradient_checkpointing or layout.checkpoint_policy == "selective"):
        policy = {"checkpoint_policy": "full"} if layout.checkpoint_policy else {}
        yield _of_layout("checkpoint every layer", gradient_checkpointing=True, **policy)
    if layout.sharding not in SHARDS_WEIGHTS and layout.gpu_count > 1 and layout.pipeline_parallel_size == 1:
        yield _of_layout("shard the weights", sharding="fsdp")


def _smaller_micro_batch(workload: Workload, layout: Layout, usable: int) -> Change | None:
    """The largest that fits and keeps the effective batch, or else 1."""
    batch = layout.per_device_batch_size
    examples_per_step = batch * layout.gradient_accumulation_steps
    if batch == 1 or examples_per_step > INT32_MAX:
        return None
    accumulating = footprint(workload, place(layout, workload), INT32_MAX, layout.per_device_eval_batch_size)
    most = min(accumulating.largest_batch(usable), batch - 1, LARGEST_PART)
    smaller = next((size for size in range(most, 1, -1) if batch % size == 0), 1)
    steps = examples_per_step // smaller
    description = f"use micro batches of {smaller} with {steps} accumulation steps"
    return _of_layout(description, per_device_batch_size=smaller, gradient_accumulation_steps=steps)


def _larger_gpu(workload: Workload, layout: Layout, needed: int, catalog: Catalog) -> Change | None:
    """The smallest card that takes the job as it is."""
    if not layout.gpu:
        return None
    large_enough = [
        (usable_bytes(layout, gpu), gpu.name)
        for gpu in catalog.gpus
        if (gpu.memory_bytes or 0) >= needed and usable_bytes(layout, gpu) >= needed and not cannot_run(workload, gpu)
    ]
    if not large_enough:
        return None
    _, name = min(large_enough)
    return _of_layout(f"use {name} GPUs", gpu=name)


def _more_gpus(layout: Layout) -> Iterator[Change]:
    sharding = _sharding_to_spread_with(layout)
    gpus = 2 * layout.gpu_count
    while gpus <= MOST_GPUS:
        per_node = layout.gpus_per_node or gpus
        if gpus <= per_node or gpus % per_node == 0:
            growth = f"which multiplies the batch by {gpus // layout.gpu_count}"
            yield _of_layout(f"shard with {sharding} over {gpus} GPUs, {growth}", gpu_count=gpus, sharding=sharding)
        gpus *= 2


def _sharding_to_spread_with(layout: Layout) -> Sharding:
    if layout.offload == "all":
        return layout.sharding
    if layout.pipeline_parallel_size > 1:
        return "zero1"
    return "zero3" if layout.sharding == "zero3" else "fsdp"


def _offload(workload: Workload, layout: Layout) -> Iterator[Change]:
    if workload.job.method == "full" and layout.offload == "none" and layout.pipeline_parallel_size == 1:
        description = "offload the optimizer to the host under ZeRO-3, which is slower"
        yield _of_layout(description, sharding="zero3", offload="optimizer")


def _other_recipes(workload: Workload) -> Iterator[Change]:
    job = workload.job
    if job.optimizer in ("adamw_fused", "adamw_foreach", "paged_adamw_32bit"):
        yield _of_job("use 8-bit AdamW", optimizer="adamw_8bit")
    if not workload.totals.layers:
        return
    frozen_in_16_bits = {"precision": "bf16"} if job.precision == "bf16_mixed" else {}
    if job.method == "full":
        yield _of_job("train LoRA adapters", method="lora", **frozen_in_16_bits)
    if job.method != "qlora":
        yield _of_job("train QLoRA adapters", method="qlora", **frozen_in_16_bits)
    if workload.architecture.shape.num_local_experts and not job.quantize_experts:
        yield _of_job("use QLoRA with quantised experts", method="qlora", quantize_experts=True, **frozen_in_16_bits)
