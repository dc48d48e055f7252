"""Write FSDP's settings into a trainer's file."""

from typing import Any

from trainplan_service.core.batch.releases import Release
from trainplan_service.core.configs.writing.draft import Draft

FSDP2_BY_DEFAULT = (5, 10)  # the release of transformers


def offloads(draft: Draft) -> bool:
    """FSDP moves the weights, gradients and optimizer to the host together, or nothing."""
    if draft.launch.layout.offload == "optimizer":
        draft.substitute("layout.offload", "all")
    return draft.launch.layout.offload != "none"


def write_sync(draft: Draft) -> dict[str, Any]:
    """While it accumulates, Trainer otherwise skips the reduction, and each GPU holds whole gradients."""
    accumulates = draft.launch.layout.gradient_accumulation_steps > 1
    return {"accelerator_config": {"gradient_accumulation_kwargs": {"sync_each_batch": True}}} if accumulates else {}


def write_trainer_keys(draft: Draft, release: Release) -> dict[str, Any]:
    hybrid, offload = draft.launch.layout.sharding == "hybrid", offloads(draft)
    if release >= FSDP2_BY_DEFAULT and not hybrid:
        return {"fsdp": True, "fsdp_config": {"version": 2, "reshard_after_forward": True, "cpu_offload": offload}}
    options = "hybrid_shard auto_wrap" if hybrid else "full_shard auto_wrap"
    if offload:
        options += " offload"
    return {"fsdp": options, "fsdp_config": {"version": 1, "use_orig_params": True}}


def mesh_sizes(draft: Draft) -> tuple[int, int]:
    """The data-parallel GPUs as shards and replicas."""
    launch = draft.launch
    replicas = launch.nodes if launch.layout.sharding == "hybrid" else 1
    if launch.ranks % replicas:
        raise draft.cannot_express("layout.sharding", "tensor and context parallelism must stay inside a node")
    return launch.ranks // replicas, replicas
