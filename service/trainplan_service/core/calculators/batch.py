"""ComputeBatch and SolveAccumulation."""

from dataclasses import replace
from math import sqrt

from trainplan_service.core.batch.steps import Batch
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.errors import RefusalError, refuse_both, required
from trainplan_service.core.exact import ceil_div, rational
from trainplan_service.core.explain import number, row
from trainplan_service.core.hardware import data_parallel_size
from trainplan_service.core.launch_files import write_configs
from trainplan_service.core.schema.calculators import (
    BatchAlternative,
    ComputeBatchRequest,
    ComputeBatchResponse,
    SolveAccumulationRequest,
    SolveAccumulationResponse,
)
from trainplan_service.core.schema.common import Config, ExplanationRow, Notice
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.schema.run import Schedule, Trainer
from trainplan_service.core.trainers.schedule import Dataset, read_run, schedule_warnings

CROSS_CHECKS: tuple[tuple[Trainer, str | None], ...] = (
    ("textbook", None),
    ("transformers", None),
    ("transformers", "4.51.3"),
)
PRESET_FIELDS = "per_device_batch_size", "gradient_accumulation_steps", "gpu_count", "sequence_length"
MOST_ALTERNATIVES, LARGEST_ALTERNATIVE = 3, 4096


def compute_batch(request: ComputeBatchRequest, catalog: Catalog) -> ComputeBatchResponse:
    if request.preset is not None:
        preset = catalog.preset(request.preset)
        request = replace(request, **{name: getattr(request, name) or getattr(preset, name) for name in PRESET_FIELDS})
    micro = required(
        request.per_device_batch_size, "per_device_batch_size", "give the examples in one GPU's micro batch"
    )
    batch = Batch(micro, request.gradient_accumulation_steps or 1, data_parallel_size(request, ""))
    dataset, schedule, configs, warnings = _describe(request, batch)
    answer = ComputeBatchResponse(
        batch.size, batch.accumulation * batch.ranks, batch.ranks, schedule, [], configs=configs, warnings=warnings
    )
    if dataset and schedule and dataset.rows:
        for trainer, version in CROSS_CHECKS:
            is_own = trainer == schedule.trainer and version == dataset.run.trainer_version
            try:
                answer.cross_checks.append(schedule if is_own else dataset.schedule(batch, trainer, version))
            except RefusalError:
                continue
    if request.reference_learning_rate or request.reference_batch_size:
        rate = required(request.reference_learning_rate, "reference_learning_rate", "it goes with reference_batch_size")
        reference = required(
            request.reference_batch_size, "reference_batch_size", "it goes with reference_learning_rate"
        )
        answer.linear_scaled_learning_rate = float(rational(rate) * batch.size / reference)
        answer.sqrt_scaled_learning_rate = rate * sqrt(batch.size / reference)
    if request.explain:
        answer.explanation = _explain(batch, dataset, schedule)
    return answer


def solve_accumulation(request: SolveAccumulationRequest, _: Catalog) -> SolveAccumulationResponse:
    tokens = request.target_tokens_per_step
    refuse_both("", target_batch_size=request.target_batch_size, target_tokens_per_step=tokens)
    if tokens:
        length = required(request.sequence_length, "sequence_length", "it turns target_tokens_per_step into examples")
        target, whole = ceil_div(tokens, length), tokens % length == 0
    else:
        target, whole = required(request.target_batch_size, "target_batch_size", "or give target_tokens_per_step"), True
    micro, ranks = required(request.per_device_batch_size, "per_device_batch_size"), data_parallel_size(request, "")
    batch = Batch(micro, ceil_div(target, micro * ranks), ranks)
    exact = whole and batch.size == target
    dataset, schedule, configs, warnings = _describe(request, batch)
    if not exact:
        wanted = f"{tokens:,} tokens" if tokens else f"{target:,}"
        message = f"{ranks:,} x {micro:,} examples at a time cannot make exactly {wanted}; the batch is {batch.size:,}."
        warnings.insert(0, Notice("target_not_exact", message))
    alternatives = _alternatives(batch, target, whole)
    answer = SolveAccumulationResponse(
        batch.accumulation, batch.size, batch.size - target, exact, schedule, alternatives, configs, warnings=warnings
    )
    if request.explain:
        solved = row("accumulation steps", f"ceil({target:,} / ({micro:,} x {ranks:,}))", batch.accumulation)
        overshoot = row("overshoot", f"{batch.size:,} - {target:,}", answer.overshoot)
        answer.explanation = [solved, overshoot, *_explain(batch, dataset, schedule)]
    return answer


