"""The memory estimate of a checked file, with no verdict that its trainer's habits or its other keys could overturn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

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

LOADING = "layout.loading"
# The fields that one key of a file holds, so that a remedy can name it.
HELD_BY_ONE_KEY = (
    "job.optimizer", "job.attention", "job.gathered_predictions", "layout.per_device_batch_size",
    "layout.gradient_accumulation_steps", "layout.per_device_eval_batch_size", "layout.gradient_checkpointing",
    "layout.loading", "layout.saving", "layout.engine.keep_whole_gradients", "layout.engine.reshard_after_forward",
    "layout.engine.reduce_bucket_size", "layout.engine.sub_group_size",
)  # fmt: skip


class Checked(NamedTuple):
    plain: Setup  # before its trainer's habits, which another batch, sharding or method may change
    setup: Setup  # with them
    run: Run
    catalog: Catalog

    def estimate_with(self, changes: Mapping[str, Any], *, remedies: bool = False) -> EstimateMemoryResponse:
        """As if the request had set these fields too. It is doubted only for what the changes bring."""
        changed = with_habits(self.plain.asked_with(changes), self.run, self.catalog)
        if remedies:
            answer = estimate_memory(EstimateMemoryRequest(job=changed.job, layout=changed.layout), self.catalog)
        else:
            gpu = find_gpu(changed.layout, self.catalog)
            answer = memory_of(resolve_job(changed.job, self.catalog, gpu), changed.layout, gpu)
        if not changed.reading.can_start:
            return _ruled_out(answer)
        if any(key not in self.setup.reading.unmodeled for key in _keys_that_add(changed.reading)):
            return _doubt(answer, changed.reading)
        return answer

    def can_load_as(self, changes: Mapping[str, Any]) -> bool:
        """Whether some key of the trainer chooses how it loads, if the changes ask for another way."""
        if LOADING not in changes:
            return True
        others = {path: value for path, value in changes.items() if path != LOADING}
        own = with_habits(self.plain.asked_with(others), self.run, self.catalog).reading.settings.get(LOADING)
        return own is None or bool(own.key) or own.value == changes[LOADING]


def judge(checked: Checked, explain: bool) -> EstimateMemoryResponse:
    job, layout, reading = checked.setup
    memory = estimate_memory(EstimateMemoryRequest(job=job, layout=layout, explain=explain), checked.catalog)
    if not reading.can_start:
        return _ruled_out(memory)
    if (rival := reading.rival_stage) and checked.estimate_with({"job.stage": rival.value}).verdict != memory.verdict:
        reading.report_unmodeled(rival.key, "either")
    if layout.per_device_batch_size == 1 and (memory.max_per_device_batch_size or 0) > 1:
        of_several = checked.estimate_with({"layout.per_device_batch_size": 2})  # Several rows are padded.
        memory.max_per_device_batch_size = max(of_several.max_per_device_batch_size or 0, 1)
    remedies = (_under_habits(each, checked) or _with_a_second_step(each, checked) for each in memory.remedies)
    memory.remedies = [_naming_keys(each, reading) for each in remedies if each]
    return _doubt(memory, reading)


def _ruled_out(memory: EstimateMemoryResponse) -> EstimateMemoryResponse:
    """No saving of memory helps a run that cannot start."""
    return replace(memory, verdict="does_not_fit", max_per_device_batch_size=0, remedies=[])


def _changes(remedy: Remedy) -> dict[str, Any]:
    return paths_of(job=remedy.job or {}, layout=remedy.layout or {})


def _under_habits(remedy: Remedy, checked: Checked) -> Remedy | None:
    """With the figure that this trainer would reach, or None if it would still not run."""
    if checked.setup.reading.habits.rules_out(_changes(remedy), checked.setup.job, checked.setup.layout):
        return None
    try:
        after = checked.estimate_with(_changes(remedy))
        can_load_so = checked.can_load_as(_changes(remedy))
    except RefusalError:
        return None
    if after.verdict not in ("fits", "unknown"):
        return None
    if not can_load_so:
        remedy = replace(remedy, description=f"{remedy.description}, though no key makes this trainer load so")
    return replace(remedy, required_bytes=after.required_bytes, verdict=after.verdict if can_load_so else "unknown")


def _with_a_second_step(first: Remedy, checked: Checked) -> Remedy | None:
    """A change can bring a new habit with it, as FSDP brings whole gradients. One more change may undo that."""
    try:
        second_steps = checked.estimate_with(_changes(first), remedies=True).remedies
    except RefusalError:
        return None
    for second in second_steps:
        both = replace(
            second,
            description=f"{first.description}; {second.description}",
            job={**(first.job or {}), **(second.job or {})} or None,
            layout={**(first.layout or {}), **(second.layout or {})} or None,
        )
        if remedy := _under_habits(both, checked):
            return remedy
    return None


def _naming_keys(remedy: Remedy, reading: Reading) -> Remedy:
    changed = [path for path, value in _changes(remedy).items() if value != reading.file_value(path)]
    settings = (reading.settings.get(path) for path in changed if path in HELD_BY_ONE_KEY)
    keys = ", ".join(dict.fromkeys(each.key for each in settings if each and each.key))
    return replace(remedy, description=f"{remedy.description} (see {keys})") if keys else remedy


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
