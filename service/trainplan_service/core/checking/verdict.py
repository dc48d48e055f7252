"""The memory estimate of a checked file, with no verdict that its trainer's habits or its other keys could overturn."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from trainplan_service.core.cards import find_gpu
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.checking.habits import Setup, with_habits
from trainplan_service.core.configs.reading.reading import MOST_LISTED_KEYS, Reading, paths_of
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.memory.estimate import estimate_memory, memory_of
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.schema.estimates import EstimateMemoryRequest, EstimateMemoryResponse, Remedy, Verdict
from trainplan_service.core.schema.run import Run
from trainplan_service.core.workload import resolve_job

# The fields that one key of a file holds, so that a remedy can name it.
HELD_BY_ONE_KEY = (
    "job.optimizer", "job.attention", "job.gathered_predictions", "layout.per_device_batch_size",
    "layout.gradient_accumulation_steps", "layout.per_device_eval_batch_size", "layout.gradient_checkpointing",
    "layout.loading", "layout.saving", "layout.engine.keep_whole_gradients", "layout.engine.reshard_after_forward",
    "layout.engine.reduce_bucket_size", "layout.engine.sub_group_size",
)  # fmt: skip


def judge(plain: Setup, setup: Setup, run: Run, catalog: Catalog, explain: bool) -> EstimateMemoryResponse:
    """`setup` is `plain` with its trainer's habits, which another batch, sharding or method may change."""
    memory = estimate_memory(EstimateMemoryRequest(job=setup.job, layout=setup.layout, explain=explain), catalog)
    reading = setup.reading
    if not reading.can_start:
        return replace(memory, verdict="does_not_fit", max_per_device_batch_size=0, remedies=[])

    def estimate_with(changes: Mapping[str, Any]) -> EstimateMemoryResponse:
        changed = with_habits(plain.asked_with(changes), run, catalog)
        gpu = find_gpu(changed.layout, catalog)
        answer = memory_of(resolve_job(changed.job, catalog, gpu), changed.layout, gpu)
        if any(key not in reading.unmodeled for key in _keys_that_add(changed.reading)):
            return _doubt(answer, changed.reading)
        return answer

    if (rival := reading.rival_stage) and estimate_with({"job.stage": rival.value}).verdict != memory.verdict:
        reading.report_unmodeled(rival.key, "either")
    if setup.layout.per_device_batch_size == 1 and (memory.max_per_device_batch_size or 0) > 1:
        of_several = estimate_with({"layout.per_device_batch_size": 2})  # They are padded, where one row was not.
        memory.max_per_device_batch_size = max(of_several.max_per_device_batch_size or 0, 1)
    remedies = (_under_habits(each, estimate_with, reading) for each in memory.remedies)
    memory.remedies = [each for each in remedies if each]
    return _doubt(memory, reading)


def _under_habits(
    remedy: Remedy, estimate_with: Callable[[Mapping[str, Any]], EstimateMemoryResponse], reading: Reading
) -> Remedy | None:
    """The remedy with the file's own keys named, or None if this trainer would still not run."""
    changes = paths_of(job=remedy.job or {}, layout=remedy.layout or {})
    try:
        after = estimate_with(changes)
    except RefusalError:
        return None
    if after.verdict not in ("fits", "unknown"):
        return None
    settings = (reading.settings.get(path) for path in changes if path in HELD_BY_ONE_KEY)
    keys = ", ".join(dict.fromkeys(each.key for each in settings if each and each.key))
    description = f"{remedy.description} (see {keys})" if keys else remedy.description
    return replace(remedy, description=description, required_bytes=after.required_bytes, verdict=after.verdict)


def _keys_that_add(reading: Reading) -> list[str]:
    return [each.key for each in reading.unmodeled.values() if each.may_add_memory]


def _doubt(memory: EstimateMemoryResponse, reading: Reading) -> EstimateMemoryResponse:
    """Turn each verdict that an unmodelled key could overturn into unknown."""
    adding = _keys_that_add(reading)
    saving = [each.key for each in reading.unmodeled.values() if each.may_save_memory]

    def doubts(verdict: Verdict | None) -> list[str]:
        if verdict is None:
            return []
        return saving if verdict == "does_not_fit" else adding

    remedies = [replace(each, verdict="unknown") if doubts(each.verdict) else each for each in memory.remedies]
    memory = replace(memory, remedies=remedies)
    if adding:
        memory.max_per_device_batch_size = None
    can_start = all(warning.code != "gpu_lacks_flash_attention" for warning in memory.warnings)
    if can_start and (keys := doubts(memory.verdict)):
        listed = ", ".join(keys[:MOST_LISTED_KEYS])
        message = f"The verdict would be {memory.verdict}, but these keys are not modelled: {listed}."
        warnings = [*memory.warnings, Notice(code="verdict_unknown", message=message)]
        memory = replace(memory, verdict="unknown", warnings=warnings)
    return memory
