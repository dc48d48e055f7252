"""PyTorch's FSDP, over all GPUs or inside each node, as accelerate sets it up."""

from trainplan_service.core.engines.common import gather_and_scatter, gathered_bytes, has_work, offload
from trainplan_service.core.engines.engine import Buffers, Engine, Model, Remarks, States
from trainplan_service.core.engines.optimizers import optimizer_bytes
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    """Weights, adapters too, are cast to 16 bits as they are gathered. Autocast stays on."""
    if recipe.computes_in_fp32 or not has_work(placement):
        return recipe
    return recipe.with_16_bit_weights()._replace(bytes_per_adapter_weight=HALF)


def hold(model: Model, placement: Placement) -> States:
    ways = placement.tensor * placement.shards
    bytes_per_trained = _bytes_per_trained_shard(model)
    trained_bytes = bytes_per_trained * model.parameters.trained
    gathered = gathered_bytes(model, placement)
    states = States(
        weights=(_frozen_bytes(model) + trained_bytes) // ways,
        reference=model.reference_parameters * model.loaded.bytes_per_weight // ways,
        gradients=trained_bytes // ways,
        optimizer=optimizer_bytes(model, placement, bytes_per_trained),
        buffers=Buffers(forward=gathered, backward=gathered + _unscattered_bytes(model, placement)),
    )
    return offload(states, placement)


def _bytes_per_trained_shard(model: Model) -> int:
    """Shards stay as they were loaded, except that accelerate upcasts the trained ones under autocast."""
    if model.loaded.autocast:
        return FULL
    return model.loaded.bytes_per_trained_weight


def _frozen_bytes(model: Model) -> int:
    if model.was_cast_down and not model.loaded.quantization:
        return model.parameters.frozen_bytes * FULL // HALF
    return model.parameters.frozen_bytes + (model.bytes_lost_in_cast if model.loaded.has_adapters else 0)


def _unscattered_bytes(model: Model, placement: Placement) -> int:
    """The whole gradients of the embedding, the head and one layer, and an fp32 copy of the previous layer's."""
    layer = model.parameters.largest_layer.trained
    outside = model.parameters.outside_layers.trained
    return (model.running.bytes_per_weight * (outside + layer) + FULL * layer) // placement.tensor


def remarks(job: Job, placement: Placement) -> Remarks:
    assumptions = ["FSDP wraps each layer and reduces gradients on every micro batch; no_sync would keep them whole."]
    if job.autocast and job.method == "full":
        assumptions.append("With bf16 and autocast, FSDP keeps its shards in fp32, as accelerate does.")
    return Remarks(tuple(assumptions), unchecked=("hybrid",) if placement.sharding == "hybrid" else ())


# With frozen weights, FSDP hooks each layer's input to learn when to free the layer (torch/distributed/fsdp,
# _register_post_backward_reshard_only_hook). In IBM's runs, each input and its gradient then outlast the layer.
ENGINE = Engine(cast, hold, gather_and_scatter, remarks, keeps_inputs_of_frozen_layers=True)
