"""What DeepSpeed's stages 1 and 2 hold, from its runtime/zero/stage_1_and_2.py.

All trained weights lie in one flat buffer, which is cut into equal partitions without regard for tensors' edges.
The figures are those of the fullest rank.
"""

from trainplan_service.core.engines.common import Sizes, pinned, sizes_of
from trainplan_service.core.engines.engine import Buffers, Model, OptimizerBytes, States
from trainplan_service.core.engines.optimizers import flat_optimizer_bytes
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import FULL

DOUBLE = 8  # Each gradient's norm is taken of an fp64 copy (get_grad_norm_direct).


def hold(model: Model, placement: Placement) -> States:
    sizes = sizes_of(model, placement)
    element = model.running.bytes_per_trained_weight
    share = element * sizes.partition
    own = element * _own_gradients(sizes)
    states = States(
        weights=sizes.stored_bytes,
        reference=model.reference_parameters * model.running.bytes_per_weight // placement.tensor,
        gradients=share,
        gradients_at_step=share,
        gradients_come_at_once=True,  # in grads_in_partition
        optimizer=_optimizer(model, placement, sizes),
        buffers=_reducing(model, placement, sizes),
    )
    if placement.offload != "none":
        return _offloaded(states, model, placement, sizes)
    # Each backward pass that reduces makes the rank's own gradients anew, beside any that it keeps.
    if _keeps_whole_gradients(model, placement):
        buffers = states.buffers.plus_beside_gradients(own)
        return states._replace(gradients=element * sizes.trained, gradients_come_at_once=False, buffers=buffers)
    beyond_share = own - share
    if model.accumulates:
        buffers = states.buffers.plus(beyond_share).plus_beside_gradients(own)
        return states._replace(buffers=buffers._replace(optimizer=0))
    return states._replace(buffers=states.buffers.plus_beside_gradients(beyond_share))


def _reducing(model: Model, placement: Placement, sizes: Sizes) -> Buffers:
    element = model.running.bytes_per_trained_weight
    buckets = _bucket_bytes(model, placement)
    return Buffers(
        first_backward=buckets,
        backward=buckets + element * _being_reduced(sizes, placement),
        last_backward=buckets + element * _being_reduced_last(sizes, placement),
    )


def _keeps_whole_gradients(model: Model, placement: Placement) -> bool:
    """Stage 1 reduces only in a step's last backward pass, and after it unless overlap_comm is on."""
    return placement.sharding == "zero1" and (model.accumulates or not placement.engine.overlap_comm)


def _own_gradients(sizes: Sizes) -> int:
    """A rank keeps the whole gradient of every tensor that reaches into its partition."""
    return min(max(sizes.partition, sizes.largest_trained) + sizes.largest_trained_in_layer, sizes.trained)


def _bucket_bytes(model: Model, placement: Placement) -> int:
    """A bucket is allocated whole, however few gradients there are. overlap_comm takes a second (setup_buckets)."""
    options = placement.engine
    if not options.contiguous_gradients and placement.offload == "none":
        return 0
    buckets = 2 if options.overlap_comm else 1
    return buckets * model.running.bytes_per_weight * options.reduce_bucket_size


def _flattened(sizes: Sizes, placement: Placement) -> int:
    """A bucket that spans partitions is copied to be reduced (allreduce_bucket). Loose gradients wait beside it."""
    options = placement.engine
    filled = min(options.reduce_bucket_size, sizes.trained)
    if options.contiguous_gradients or placement.offload != "none":
        return filled
    # With overlap_comm, the previous bucket's gradients are freed only when the next is reduced.
    waiting = 2 * filled if options.overlap_comm else filled
    return min(waiting, sizes.trained) + filled


def _being_reduced(sizes: Sizes, placement: Placement) -> int:
    """A gradient that is larger than the bucket goes by itself, and is copied in the same way."""
    too_large = max(sizes.trained_head, sizes.largest_trained_in_layer)
    if too_large <= placement.engine.reduce_bucket_size:
        return _flattened(sizes, placement)
    return max(_flattened(sizes, placement), 2 * too_large if too_large > sizes.partition else too_large)


def _being_reduced_last(sizes: Sizes, placement: Placement) -> int:
    """Beside the embedding's gradient, which the backward pass itself counts."""
    spans_partitions = sizes.trained_embeddings > sizes.partition
    return max(_flattened(sizes, placement), sizes.trained_embeddings if spans_partitions else 0)


def _norm_bytes(sizes: Sizes) -> int:
    return DOUBLE * min(sizes.largest_trained, sizes.partition)


def _optimizer(model: Model, placement: Placement, sizes: Sizes) -> OptimizerBytes:
    """The step takes norms, joins the partition's gradients, casts them to fp32, frees the originals, and updates."""
    optimizer = flat_optimizer_bytes(model, placement, stepped_at_once=sizes.partition)
    element = model.running.bytes_per_trained_weight
    joining = (FULL if element == FULL else element + FULL) * sizes.partition
    beyond_share = element * (_own_gradients(sizes) - sizes.partition)
    updating = (FULL - element) * sizes.partition + optimizer.temporaries
    return optimizer._replace(temporaries=max(beyond_share + max(_norm_bytes(sizes), joining), updating))


def _offloaded(states: States, model: Model, placement: Placement, sizes: Sizes) -> States:
    """Each gradient goes to the host once it is reduced, after its norm is taken. The GPU keeps a staging buffer."""
    element = model.running.bytes_per_trained_weight
    optimizer = flat_optimizer_bytes(model, placement, stepped_at_once=sizes.partition)
    masters = FULL * sizes.partition
    staging = element * sizes.largest_trained
    # The masters, their gradients, the updated weights on their way back, and the staging buffer.
    to_pin = [masters, masters, element * sizes.partition, staging]
    if model.accumulates and placement.sharding == "zero2":
        to_pin.append(element * sizes.partition)  # the gradients so far
    buckets = _bucket_bytes(model, placement)
    # A gradient that is larger than the bucket is cloned, and the clone stays until its norm is taken.
    reducing = max(states.buffers.backward, buckets + staging + _norm_bytes(sizes))
    last_reducing = max(states.buffers.last_backward, buckets + _norm_bytes(sizes))
    return states._replace(
        gradients=element * sizes.trained if _keeps_whole_gradients(model, placement) else 0,
        gradients_at_step=0,
        gradients_come_at_once=False,
        optimizer=OptimizerBytes(),
        buffers=Buffers(first_backward=buckets, backward=reducing, last_backward=last_reducing).plus(staging),
        host=sum(pinned(size, placement) for size in to_pin) + optimizer.state - masters + optimizer.temporaries,
    )
