"""Weights, gradients, optimizer state and communication buffers on one GPU, by how they are sharded."""

from typing import NamedTuple

from trainplan_service.core.hardware import DEEPSPEED, FSDP, SHARDS_WEIGHTS, Placement
from trainplan_service.core.memory.timeline import Parameters
from trainplan_service.core.models.description import FULL, HALF, Recipe
from trainplan_service.core.schema.job import Optimizer
from trainplan_service.core.workload import Workload

DEEPSPEED_BUCKET = 2 * 10**8  # elements, as in the configs that we write; DeepSpeed's default is 5e8
DEEPSPEED_SUB_GROUP = 10**9  # elements that ZeRO-3 steps at a time, its default
BNB_BLOCK, TORCHAO_BLOCK = 256, 128  # elements that share an fp32 scale in 8-bit and in 4-bit state


class States(NamedTuple):
    """Bytes on one GPU."""

    weights: int
    gradients: int
    optimizer: int  # with any separate master weights
    paged: int  # the part of `optimizer` in managed memory, which PyTorch does not count
    reference: int  # DPO's second model
    lasting_gradients: bool  # they are never freed
    forward_buffers: int
    backward_buffers: int
    step_buffers: int
    step_scratch: int
    host: int

    @property
    def resident(self) -> int:
        return self.weights + self.reference + self.optimizer - self.paged


def optimizer_state(optimizer: Optimizer, p: Parameters, size: int) -> tuple[int, int]:
    """Bytes of state, and of temporaries while it steps, where the weights that it updates have `size` bytes."""
    match optimizer:
        case "adamw_fused":
            return 2 * size * p.trained, 0
        case "adamw_foreach":  # the square roots of all second moments, at once
            return 2 * size * p.trained, size * p.trained
        case "paged_adamw_32bit":
            return 2 * FULL * p.trained, 0
        case "adamw_8bit" | "paged_adamw_8bit":  # transformers keeps the embeddings' state in fp32
            rest = p.trained - p.trained_embeddings
            return 2 * (rest + FULL * rest // BNB_BLOCK + FULL * p.trained_embeddings), 0
        case "adamw_4bit":
            return p.trained + 2 * FULL * p.trained // TORCHAO_BLOCK, 0
        case "adafactor":  # one tensor at a time, in fp32: its weights, gradient, square and update
            return FULL * p.trained_edges, 4 * FULL * p.largest_trained
        case "sgd_momentum":
            return size * p.trained, 0
        case "sgd":
            return 0, 0


def least_state_bytes(workload: Workload, placement: Placement) -> int:
    """A quick lower bound for full tuning: the average GPU's 16-bit weights and gradients, and AdamW's moments."""
    if placement.offload == "all" or workload.recipe.lora_rank:
        return 0
    sharding, shards, trained = placement.sharding, placement.shards, workload.totals.trained
    size = HALF * trained // (shards if sharding in SHARDS_WEIGHTS else 1)
    if placement.offload == "none":
        size += HALF * trained // (1 if sharding in ("ddp", "zero1") else shards)
        if workload.job.optimizer in ("adamw_fused", "adamw_foreach"):
            size += 2 * workload.recipe.weight_size * trained // shards
    return size // (placement.tensor * placement.pipeline)


def count_states(loaded: Recipe, kind: Optimizer, placement: Placement, p: Parameters) -> States:
    """`loaded` is the recipe before the placement's engine casts the model."""
    sharding, offload, recipe = placement.sharding, placement.offload, placement.recipe(loaded)
    frozen, weights, gradients, masters = p.frozen_bytes, p.trained_bytes, p.trained_bytes, 0
    size = recipe.adapter_size if recipe.lora_rank else recipe.weight_size
    mixed = loaded.weight_size == FULL and recipe.weight_size == HALF
    if sharding in FSDP:
        # The shards stay as loaded, and are cast as they are gathered. With autocast, accelerate upcasts trained ones.
        if mixed or recipe.autocast or recipe.lora_rank:
            size, weights, gradients = FULL, FULL * p.trained, FULL * p.trained
        if mixed and not recipe.quantization:
            frozen *= FULL // HALF
    elif size == HALF and (sharding in DEEPSPEED or mixed):
        size, masters = FULL, FULL * p.trained
    if sharding in ("ddp", "zero1") and mixed and placement.tensor * placement.pipeline > 1:
        gradients = FULL * p.trained  # Megatron sums them in fp32
    state, scratch = optimizer_state(kind, p, size)

    tensor = placement.tensor
    spread = tensor * placement.shards
    weight_spread = spread if sharding in SHARDS_WEIGHTS else tensor
    reference = 0
    if recipe.dpo and not recipe.lora_rank:
        reference = p.trained * (HALF if sharding in DEEPSPEED else loaded.weight_size) // weight_spread
    weights = (frozen + weights) // weight_spread
    gradients //= tensor if sharding in ("ddp", "zero1") else spread
    paged = state // spread if kind.startswith("paged") else 0
    optimizer = (state + masters) // spread
    if kind != "adafactor":
        scratch //= spread
    if sharding in DEEPSPEED and masters:  # the step casts its share of the gradients to fp32
        share = p.trained // spread
        scratch += FULL * (min(share, DEEPSPEED_SUB_GROUP) if sharding == "zero3" else share)

    host = 0
    if offload != "none":  # the host also holds fp32 weights and gradients to step on
        host = (state + 2 * FULL * p.trained) // spread
        optimizer = paged = scratch = 0
        if sharding in ("zero2", "zero3") or offload == "all":
            gradients = 0
    if offload == "all":
        host += weights + reference
        weights = reference = 0
    forward, backward, step = _buffers(placement, recipe, p, gradients)
    lasting = sharding == "zero3" or (sharding in ("ddp", "zero1") and tensor * placement.pipeline > 1)
    return States(weights, gradients, optimizer, paged, reference, lasting, forward, backward, step, scratch, host)


def _buffers(placement: Placement, recipe: Recipe, p: Parameters, gradients: int) -> tuple[int, int, int]:
    """Bytes that communication holds in forward, in backward and in the optimizer's step."""
    sharding, size = placement.sharding, recipe.weight_size
    if sharding == "ddp":  # DistributedDataParallel's buckets are a second copy of the gradients
        buckets = gradients if placement.replicas > 1 and not placement.casts_weights else 0
        return buckets, buckets, buckets
    reducing = 2 * size * min(DEEPSPEED_BUCKET, p.trained) if sharding in DEEPSPEED else 0  # one fills, one is sent
    if sharding not in SHARDS_WEIGHTS:
        return 0, reducing, 0
    # The embedding and head, the running layer and the prefetched one are gathered whole.
    gathered = (p.outer_bytes + 2 * p.layer_bytes) // placement.tensor
    if sharding in FSDP:  # their whole gradients wait to be scattered, as does an fp32 copy of the last layer's
        reducing = (size * (p.outer_trained + p.layer_trained) + FULL * p.layer_trained) // placement.tensor
    return gathered, gathered + reducing, 0
