"""Terms that several engines share."""

from collections.abc import Iterable
from typing import NamedTuple

from trainplan_service.core.engines.engine import Model, OptimizerBytes, Payload, States, Traffic
from trainplan_service.core.engines.links import Links
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.recipe import Recipe


class Sizes(NamedTuple):
    """Of one GPU's slice of the model, before it is sharded. All but the first count elements."""

    stored_bytes: int
    trained: int
    partition: int  # one shard of the trained weights
    trained_embeddings: int
    trained_head: int  # the other trained weights outside the layers
    largest: int  # of the tensors
    largest_trained: int
    largest_in_layer: int
    largest_trained_in_layer: int


def sizes_of(model: Model, placement: Placement) -> Sizes:
    parameters = model.parameters
    whole = Sizes(
        stored_bytes=parameters.frozen_bytes + parameters.trained_bytes,
        trained=parameters.trained,
        partition=parameters.trained // placement.shards,
        trained_embeddings=parameters.trained_embeddings,
        trained_head=max(parameters.outside_layers.trained - parameters.trained_embeddings, 0),
        largest=max((weight.elements for weight in parameters.tensors), default=0),
        largest_trained=parameters.largest_trained_tensor,
        largest_in_layer=parameters.largest_in_layer,
        largest_trained_in_layer=parameters.largest_trained_in_layer,
    )
    return Sizes(*(size // placement.tensor for size in whole))


def cast_in_place_of_autocast(recipe: Recipe) -> Recipe:
    """As DeepSpeed and Megatron cast a model. Adapters stay in fp32 under autocast, which is the larger case."""
    if recipe.computes_in_fp32:
        return recipe
    return recipe.with_16_bit_weights()._replace(autocast=recipe.autocast and recipe.has_adapters)


def offload_optimizer(states: States, placement: Placement) -> States:
    """For an engine whose GPUs keep their weights and gradients, while the host steps on fp32 copies of both."""
    if placement.offload == "none":
        return states
    return states._replace(optimizer=OptimizerBytes(), host=states.optimizer.if_offloaded)


def pinned(size: int, placement: Placement) -> int:
    """PyTorch rounds each block of pinned memory up to a power of two (ATen/core/CachingHostAllocator.h)."""
    if not size or not placement.engine.pin_memory:
        return size
    return 1 << (size - 1).bit_length()


def pinned_shards(tensors: Iterable[tuple[int, int]], placement: Placement) -> int:
    """One GPU's shards of tensors that are pinned one by one. Each is given as its bytes and how many there are."""
    return sum(times * pinned(size // (placement.tensor * placement.shards), placement) for size, times in tensors)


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
