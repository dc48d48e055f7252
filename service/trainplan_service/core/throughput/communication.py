"""How long a placement's transfers take: between replicas, inside a replica, and to the host."""

from typing import NamedTuple

from trainplan_service.core.hardware import DEEPSPEED, NODE_GPUS, SHARDS_WEIGHTS, Placement
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.throughput.compute import GIGA, RECOMPUTED
from trainplan_service.core.throughput.constants import Constants
from trainplan_service.core.throughput.work import Work
from trainplan_service.core.workload import Workload

FASTEST_PCIE_GB_S = 64  # PCIe 5 x16; a faster link is NVLink or its like
HOST_LINK_BYTES_PER_SECOND = 12e9  # pinned copies over PCIe 4 x16, which two GPUs often share; not fitted
HOST_ADAM_SECONDS = 0.22e-9  # for a parameter on a node: its 28 bytes at 130 GB/s of host memory; not fitted


class Transfers(NamedTuple):
    """Seconds."""

    hidden_per_batch: float  # for a micro batch; computing can hide them
    hidden_per_token: float
    blocking_per_batch: float  # computing waits for them
    blocking_per_token: float
    blocking_per_step: float
    in_last_backward: float  # DistributedDataParallel reduces its buckets while a step's last backward pass runs
    launching: float  # of the host, for the collectives of a micro batch


class Links(NamedTuple):
    """Ranks are laid out as in Megatron: tensor-parallel ones next to each other, then context, data and pipeline."""

    per_node: int
    inside: float  # bytes a second
    across: float  # one GPU's share of the network

    def ring(self, size: float, ranks: int, stride: int) -> float:
        """An all-gather or a reduce-scatter of `size` bytes, inside nodes and then across. An all-reduce is two."""
        local = min(ranks, max(self.per_node // stride, 1))
        return size * ((1 - 1 / local) / self.inside + (1 / local - 1 / ranks) / self.across)


def default_network_gbps(gpu: Gpu, per_node: int) -> float:
    return gpu.typical_network_gbps * min(per_node, NODE_GPUS) / NODE_GPUS


def transfers(
    workload: Workload, work: tuple[Work, Work], p: Placement, gpu: Gpu, network_gbps: float, k: Constants
) -> Transfers:
    link_gb_s = gpu.interconnect_gb_s_one_way
    inside = link_gb_s * GIGA * (k.nvlink_share if link_gb_s > FASTEST_PCIE_GB_S else k.pcie_share)
    links = Links(p.per_node, inside, network_gbps * GIGA / 8 * k.network_share / p.per_node)
    per_batch, blocking_per_batch, per_step, buckets, sharding_launches = _of_states(workload, work, p, links, k)
    per_token, blocking_per_token, split_launches = _of_activations(workload, p, links, k)
    return Transfers(
        per_batch,
        per_token,
        blocking_per_batch,
        blocking_per_token,
        per_step,
        buckets,
        sharding_launches + split_launches,
    )


def _of_states(
    workload: Workload, work: tuple[Work, Work], p: Placement, links: Links, k: Constants
) -> tuple[float, ...]:
    """Weights and gradients, between replicas and to the host."""
    (layers, rest), recipe, sharding, slices = work, workload.recipe, p.sharding, p.tensor * p.pipeline
    weights, trained = (layers.weight_bytes + rest.weight_bytes) / slices, (layers.trained + rest.trained) / slices
    sends_as_kept = sharding == "ddp" or (sharding == "zero1" and slices > 1)
    kept_in_fp32 = recipe.weight_size == FULL or recipe.lora_rank
    gradients = trained * (FULL if workload.job.precision == "fp32" or (sends_as_kept and kept_in_fp32) else HALF)
    gathers = 2 + recipe.dpo  # for forward, for backward, and for DPO's reference

    per_batch = blocking_per_batch = per_step = buckets = collectives = 0.0
    if sharding in SHARDS_WEIGHTS:
        per_batch, collectives = links.ring(gathers * weights + gradients, p.shards, p.tensor), gathers + 1
        per_batch += 2 * links.ring(gradients / p.shards, p.replicas // p.shards, p.per_node)  # hybrid's replicas
    elif sharding == "zero2":
        per_batch, collectives = links.ring(gradients, p.replicas, p.tensor), 1
    elif p.casts_weights:
        per_step = 2 * links.ring(gradients, p.replicas, p.tensor)
    else:
        buckets = 2 * links.ring(gradients, p.replicas, p.tensor)
    if sharding in ("zero1", "zero2"):  # each rank sends the others the weights that it updated
        per_step += links.ring(HALF * trained, p.replicas, p.tensor)
    if sharding in DEEPSPEED:  # its step waits on the host to copy each tensor into a flat buffer, and back
        per_step += 2 * (layers.trained_tensors + rest.trained_tensors) / p.pipeline * k.kernel_seconds
    if p.offload != "none":
        sent = HALF * trained + (p.offload == "all") * gathers * weights
        blocking_per_batch = sent / p.shards / HOST_LINK_BYTES_PER_SECOND
        per_step += trained / p.shards * (p.per_node * HOST_ADAM_SECONDS + HALF / HOST_LINK_BYTES_PER_SECOND)
    launching = collectives * workload.totals.layers / p.pipeline * k.collective_seconds
    return per_batch, blocking_per_batch, per_step, buckets, launching


def _of_activations(workload: Workload, p: Placement, links: Links, k: Constants) -> tuple[float, ...]:
    """Activations, inside one replica and to the host."""
    c, layers = workload.architecture.shape, workload.totals.layers / p.pipeline
    stream = HALF * c.hidden_size / p.context  # bytes for a token
    passes = 2 + workload.recipe.dpo + RECOMPUTED[p.checkpointing]
    hidden = blocking = launching = 0.0
    if p.tensor > 1:  # two all-reduces, so four rings, for each layer and pass
        rings = 4 * layers * passes
        blocking = k.tensor_exposed * rings * links.ring(stream, p.tensor, 1)
        launching = rings * (k.collective_seconds + (p.tensor > p.per_node) * k.network_collective_seconds)
    if p.context > 1:  # keys and values go round in each pass, and their gradients come back
        rings = layers * (passes + 1)
        hidden = rings * links.ring(2 * HALF * c.num_key_value_heads * c.head_dim / p.tensor, p.context, p.tensor)
        launching += rings * (p.context - 1) * k.collective_seconds
    if p.pipeline > 1:
        blocking += 2 * stream / p.tensor / (links.inside if p.gpus <= p.per_node else links.across)
    if p.checkpointing == "offload":
        hidden += layers * 2 * stream / HOST_LINK_BYTES_PER_SECOND
    return hidden, blocking, launching
