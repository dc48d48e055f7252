"""DeepSpeed's ZeRO. Stage 1 shards the optimizer, 2 also the gradients, and 3 also the weights.

zero.py and zero3.py have what the stages hold.
"""

from trainplan_service.core.engines import zero, zero3
from trainplan_service.core.engines.common import cast_in_place_of_autocast, gather_and_scatter
from trainplan_service.core.engines.engine import Engine, Model, Payload, Remarks, States, Traffic
from trainplan_service.core.engines.links import Links
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    """It casts adapters too, except beside weights that were sharded as they loaded (_cast_module_mixed_precision)."""
    running = cast_in_place_of_autocast(recipe)
    if recipe.computes_in_fp32 or placement.sharding == "zero3":
        return running
    return running._replace(bytes_per_adapter_weight=HALF, autocast=False)


def hold(model: Model, placement: Placement) -> States:
    return zero3.hold(model, placement) if placement.sharding == "zero3" else zero.hold(model, placement)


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
    options = placement.engine
    assumption = f"DeepSpeed keeps fp32 master weights, and buckets of {options.reduce_bucket_size:,} gradients"
    if placement.sharding == "zero3":
        assumption += f"; it gathers up to {options.max_live_parameters:,} weights ahead"
    return Remarks(assumptions=(f"{assumption}.",))


ENGINE = Engine(cast, hold, send, remarks)
