"""The whole model in one place, as it is while a trainer loads or saves it."""

from functools import lru_cache
from typing import NamedTuple

from trainplan_service.core.engines import engine_of
from trainplan_service.core.engines.optimizers import OPTIMIZERS
from trainplan_service.core.hardware import DEEPSPEED, FSDP, Placement
from trainplan_service.core.models.config import Architecture, describe
from trainplan_service.core.models.description import FULL
from trainplan_service.core.models.pipeline import WHOLE_MODEL, Parameters, count_parameters
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Loading, Optimizer

LOADS_ON_EACH_GPU: tuple[Loading, ...] = ("each_gpu", "host_then_gpu")


class Whole(NamedTuple):
    recipe: Recipe  # which gives the weights' dtypes
    parameters: Parameters

    @property
    def weights(self) -> int:
        return self.parameters.frozen_bytes + self.parameters.trained_bytes

    @property
    def reference(self) -> int:
        """Bytes of the objective's second model. Under LoRA there is none, as the base model serves."""
        if self.recipe.objective.reference_passes and not self.recipe.has_adapters:
            return self.weights
        return 0


@lru_cache(maxsize=256)
def _whole(architecture: Architecture, recipe: Recipe) -> Whole:
    return Whole(recipe, count_parameters(describe(architecture, recipe), WHOLE_MODEL))


def as_loaded(architecture: Architecture, loaded: Recipe, placement: Placement) -> Whole:
    """Under autocast, accelerate upcasts the trained weights before FSDP shards them (fsdp2_prepare_model)."""
    if placement.sharding in FSDP and loaded.autocast and not loaded.has_adapters:
        return _whole(architecture, loaded._replace(bytes_per_weight=FULL))
    return _whole(architecture, loaded)


def as_kept(architecture: Architecture, loaded: Recipe, placement: Placement) -> Whole:
    """FSDP and DDP keep the weights as they were loaded. DeepSpeed and Megatron cast them for good."""
    if placement.sharding in FSDP:
        return as_loaded(architecture, loaded, placement)
    return _whole(architecture, engine_of(placement).cast(loaded, placement))


def on_each_gpu(architecture: Architecture, loaded: Recipe, placement: Placement) -> Whole:
    """DeepSpeed casts a model on the host, and only then moves it (engine.py, _configure_distributed_model)."""
    if placement.loading == "host_then_gpu" and placement.sharding in DEEPSPEED:
        return as_kept(architecture, loaded, placement)
    return as_loaded(architecture, loaded, placement)


def copies_on_host(placement: Placement) -> int:
    """On one node, while the model loads."""
    if placement.loading in ("host_each_rank", "host_then_gpu"):
        return placement.per_node
    return 1 if placement.loading == "host_once" else 0


def saved_weights(kept: Whole, placement: Placement) -> int:
    """Bytes that one rank gathers. Adapters are saved alone, but FSDP's full state dict first gathers the base too.

    The two cases are in Trainer.save_model.
    """
    if placement.saving == "sharded":
        return 0
    return kept.weights if placement.sharding in FSDP else kept.parameters.trained_bytes


def saved_optimizer_state(kept: Whole, placement: Placement, optimizer: Optimizer) -> int:
    """Bytes that one rank gathers. An engine that casts the weights down keeps its state in fp32 all the same."""
    if placement.saving != "all_on_host":
        return 0
    in_fp32 = placement.sharding in DEEPSPEED or placement.slices > 1
    return OPTIMIZERS[optimizer].state(kept.parameters, FULL if in_fp32 else kept.recipe.bytes_per_trained_weight)
