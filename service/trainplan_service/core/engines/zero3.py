"""What DeepSpeed's stage 3 holds, from its runtime/zero/stage3.py and partitioned_param_coordinator.py.

Every tensor is cut into equal parts, and gathered again for the module that uses it.
"""

from trainplan_service.core.engines.common import Sizes, pinned, pinned_shards, sizes_of
from trainplan_service.core.engines.engine import Buffers, Model, OptimizerBytes, States
from trainplan_service.core.engines.optimizers import flat_optimizer_bytes
from trainplan_service.core.engines.zero import DOUBLE
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL


def hold(model: Model, placement: Placement) -> States:
    sizes = sizes_of(model, placement)
    element = model.running.bytes_per_trained_weight
    persistent = _persistent_bytes(model, placement)
    reference = model.reference_parameters * model.running.bytes_per_weight // placement.tensor
    states = States(
        weights=sizes.stored_bytes // placement.shards + persistent,
        reference=reference // placement.shards + (persistent if reference else 0),
        gradients=element * sizes.partition,
        gradients_at_step=element * sizes.partition,
        gradients_stay=True,  # in grad_partitions_flat_buffer
        optimizer=_optimizer(model, placement, sizes),
        buffers=_buffers(model, placement, sizes, gatherable=sizes.stored_bytes - persistent),
    )
    return states if placement.offload == "none" else _offloaded(states, model, placement, sizes)


def _persistent_bytes(model: Model, placement: Placement) -> int:
    """Small tensors stay whole, beside their parts (mark_persistent_parameters)."""
    threshold = placement.engine.param_persistence_threshold
    small = [
        times * weight.stored_bytes
        for weight, times in model.parameters.tensors.items()
        if weight.elements // placement.tensor <= threshold
    ]
    return sum(small) // placement.tensor


def _buffers(model: Model, placement: Placement, sizes: Sizes, gatherable: int) -> Buffers:
    options = placement.engine
    element = model.running.bytes_per_weight
    # The bucket is allocated whole, once. Its gradients are copied into the order of the ranks to be scattered.
    bucket = element * options.reduce_bucket_size if options.contiguous_gradients else 0
    filled = model.running.bytes_per_trained_weight * min(options.reduce_bucket_size, sizes.trained)
    reducing = filled if options.contiguous_gradients else 2 * filled
    # A gradient that is larger than the bucket waits, by itself, until the next one comes.
    waiting = max(reducing, model.running.bytes_per_trained_weight * sizes.trained_head)

    ahead = _gathered_ahead(placement, sizes)
    kept = _kept_for_reuse(placement, sizes)
    in_layers = min(element * max(ahead, kept), gatherable)
    # The head and the embedding are gathered when their turn comes, whatever else is whole by then.
    at_either_end = min(element * max(ahead + sizes.largest, kept), gatherable)
    arriving = min(element * _arriving(placement, sizes), gatherable)
    # A reference model has an engine of its own, which gathers while the trained model's last layers are kept.
    beside_reference = min(element * kept, gatherable) if model.reference_parameters else 0
    return Buffers(
        forward=at_either_end + arriving + beside_reference,
        first_backward=at_either_end + arriving,
        backward=max(in_layers + waiting + arriving, at_either_end + reducing),
        last_backward=min(element * sizes.largest, gatherable) + reducing,
    ).plus(bucket)


def _gathered_ahead(placement: Placement, sizes: Sizes) -> int:
    """Every module prefetches further, so the gathered weights grow until they pass max_live_parameters."""
    options = placement.engine
    return (options.max_live_parameters if options.prefetch_bucket_size else 0) + sizes.largest_in_layer


def _kept_for_reuse(placement: Placement, sizes: Sizes) -> int:
    """A weight is next used in the backward pass, after all the later ones have each been used twice."""
    return placement.engine.max_reuse_distance // 2 + sizes.largest_in_layer


def _arriving(placement: Placement, sizes: Sizes) -> int:
    """Tensors that are prefetched together arrive in one buffer, and are copied out of it."""
    options = placement.engine
    return min(options.prefetch_bucket_size, options.max_live_parameters)


def _sub_group(placement: Placement, sizes: Sizes) -> int:
    """It is closed by the first tensor that takes it to sub_group_size (_create_fp16_sub_groups)."""
    return min(placement.engine.sub_group_size + sizes.largest_trained // placement.shards, sizes.partition)


def _optimizer(model: Model, placement: Placement, sizes: Sizes) -> OptimizerBytes:
    """The step takes norms. Then for each sub-group it joins the gradients, casts them to fp32, and updates."""
    stepped = _sub_group(placement, sizes)
    optimizer = flat_optimizer_bytes(model, placement, stepped_at_once=stepped)
    element = model.running.bytes_per_trained_weight
    norm = DOUBLE * sizes.largest_trained // placement.shards
    joining = (FULL if element == FULL else element + FULL) * stepped
    updating = FULL * stepped + optimizer.temporaries
    # Weights in fp32 are their own masters.
    state = optimizer.state - FULL * sizes.partition if element == FULL else optimizer.state
    # The persistent weights are freed before the step, and gathered again after it.
    temporaries = max(norm, joining, updating) - _persistent_bytes(model, placement)
    return optimizer._replace(state=state, temporaries=max(temporaries, 0))


def _offloaded(states: States, model: Model, placement: Placement, sizes: Sizes) -> States:
    """The host has the gradients as they are summed, and for each sub-group its masters and their fp32 gradients."""
    stepped = max(_sub_group(placement, sizes), 1)
    optimizer = flat_optimizer_bytes(model, placement, stepped_at_once=stepped)
    full_groups, rest = divmod(sizes.partition, stepped)
    masters = full_groups * pinned(FULL * stepped, placement) + pinned(FULL * rest, placement)
    moments = optimizer.state - FULL * sizes.partition
    host = pinned(states.gradients, placement) + 2 * masters + moments + optimizer.temporaries
    states = states._replace(gradients=0, gradients_at_step=0, optimizer=OptimizerBytes(), host=host)
    if placement.offload == "optimizer":
        return states
    # The trained weights' parts lie in one buffer. Frozen ones are pinned one by one.
    trained = pinned(model.running.bytes_per_trained_weight * sizes.partition, placement)
    tensors = model.parameters.tensors.items()
    frozen = [(weight.stored_bytes, times) for weight, times in tensors if states.reference or not weight.trained]
    persistent = _persistent_bytes(model, placement)
    return states._replace(
        weights=persistent,
        reference=persistent if states.reference else 0,
        host=host + trained + pinned_shards(frozen, placement),
    )
