"""PyTorch's FSDP, over all GPUs or inside each node, from torch/distributed/fsdp.

Each layer is a unit, whose weights are gathered together. The root unit has the rest, the embedding and the head, and
is whole from the start of the forward pass to the end of the backward pass.
"""

from dataclasses import replace

from trainplan_service.core.engines.common import gather_and_scatter, offload_optimizer, pinned_shards, sizes_of
from trainplan_service.core.engines.engine import Buffers, Engine, Model, OptimizerBytes, Remarks, States
from trainplan_service.core.engines.optimizers import optimizer_bytes
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def version(placement: Placement, has_adapters: bool) -> int:
    """Unless the layout says, it is 2. But Trainer's hybrid sharding is FSDP1's, and FSDP1 needs more under LoRA."""
    if placement.engine.fsdp_version:
        return placement.engine.fsdp_version
    return 1 if has_adapters or placement.sharding == "hybrid" else 2


def _has_work(placement: Placement) -> bool:
    """On one GPU with nothing to offload, the model is taken to be left as it was loaded."""
    return placement.gpus > 1 or placement.offload != "none"


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    """Weights, adapters too, are cast to 16 bits as they are gathered. Autocast stays on."""
    if recipe.computes_in_fp32 or not _has_work(placement):
        return recipe
    return recipe.with_16_bit_weights()._replace(bytes_per_adapter_weight=HALF)


def hold(model: Model, placement: Placement) -> States:
    ways = placement.tensor * placement.shards
    trained_bytes = _bytes_per_trained_shard(model) * model.parameters.trained
    whole_gradients = model.parameters.trained_bytes // placement.tensor if _skips_reduction(model, placement) else 0
    states = States(
        weights=(_frozen_bytes(model) + trained_bytes) // ways,
        reference=model.reference_parameters * model.loaded.bytes_per_weight // ways,
        # A step's last backward pass frees each unit's whole gradients as it makes their shard.
        gradients=max(trained_bytes // ways, whole_gradients),
        gradients_at_step=trained_bytes // ways,
        optimizer=_optimizer(model, placement),
        buffers=_buffers(model, placement) if _has_work(placement) else Buffers(),
    )
    if placement.offload != "all":
        return offload_optimizer(states, placement)
    return states._replace(
        weights=0,
        reference=0,
        gradients=whole_gradients,
        gradients_at_step=0,
        optimizer=OptimizerBytes(),
        host=_pinned_bytes(model, placement) + states.optimizer.state + states.optimizer.temporaries,
    )


def _skips_reduction(model: Model, placement: Placement) -> bool:
    return placement.engine.keep_whole_gradients and model.accumulates


def _optimizer(model: Model, placement: Placement) -> OptimizerBytes:
    """FSDP1's shards are flat. They have no rows and columns, so Adafactor keeps a whole second moment."""
    if version(placement, model.loaded.has_adapters) == 1 and _has_work(placement):
        model = model._replace(parameters=replace(model.parameters, trained_rows_plus_columns=model.parameters.trained))
    return optimizer_bytes(model, placement, _bytes_per_trained_shard(model))


def _buffers(model: Model, placement: Placement) -> Buffers:
    """The backward pass itself counts the one gradient that it is making."""
    sizes = sizes_of(model, placement)
    element = model.running.bytes_per_trained_weight
    root = model.parameters.outside_layers.stored_bytes // placement.tensor
    layer = model.parameters.largest_layer.stored_bytes // placement.tensor
    layer_gradients = element * model.parameters.largest_layer.trained // placement.tensor
    root_gradients = element * (sizes.trained_head + sizes.trained_embeddings)
    head_gradients = element * sizes.trained_head
    is_fsdp1 = version(placement, model.loaded.has_adapters) == 1
    if _skips_reduction(model, placement) and not is_fsdp1:
        head_gradients = 0  # It is added to the one that is kept.

    # The running layer is whole, and so is the next, which is prefetched.
    gathered = root + 2 * layer
    at_the_loss = root + layer
    if not placement.engine.reshard_after_forward:
        gathered = at_the_loss = sizes.stored_bytes
    # A unit's gradients are copied into one buffer to be scattered. FSDP2 keeps that until the next unit's are ready.
    in_layers = gathered + head_gradients + 2 * layer_gradients
    scattered = (element + _bytes_per_trained_shard(model)) * (root_gradients // element) // placement.shards
    if is_fsdp1:
        # Autograd joins the root's gradients while its weights are still whole.
        return Buffers(
            forward=gathered,
            first_backward=at_the_loss,
            backward=in_layers,
            last_backward=root + head_gradients + root_gradients,
        )
    # FSDP2 gathers into one buffer, copies the weights out, and keeps the buffer until the next unit's are out.
    return Buffers(
        first_forward=2 * root + 2 * layer,
        forward=gathered + layer if placement.engine.reshard_after_forward else gathered + 2 * layer,
        first_backward=at_the_loss,
        backward=in_layers,
        last_backward=max(root + head_gradients + layer_gradients, head_gradients + scattered),
    )


def _pinned_bytes(model: Model, placement: Placement) -> int:
    """The shards of the weights and of their gradients. The optimizer steps on these, and needs no copy."""
    trained_copies = 3 if model.reference_parameters else 2
    shards = []
    for weight, times in model.parameters.tensors.items():
        if weight.trained:
            shards.append((_bytes_per_trained_shard(model) * weight.elements, trained_copies * times))
        elif weight.is_quantized:
            shards.append((weight.stored_bytes, times))
        else:
            shards.append((max(model.loaded.bytes_per_weight * weight.elements, weight.stored_bytes), times))
    return pinned_shards(shards, placement)


def _bytes_per_trained_shard(model: Model) -> int:
    """Shards stay as they were loaded, except that accelerate upcasts the trained ones under autocast."""
    if model.loaded.autocast:
        return FULL
    return model.loaded.bytes_per_trained_weight


def _frozen_bytes(model: Model) -> int:
    if model.was_cast_down and not model.loaded.quantization:
        return model.parameters.frozen_bytes * FULL // HALF
    return model.parameters.frozen_bytes + (model.bytes_lost_in_cast if model.loaded.has_adapters else 0)


def remarks(job: Job, placement: Placement) -> Remarks:
    assumption = f"FSDP{version(placement, has_adapters=job.method != 'full')} wraps each layer"
    if placement.engine.keep_whole_gradients:
        assumptions = [f"{assumption}, and keeps whole gradients until a step's last micro batch (no_sync)."]
    else:
        assumptions = [f"{assumption} and reduces gradients on every micro batch; no_sync would keep them whole."]
    if job.autocast and job.method == "full":
        assumptions.append("With bf16 and autocast, FSDP keeps its shards in fp32, as accelerate does.")
    return Remarks(tuple(assumptions))


def keeps_inputs_of_frozen_layers(placement: Placement) -> bool:
    """FSDP1 hooks a frozen layer's input to learn when to free the layer (_register_post_backward_reshard_only_hook).

    In IBM's runs, each input and its gradient then outlast the layer.
    """
    return version(placement, has_adapters=True) == 1


ENGINE = Engine(cast, hold, gather_and_scatter, remarks, keeps_inputs_of_frozen_layers)
