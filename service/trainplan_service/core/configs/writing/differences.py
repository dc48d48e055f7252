"""Where a trainer's file differs from the plan, and what that does to memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from trainplan_service.core.configs.habits import Circumstances, may_take_several_epochs
from trainplan_service.core.configs.writing.draft import ENGINE, Draft
from trainplan_service.core.explain import gib
from trainplan_service.core.hardware import DEEPSPEED, FSDP, EngineOptions, given_settings
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.schema.estimates import EstimateMemoryRequest, EstimateMemoryResponse
from trainplan_service.core.schema.job import EngineSettings, Job, Layout
from trainplan_service.core.workload import Workload

JOB_HABITS = ("fp32_weights", "padding_mask", "padding_free", "use_cache", "evaluation_loss", "gathered_predictions")
LAYOUT_HABITS = ("loading", "saving")
FSDP_SETTINGS = ("fsdp_version", "reshard_after_forward", "keep_whole_gradients")
MEGATRON_SETTINGS = ("grad_reduce_in_bf16",)
WELL_RUN: dict[str, Any] = {
    **{f"job.{name}": getattr(Job, name) for name in JOB_HABITS},
    **{f"layout.{name}": getattr(Layout, name) for name in LAYOUT_HABITS},
    **{ENGINE + name: default for name, default in EngineOptions()._asdict().items()},
    f"{ENGINE}fsdp_version": 2,
}


def warn_of_differences(draft: Draft) -> None:
    """Say what the file has in place of the plan's settings, with the memory of both."""
    workload = draft.launch.workload
    if workload is None:
        return
    uncounted = {}  # habits of a file that the plan was not made for
    for path, written in _habits_of_the_file(draft, workload):
        planned = draft.value(path)
        if planned is not None and not _same(planned, WELL_RUN.get(path, planned)) and not _same(planned, written):
            draft.substitute(path, written, _describe(written))
        elif not _same(planned, written):
            uncounted[path] = written
    if not draft.substitutes and not uncounted:
        return

    substitutes = {path: substitute.value for path, substitute in draft.substitutes.items()}
    as_planned, as_written = _estimate(draft, {}), _estimate(draft, uncounted | substitutes)
    nearest = [f"{substitute.description} for {path}" for path, substitute in draft.substitutes.items()]
    if not nearest:
        if (as_written.required_bytes, as_written.verdict) == (as_planned.required_bytes, as_planned.verdict):
            return
        nearest = [f"{_describe(value)} for {path}" for path, value in uncounted.items()]
    needs_more = as_written.required_bytes > as_planned.required_bytes
    verdict = f" ({as_written.verdict})" if as_written.verdict else ""
    draft.warn(
        "config_needs_more_memory" if needs_more else "config_differs_from_plan",
        f"The {draft.spec.name} file has the nearest that its trainer can do: {'; '.join(nearest)}. It needs "
        f"{gib(as_written.required_bytes)}{verdict} where the plan needs {gib(as_planned.required_bytes)}, "
        "and its speed may differ.",
    )


def _habits_of_the_file(draft: Draft, workload: Workload) -> Iterator[tuple[str, Any]]:
    """Each habit and engine setting that the writer did not take from the plan, with the value that the file has."""
    if not draft.spec.trainer:
        return  # Only a trainer's file decides these.
    habits = draft.spec.habits(_circumstances(draft, workload))
    declared = {f"job.{name}": value for name, value in habits.job.items()}
    declared |= {f"layout.{name}": value for name, value in habits.layout.items() if name != "engine"}
    declared |= {ENGINE + name: value for name, value in given_settings(habits.layout.get("engine")).items()}
    paths = [path for path in WELL_RUN if not path.startswith(ENGINE)]
    paths += [ENGINE + name for name in _settings_in_use(draft)]
    for path in paths:
        is_settled = path in draft.expressed or path in draft.substitutes
        if not is_settled and (path in declared or draft.value(path) is not None):
            yield path, declared.get(path, WELL_RUN[path])


def _circumstances(draft: Draft, workload: Workload) -> Circumstances:
    layout = draft.launch.layout
    written = {name: draft.as_written(f"job.{name}") for name in ("precision", "loss", "kernels")}
    return Circumstances(
        job=replace(workload.job, **written),
        has_experts=bool(workload.architecture.shape.num_local_experts),
        packed=draft.packed,
        sharding=draft.as_written("layout.sharding"),
        offload=draft.as_written("layout.offload"),
        several_gpus=layout.gpu_count > 1,
        checkpointing=layout.gradient_checkpointing,
        architecture=workload.architecture,
        tensor_parallel=layout.tensor_parallel_size > 1,
        context_parallel=layout.context_parallel_size > 1,
        several_epochs=may_take_several_epochs(draft.launch.run),
        release=draft.release,
    )


def _settings_in_use(draft: Draft) -> list[str]:
    """Those of the layout's engine, which ignores the others. deepspeed.json takes all of DeepSpeed's from the plan."""
    sharding = draft.as_written("layout.sharding")
    if sharding in FSDP:
        return [*FSDP_SETTINGS, "pin_memory"]
    if sharding in DEEPSPEED and not draft.spec.names_deepspeed_file:
        return [name for name in EngineOptions._fields if name not in FSDP_SETTINGS + MEGATRON_SETTINGS]
    return []


def _same(planned: object, written: object) -> bool:
    if isinstance(planned, list | tuple) and isinstance(written, list | tuple):
        return set(planned) == set(written)
    return planned == written


def _describe(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "none"
    return "the default" if value is None else str(value).lower()


def _estimate(draft: Draft, changes: Mapping[str, Any]) -> EstimateMemoryResponse:
    """With the fields at these paths changed."""
    fields: dict[str, dict[str, Any]] = {"job": {}, "layout": {}, "layout.engine": {}}
    for path, value in changes.items():
        message, _, name = path.rpartition(".")
        fields[message][name] = value
    layout = replace(draft.launch.layout, **fields["layout"])
    if fields["layout.engine"]:
        layout.engine = replace(layout.engine or EngineSettings(), **fields["layout.engine"])
    job = replace(draft.job or Job(), **fields["job"])
    return estimate_memory(EstimateMemoryRequest(job=job, layout=layout), draft.launch.catalog)
