"""Which weights a job trains, and how the frozen ones are stored."""

from collections.abc import Collection
from typing import Any

from trainplan_service.core.errors import RefusalError, quoted, unknown_name
from trainplan_service.core.models.config import Architecture
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job, Quantization
from trainplan_service.core.workload.draft import Draft

ALL_LINEAR = "all-linear"
ADAPTER_DEFAULTS: dict[str, Any] = {
    "lora_rank": Job.DEFAULT_LORA_RANK,
    "lora_targets": Job.DEFAULT_LORA_TARGETS,
    "lora_dropout": Job.DEFAULT_LORA_DROPOUT,
}
QLORA_DEFAULTS: dict[str, Any] = {
    "quantization": Job.DEFAULT_QUANTIZATION,
    "quantize_experts": Job.DEFAULT_QUANTIZE_EXPERTS,
}


def settle(draft: Draft) -> None:
    job, saved = draft.job, draft.architecture.family.quantized
    if saved and not saved.can_be_dequantized and job.method == "full":
        problem = "is full, but the model's config has a quantization_config, and such weights cannot be trained"
        raise RefusalError("TRAINER_WOULD_FAIL", "job.method", f"{problem}; give qlora, or the unquantised model")
    draft.settle(ADAPTER_DEFAULTS, job.method != "full", otherwise="job.method is full")
    draft.settle(QLORA_DEFAULTS, job.method == "qlora", otherwise="job.method is not qlora")
    if saved:
        counted = _quantization(job, draft.architecture) or "if they were dequantised, which is an upper bound"
        message = f"The model's config has a quantization_config. Its weights are counted as {counted}."
        draft.warn("quantized_checkpoint", message)


def add_to(recipe: Recipe, job: Job, architecture: Architecture) -> Recipe:
    targets = set(job.lora_targets)
    if ALL_LINEAR in targets and len(targets) > 1:
        raise RefusalError("CONFLICTING_FIELDS", "job.lora_targets", "has all-linear beside other names; give one kind")
    return recipe._replace(
        lora_rank=job.lora_rank or 0,
        lora_targets=tuple(sorted(targets - {ALL_LINEAR})),
        lora_dropout=bool(job.lora_dropout),
        quantization=_quantization(job, architecture),
        quantize_experts=bool(job.quantize_experts),
    )


def refuse_missing_targets(recipe: Recipe, modules: Collection[str], model_type: str) -> None:
    if recipe.has_adapters and not modules:
        problem = f"needs linear layers to adapt, and a {model_type} model has none; give full"
        raise RefusalError("UNSUPPORTED", "job.method", problem)
    for target in recipe.lora_targets:
        if target not in modules:
            refusal = unknown_name("job.lora_targets", target, modules, f"a module of {quoted(model_type)}")
            raise RefusalError(refusal.reason, refusal.field, refusal.problem.replace("is ", "has ", 1))


def _quantization(job: Job, architecture: Architecture) -> Quantization | None:
    """A checkpoint that was saved quantised is not quantised again."""
    saved = architecture.family.quantized
    return saved.counts_as if saved and job.method == "qlora" else job.quantization