def _alternatives(batch: Batch, target: int, whole: bool) -> list[BatchAlternative]:
    share, found = target // batch.ranks, []
    if whole and target % batch.ranks == 0:
        sizes = [size for size in range(min(batch.micro - 1, LARGEST_ALTERNATIVE), 0, -1) if share % size == 0]
        found = [BatchAlternative(size, share // size, target, True) for size in sizes[:MOST_ALTERNATIVES]]
    if (batch.size != target or not whole) and batch.accumulation > 1:
        below = batch._replace(accumulation=batch.accumulation - 1)
        found.append(BatchAlternative(below.micro, below.accumulation, below.size, False))
    return found


def _describe(
    setup: ComputeBatchRequest | SolveAccumulationRequest, batch: Batch
) -> tuple[Dataset | None, Schedule | None, list[Config], list[Notice]]:
    run = setup.run if setup.run.trainer else replace(setup.run, trainer="textbook")
    dataset = read_run(run, setup.sequence_length)
    schedule = dataset.schedule(batch) if dataset else None
    layout = Layout(
        gpu_count=setup.gpu_count or 1,
        per_device_batch_size=batch.micro,
        gradient_accumulation_steps=batch.accumulation,
        tensor_parallel_size=setup.tensor_parallel_size,
        pipeline_parallel_size=setup.pipeline_parallel_size,
        context_parallel_size=setup.context_parallel_size,
    )
    configs, notices = write_configs(Launch(layout, run, schedule, setup.sequence_length), setup.config_formats)
    return (
        dataset,
        schedule,
        configs,
        (schedule_warnings(dataset, batch, schedule) if dataset and schedule else []) + notices,
    )


def _explain(batch: Batch, dataset: Dataset | None, schedule: Schedule | None) -> list[ExplanationRow]:
    micro, accumulation, ranks = batch
    rows = [
        row("effective batch", f"{micro:,} micro batch x {accumulation:,} accumulation x {ranks:,} ranks", batch.size),
        row("micro batches per step", f"{accumulation:,} x {ranks:,}", accumulation * ranks),
    ]
    if not (dataset and schedule):
        return rows
    run, epochs = dataset.run, number(dataset.run.epochs or 1)
    own = (
        ""
        if schedule.trainer == "textbook"
        else f"as {schedule.trainer} {schedule.trainer_version or 'itself'} counts "
    )
    rounding = own or "round"
    if dataset.rows and schedule.steps_per_epoch is not None:
        division = f"{own or ('floor' if run.drop_last else 'ceil')}({dataset.rows:,} / {batch.size:,})"
        rows.append(row("steps per epoch", division, schedule.steps_per_epoch))
    total = "from max_steps" if run.max_steps else f"{rounding}({schedule.steps_per_epoch or 0:,} x {epochs} epochs)"
    warmup = f"{rounding}({schedule.total_steps:,} x {number(run.warmup_ratio)})" if run.warmup_ratio else "as given"
    rows += [row("total steps", total, schedule.total_steps), row("warmup steps", warmup, schedule.warmup_steps)]
    if schedule.executed_steps != schedule.total_steps:
        rows.append(row("executed steps", "until the data runs out", schedule.executed_steps))
    if dataset.row_tokens and schedule.tokens_per_step:
        rows.append(row("tokens per step", f"{batch.size:,} x {number(dataset.row_tokens)}", schedule.tokens_per_step))
        rows.append(
            row(
                "total tokens",
                f"{schedule.executed_steps:,} x {schedule.tokens_per_step:,}",
                schedule.total_tokens or 0,
            )
        )
    if dataset.tokens and schedule.naive_total_tokens is not None:
        rows.append(
            row("naive tokens", f"round({number(dataset.tokens)} x {epochs} epochs)", schedule.naive_total_tokens)
        )
    return rows
