"""DeepSpeed's ZeRO. Stage 1 shards the optimizer, 2 also the gradients, and 3 also the weights.

The states are those of Rajbhandari et al., ZeRO, section 5.
"""

from trainplan_service.core.engines.common import (
    cast_in_place_of_autocast,
    gather_and_scatter,
    gathered_bytes,
    has_work,
    offload,
)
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

BUCKET_ELEMENTS = 2 * 10**8  # as in the configs that we write; DeepSpeed's default is 5e8
BUCKETS = 2  # One fills while the other is sent.
SUB_GROUP_ELEMENTS = 10**9  # that stage 3 steps at a time, by default


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    return cast_in_place_of_autocast(recipe) if has_work(placement) else recipe


def hold(model: Model, placement: Placement) -> States:
    parameters = model.parameters
    weight_ways = placement.tensor * placement.weight_shards
    gradients = parameters.trained_bytes // (placement.tensor * placement.gradient_shards)
    if placement.offload != "none" and placement.sharding != "zero1":  # Sharded gradients go with the optimizer.
        gradients = 0
    gathered = gathered_bytes(model, placement) if placement.sharding == "zero3" else 0
    states = States(
        weights=(parameters.frozen_bytes + parameters.trained_bytes) // weight_ways,
        reference=model.reference_parameters * HALF // weight_ways,
        gradients=gradients,
        optimizer=sharded_optimizer(model, placement),
        buffers=Buffers(forward=gathered, backward=gathered + bucket_bytes(model)),
        gradients_stay=placement.sharding == "zero3",
    )
    return offload(states, placement)


def sharded_optimizer(model: Model, placement: Placement) -> OptimizerBytes:
    """16-bit weights get fp32 masters, and the step casts its share of the gradients to match."""
    if model.running.bytes_per_trained_weight == FULL:
        return optimizer_bytes(model, placement, FULL)
    stepped_at_once = model.parameters.trained // (placement.tensor * placement.shards)
    if placement.sharding == "zero3":
        stepped_at_once = min(stepped_at_once, SUB_GROUP_ELEMENTS)
    optimizer = optimizer_bytes_with_masters(model, placement)
    return optimizer._replace(temporaries=optimizer.temporaries + FULL * stepped_at_once)


def bucket_bytes(model: Model) -> int:
    """That gradients are reduced in."""
    return BUCKETS * model.running.bytes_per_weight * min(BUCKET_ELEMENTS, model.parameters.trained)


def send(payload: Payload, placement: Placement, links: Links) -> Traffic:
    if placement.sharding == "zero3":
        return gather_and_scatter(payload, placement, links)._replace(copies_per_step=flat_buffer_copies(payload))
    gradients = payload.gradient_bytes_as_computed
    sharing = share_updated_weights(payload, placement, links)
    if placement.sharding == "zero2":
        return Traffic(
            seconds_per_micro_batch=links.reduce_scatter(gradients, placement.replicas, placement.tensor),
            seconds_per_step=sharing,
            collectives_per_layer=1,
            copies_per_step=flat_buffer_copies(payload),
        )
    averaging = links.all_reduce(gradients, placement.replicas, placement.tensor)
    return Traffic(seconds_per_step=averaging + sharing, copies_per_step=flat_buffer_copies(payload))


def share_updated_weights(payload: Payload, placement: Placement, links: Links) -> float:
    """Seconds for each rank to send the others the weights that it updated."""
    return links.all_gather(HALF * payload.trained, placement.replicas, placement.tensor)


def flat_buffer_copies(payload: Payload) -> float:
    """The step copies each tensor into a flat buffer, and back."""
    return 2 * payload.trained_tensors


def remarks(job: Job, placement: Placement) -> Remarks:
    assumption = "DeepSpeed keeps fp32 master weights, and its buckets hold at most 2e8 elements."
    return Remarks(assumptions=(assumption,), unchecked=(placement.sharding,))


ENGINE = Engine(cast, hold, send, remarks)
