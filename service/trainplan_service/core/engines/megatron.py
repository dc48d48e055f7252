"""Megatron-LM, which cuts a model by tensor and pipeline parallelism.

Under `ddp` each replica holds its whole slice. `zero1` is Megatron's distributed optimizer, which shards the masters
and the moments. The bytes are those of the table in Megatron's guide to that optimizer.
"""

from trainplan_service.core.engines import deepspeed
from trainplan_service.core.engines.common import cast_in_place_of_autocast, offload_optimizer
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
from trainplan_service.core.engines.optimizers import (
    flat_optimizer_bytes,
    optimizer_bytes,
    optimizer_bytes_with_masters,
)
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    return cast_in_place_of_autocast(recipe)


def hold(model: Model, placement: Placement) -> States:
    """Gradients are summed in one buffer that it keeps (main_grad), and reduced in place, so no bucket is added."""
    parameters = model.parameters
    is_distributed = placement.sharding == "zero1"
    bytes_per_reference_weight = HALF if is_distributed else model.loaded.bytes_per_weight
    gradients = FULL * parameters.trained if _sums_in_fp32(model, placement) else parameters.trained_bytes
    states = States(
        weights=(parameters.frozen_bytes + parameters.trained_bytes) // placement.tensor,
        reference=model.reference_parameters * bytes_per_reference_weight // placement.tensor,
        gradients=gradients // placement.tensor,
        optimizer=_optimizer(model, placement),
        buffers=Buffers(),
        gradients_stay=True,
    )
    return offload_optimizer(states, placement)


def _sums_in_fp32(model: Model, placement: Placement) -> bool:
    return model.was_cast_down and not placement.engine.grad_reduce_in_bf16


def _optimizer(model: Model, placement: Placement) -> OptimizerBytes:
    """The masters need fp32 gradients. Where there are none, the step makes them (_copy_model_grads_to_main_grads)."""
    is_distributed = placement.sharding == "zero1"
    has_masters = is_distributed or model.was_cast_down or placement.engine.grad_reduce_in_bf16
    if model.running.bytes_per_trained_weight == FULL or not has_masters:
        return optimizer_bytes(model, placement, model.running.bytes_per_trained_weight)
    share = model.parameters.trained // (placement.tensor * placement.shards)
    if is_distributed:
        optimizer = flat_optimizer_bytes(model, placement, stepped_at_once=share)
    else:
        optimizer = optimizer_bytes_with_masters(model, placement)
    if _sums_in_fp32(model, placement):
        return optimizer
    return optimizer._replace(temporaries=optimizer.temporaries + FULL * share)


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
    assumptions = []
    if placement.sharding == "zero1":
        assumptions.append("With tensor or pipeline parallelism, zero1 is Megatron's distributed optimizer.")
    return Remarks(tuple(assumptions))


ENGINE = Engine(cast, hold, send, remarks)
