"""The sharding engines. Each has one module, which says how it casts the model, what it holds and what it sends."""

from trainplan_service.core.engines import ddp, deepspeed, fsdp, megatron
from trainplan_service.core.engines.engine import Engine
from trainplan_service.core.hardware import FSDP, Placement


def engine_of(placement: Placement) -> Engine:
    """A model that is cut into slices, and whose gradients are not sharded, is taken to run in Megatron-LM."""
    if placement.sharding in FSDP:
        return fsdp.ENGINE
    if placement.slices > 1 and placement.sharding in ("ddp", "zero1"):
        return megatron.ENGINE
    if placement.sharding == "ddp":
        return ddp.ENGINE
    return deepspeed.ENGINE
