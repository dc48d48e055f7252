"""Megatron-LM, which cuts a model by tensor and pipeline parallelism.

Under `ddp` each replica holds its whole slice. `zero1` is Megatron's distributed optimizer. Its buckets, its step and
its transfers are counted as those of DeepSpeed's stage 1, which shards the same state.
"""

from trainplan_service.core.engines import ddp, deepspeed
from trainplan_service.core.engines.common import cast_in_place_of_autocast, offload
from trainplan_service.core.engines.engine import (
    Buffers,
    Engine,
    Model,
    OptimizerBytes,
    Payload,
    Remarks,
    States,
    Traffic,
)
from trainplan_service.core.engines.links import Links
from trainplan_service.core.engines.optimizers import optimizer_bytes, optimizer_bytes_with_masters
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    return cast_in_place_of_autocast(recipe)


def hold(model: Model, placement: Placement) -> States:
    parameters = model.parameters
    is_distributed = placement.sharding == "zero1"
    bytes_per_reference_weight = HALF if is_distributed else model.loaded.bytes_per_weight
    # In mixed precision it sums gradients in fp32, in a buffer that it keeps (main_grad).
    gradients = FULL * parameters.trained if model.was_cast_down else parameters.trained_bytes
    states = States(
        weights=(parameters.frozen_bytes + parameters.trained_bytes) // placement.tensor,
        reference=model.reference_parameters * bytes_per_reference_weight // placement.tensor,
        gradients=gradients // placement.tensor,
        optimizer=deepspeed.sharded_optimizer(model, placement) if is_distributed else _optimizer(model, placement),
        buffers=Buffers(backward=deepspeed.bucket_bytes(model)) if is_distributed else Buffers(),
        gradients_stay=True,
    )
    return offload(states, placement)


def _optimizer(model: Model, placement: Placement) -> OptimizerBytes:
    if model.was_cast_down and not model.loaded.has_adapters:
        return optimizer_bytes_with_masters(model, placement)
    return optimizer_bytes(model, placement, model.running.bytes_per_trained_weight)


def send(payload: Payload, placement: Placement, links: Links) -> Traffic:
    """Gradients are averaged once the step's last backward pass has ended."""
    averaging = links.all_reduce(payload.gradient_bytes_as_kept, placement.replicas, placement.tensor)
    if placement.sharding == "ddp":
        return Traffic(seconds_per_step=averaging)
    return Traffic(
        seconds_per_step=averaging + deepspeed.share_updated_weights(payload, placement, links),
        copies_per_step=deepspeed.flat_buffer_copies(payload),
    )


def remarks(job: Job, placement: Placement) -> Remarks:
    return ddp.remarks(job, placement) if placement.sharding == "ddp" else deepspeed.remarks(job, placement)


ENGINE = Engine(cast, hold, send, remarks)
