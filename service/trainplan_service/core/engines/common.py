"""Terms that several engines share."""

from trainplan_service.core.engines.engine import Model, OptimizerBytes, Payload, States, Traffic
from trainplan_service.core.engines.links import Links
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.recipe import Recipe

GATHERED_LAYERS = 2  # the running one and the prefetched one


def has_work(placement: Placement) -> bool:
    """On one GPU with nothing to offload, a sharding engine is taken to leave the model as it was loaded."""
    return placement.gpus > 1 or placement.offload != "none"


def cast_in_place_of_autocast(recipe: Recipe) -> Recipe:
    """As DeepSpeed and Megatron cast a model. Adapters stay in fp32 under autocast, which is the larger case."""
    if recipe.computes_in_fp32:
        return recipe
    return recipe.with_16_bit_weights()._replace(autocast=recipe.autocast and recipe.has_adapters)


def offload(states: States, placement: Placement) -> States:
    """Move to the host what `layout.offload` asks for."""
    if placement.offload == "none":
        return states
    states = states._replace(optimizer=OptimizerBytes(), host=states.optimizer.if_offloaded)
    if placement.offload == "optimizer":
        return states
    return states._replace(weights=0, reference=0, gradients=0, host=states.host + states.weights + states.reference)


def gathered_bytes(model: Model, placement: Placement) -> int:
    """Where weights are sharded, the embedding, the head and two layers are whole at a time."""
    parameters = model.parameters
    whole = parameters.outside_layers.stored_bytes + GATHERED_LAYERS * parameters.largest_layer.stored_bytes
    return whole // placement.tensor


def gather_and_scatter(payload: Payload, placement: Placement, links: Links) -> Traffic:
    """Sharded weights are gathered for each pass, and their gradients scattered (Rajbhandari et al., ZeRO, 7.2.2).

    Under hybrid sharding, each shard of the gradients is then averaged with its twins on the other nodes.
    """
    shards = placement.shards
    gradients = payload.gradient_bytes_as_computed
    gathering = links.all_gather(payload.passes * payload.weight_bytes, shards, placement.tensor)
    scattering = links.reduce_scatter(gradients, shards, placement.tensor)
    averaging = links.all_reduce(gradients / shards, placement.replicas // shards, placement.per_node)
    return Traffic(seconds_per_micro_batch=gathering + scattering + averaging, collectives_per_layer=payload.passes + 1)
