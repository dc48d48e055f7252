"""A Job with its model read and its defaults filled in."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import RefusalError, quoted, refuse_both, required, unknown_name
from trainplan_service.core.models.config import Architecture, describe, read_architecture, typical_architecture
from trainplan_service.core.models.description import FULL, HALF, Recipe
from trainplan_service.core.schema.common import Given, Notice
from trainplan_service.core.schema.job import Job, Task

ALL_LINEAR = "all-linear"
ADAPTER_DEFAULTS: dict[str, Any] = {"lora_rank": 16, "lora_targets": (ALL_LINEAR,), "lora_dropout": 0.0}
QLORA_DEFAULTS: dict[str, Any] = {"quantization": "nf4_double", "quantize_experts": False}


class Totals(NamedTuple):
    parameters: int
    trained: int
    layers: int
    lora_modules: tuple[str, ...]


@dataclass(eq=False)
class Workload:
    given: Job
    job: Job  # every default that applies is set, and every field that does not is unset
    architecture: Architecture
    hub_id: str | None
    recipe: Recipe  # as it runs unsharded and without checkpointing
    totals: Totals
    positions: int  # that attention sees in a row: tokens, or patches
    warnings: list[Notice] = field(default_factory=list)

    @property
    def rows(self) -> int:
        """In an example."""
        return 2 if self.recipe.dpo else 1

    @property
    def lora_modules(self) -> tuple[str, ...]:
        return self.totals.lora_modules


def resolve_job(given: Job | None, catalog: Catalog) -> Workload:
    given = required(given, "job", "give job.model and job.sequence_length")
    warnings: list[Notice] = []
    return _resolve(given, *_find_model(given, catalog, warnings), warnings)


def vary_job(workload: Workload, changes: Given) -> Workload:
    """As if the request had set these fields too."""
    return _resolve(Job(**vars(workload.given) | changes), workload.architecture, workload.hub_id, [])


def module_names(architecture: Architecture, task: Task) -> Collection[str]:
    """Every name by which PEFT can find a module of the model."""
    return describe(architecture, Recipe(task, lora_rank=1, image_size=224)).modules


def _resolve(given: Job, architecture: Architecture, hub_id: str | None, warnings: list[Notice]) -> Workload:
    job = Job(**vars(given))
    _fill_defaults(job, architecture, warnings)
    positions = _positions(job, architecture, warnings)
    recipe = _recipe(job, architecture, positions)
    return Workload(given, job, architecture, hub_id, recipe, _totals(architecture, recipe), positions, warnings)


def _find_model(job: Job, catalog: Catalog, warnings: list[Notice]) -> tuple[Architecture, str | None]:
    refuse_both("job.", model=job.model, hf_config=job.hf_config, parameter_count=job.parameter_count)
    hub_id = None
    if job.hf_config is not None:
        architecture = read_architecture(job.hf_config, "job.hf_config")
    elif job.parameter_count is not None:
        architecture = typical_architecture(job.parameter_count)
        c = architecture.shape
        shape = f"{c.num_hidden_layers} layers of width {c.hidden_size:,}, and a vocabulary of {c.vocab_size:,}"
        warnings.append(
            Notice("shape_assumed", f"A Llama was assumed, with {shape}. Give job.hf_config to gate on it.")
        )
    else:
        name = required(job.model, "job.model", "or give job.hf_config or job.parameter_count").strip()
        architecture, hub_id = catalog.architecture(name, "job.model"), catalog.hub_id(name)
    if architecture.shape.frozen_parameters:
        message = "The vision tower counts as frozen weights. Images, and training the tower, would add memory."
        warnings.append(Notice("vision_tower_frozen", message))
    return architecture, hub_id


def _fill_defaults(job: Job, architecture: Architecture, warnings: list[Notice]) -> None:
    family, model_type = architecture.family, architecture.model_type
    job.task = job.task or architecture.default_task
    job.attention = job.attention or family.attention[0]
    job.precision = job.precision or ("bf16_mixed" if job.method == "full" else "bf16")
    for name, value, allowed in (("task", job.task, family.tasks), ("attention", job.attention, family.attention)):
        if value not in allowed:
            problem = f"is {value}, which a {model_type} model does not have here; give {' or '.join(allowed)}"
            raise RefusalError("UNSUPPORTED", f"job.{name}", problem)
    if job.stage == "dpo" and job.task != "causal_lm":
        raise RefusalError("UNSUPPORTED", "job.stage", f"is dpo, which needs the task causal_lm, not {job.task}")
    if job.attention == "flash_attention" and job.precision == "fp32":
        problem = "is flash_attention, which needs 16-bit arithmetic, but job.precision is fp32; give sdpa"
        raise RefusalError("TRAINER_WOULD_FAIL", "job.attention", problem)
    is_image = job.task == "image_classification"
    for defaults, applies, because in (
        (ADAPTER_DEFAULTS, job.method != "full", "job.method is full"),
        (QLORA_DEFAULTS, job.method == "qlora", "job.method is not qlora"),
        ({"autocast": True}, job.precision == "bf16", "job.precision is not bf16"),
        ({"image_size": getattr(architecture.shape, "image_size", None)}, is_image, "the model reads text"),
        ({"sequence_length": None}, not is_image, "the model reads images"),
    ):
        for name, default in defaults.items():
            unset = getattr(job, name) in (None, (), [])
            if applies and unset:
                setattr(job, name, default)
            elif not applies and not unset:
                warnings.append(Notice("field_ignored", f"job.{name} has no effect, as {because}."))
                setattr(job, name, () if name == "lora_targets" else None)


def _positions(job: Job, architecture: Architecture, warnings: list[Notice]) -> int:
    c = architecture.shape
    if job.image_size:
        if c.patch_size and job.image_size < c.patch_size:
            problem = f"is {job.image_size}, which is less than one patch; give {c.patch_size} or more"
            raise RefusalError("INVALID_VALUE", "job.image_size", problem)
        return (job.image_size // c.patch_size) ** 2 + 1 if c.patch_size else 1
    length = required(job.sequence_length, "job.sequence_length", "give the longest padded example, in tokens")
    if c.max_position_embeddings and length > c.max_position_embeddings:
        message = f"job.sequence_length is {length:,}, but the model has {c.max_position_embeddings:,} positions."
        warnings.append(Notice("sequence_too_long", message))
    return length


def _recipe(job: Job, architecture: Architecture, positions: int) -> Recipe:
    window = architecture.shape.sliding_window
    targets = set(job.lora_targets)
    if ALL_LINEAR in targets and len(targets) > 1:
        raise RefusalError("CONFLICTING_FIELDS", "job.lora_targets", "has all-linear beside other names; give one kind")
    return Recipe(
        task=job.task or architecture.default_task,
        weight_size=HALF if job.precision == "bf16" else FULL,
        autocast=job.precision != "fp32" and job.autocast is not False,
        attention=job.attention or "sdpa",
        fused=job.kernels != "stock",
        loss=job.loss,
        dpo=job.stage == "dpo",
        lora_rank=job.lora_rank or 0,
        lora_targets=tuple(sorted(targets - {ALL_LINEAR})),
        lora_dropout=bool(job.lora_dropout),
        quantization=job.quantization,
        quantize_experts=bool(job.quantize_experts),
        past_window=job.attention == "sdpa" and bool(window) and positions >= window,
        image_size=job.image_size or 0,
    )


@lru_cache(maxsize=1024)
def _totals(architecture: Architecture, recipe: Recipe) -> Totals:
    blocks, modules, _ = describe(architecture, recipe)
    if recipe.lora_rank and not modules:
        problem = f"needs linear layers to adapt, and a {architecture.model_type} model has none; give full"
        raise RefusalError("UNSUPPORTED", "job.method", problem)
    for target in recipe.lora_targets:
        if target not in modules:
            refusal = unknown_name(
                "job.lora_targets", target, modules, f"a module of {quoted(architecture.model_type)}"
            )
            raise RefusalError(refusal.reason, refusal.field, refusal.problem.replace("is ", "has ", 1))
    weights = [(op.weight, block.count) for block in blocks for op in block.ops if op.weight]
    return Totals(
        parameters=sum(weight.elements * count for weight, count in weights),
        trained=sum(weight.elements * count for weight, count in weights if weight.trained),
        layers=sum(block.count for block in blocks if block.is_layer),
        lora_modules=tuple(name for name, adapted in modules.items() if adapted),
    )
