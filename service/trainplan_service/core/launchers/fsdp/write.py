"""Write FSDP's settings into a trainer's file."""

from typing import Any

from trainplan_service.core.batch.releases import Release
from trainplan_service.core.configs.writing.draft import Draft
from trainplan_service.core.hardware import FSDP
from trainplan_service.core.launchers.fsdp import has_fsdp2, loads_on_one_rank
from trainplan_service.core.schema.job import Job


def offloads(draft: Draft) -> bool:
    """FSDP moves the weights, gradients and optimizer to the host together, or nothing."""
    if draft.launch.layout.offload == "optimizer":
        draft.substitute("layout.offload", "all")
    return draft.launch.layout.offload != "none"


def reshards(draft: Draft) -> bool:
    return draft.express("layout.engine.reshard_after_forward") is not False


def write_sync(draft: Draft) -> dict[str, Any]:
    """While it accumulates, Trainer otherwise skips the reduction, and each GPU holds whole gradients."""
    if draft.express("layout.engine.keep_whole_gradients") or draft.launch.layout.gradient_accumulation_steps == 1:
        return {}
    return {"accelerator_config": {"gradient_accumulation_kwargs": {"sync_each_batch": True}}}


def write_trainer_keys(draft: Draft, release: Release) -> dict[str, Any]:
    offload, planned = offloads(draft), draft.express("layout.engine.fsdp_version")
    if has_fsdp2(draft.launch.layout.sharding, release) and planned != 1:
        config = {"version": 2, "reshard_after_forward": reshards(draft), "cpu_offload": offload}
        return {"fsdp": True, "fsdp_config": config}
    if planned == 2:
        draft.substitute("layout.engine.fsdp_version", 1)
    options = f"{fsdp1_strategy(draft).lower()} auto_wrap"
    if offload:
        options += " offload"
    return {"fsdp": options, "fsdp_config": {"version": 1, "use_orig_params": True}}


def fsdp1_strategy(draft: Draft) -> str:
    """As accelerate names it."""
    if draft.launch.layout.sharding == "hybrid":
        return "HYBRID_SHARD" if reshards(draft) else "HYBRID_SHARD_ZERO2"
    return "FULL_SHARD" if reshards(draft) else "SHARD_GRAD_OP"


def write_loading(job: Job) -> dict[str, Any]:
    """For `fsdp_config`."""
    return {"cpu_ram_efficient_loading": loads_on_one_rank(job)}


def set_variables(draft: Draft) -> None:
    """`accelerate launch` would set these. Under torchrun, Trainer sets them too late for loading, or not at all."""
    layout = draft.launch.layout
    if draft.job and layout.sharding in FSDP:
        draft.environment["ACCELERATE_USE_FSDP"] = "true"
        if layout.offload != "none":
            draft.environment["FSDP_OFFLOAD_PARAMS"] = "true"  # This adds gloo, for tensors on the host.


def mesh_sizes(draft: Draft) -> tuple[int, int]:
    """The data-parallel GPUs as shards and replicas."""
    launch = draft.launch
    replicas = launch.nodes if launch.layout.sharding == "hybrid" else 1
    if launch.ranks % replicas:
        raise draft.cannot_express("layout.sharding", "tensor and context parallelism must stay inside a node")
    return launch.ranks // replicas, replicas
