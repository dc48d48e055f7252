"""Write the files that launch a run. A format's module is imported when it is first asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, get_args

from trainplan_service.core.batch.steps import Batch
from trainplan_service.core.configs.writing.draft import ZERO_STAGES, Draft
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.explain import gib
from trainplan_service.core.schema.common import Config, Format, Notice
from trainplan_service.core.schema.estimates import EstimateMemoryRequest
from trainplan_service.core.schema.job import Job, Sharding
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.schedule import count_schedule

OWN_FORMATS: dict[Trainer | None, Format] = {
    "lightning": "lightning",
    "torchtune": "torchtune",
    "axolotl": "axolotl",
    "megatron": "megatron",
}
SCHEDULERS = ("skypilot", "kubernetes", "slurm")
NAME_DEEPSPEED_FILE = ("training_arguments", "trl", "axolotl", "llama_factory", "accelerate")


@cache
def format_module(name: Format) -> Any:
    if name == "training_arguments":
        return import_module("trainplan_service.core.trainers.transformers.training_arguments")
    if name in ("deepspeed", "accelerate", *SCHEDULERS):
        return import_module(f"trainplan_service.core.launchers.{name}")
    return import_module(f"trainplan_service.core.trainers.{name}.write")


def writable_shardings(formats: Sequence[Format]) -> tuple[Sharding, ...]:
    """What a plan may use if it is to be written in all of these formats."""
    return ("ddp", "zero1", "zero2", "zero3") if "deepspeed" in formats else get_args(Sharding)


def write_configs(launch: Launch, formats: Sequence[Format]) -> tuple[list[Config], list[Notice]]:
    """The asked-for files, then those that they name. Without formats, the trainer's own, if it can express the run."""
    is_dpo = launch.workload and launch.workload.job.stage == "dpo"  # which a plain Trainer cannot run
    own = OWN_FORMATS.get(launch.run.trainer, "trl" if is_dpo else "training_arguments")
    try:
        return _write(launch, list(dict.fromkeys(formats)) or [own], own)
    except RefusalError as refusal:
        if formats:
            raise
        return [], [Notice("no_config", f"No config was written: {refusal}. Ask for another in config_formats.")]


def _write(launch: Launch, formats: list[Format], own: Format) -> tuple[list[Config], list[Notice]]:
    launched = next((each for each in formats if hasattr(format_module(each), "TRAINER")), own)
    if launched not in formats and any(each in SCHEDULERS for each in formats):
        formats.append(launched)
    uses_deepspeed = launch.layout.sharding in ZERO_STAGES
    if uses_deepspeed and "deepspeed" not in formats and any(each in NAME_DEEPSPEED_FILE for each in formats):
        formats.append("deepspeed")

    configs, notices = [], []
    for name in formats:
        module, draft = format_module(name), Draft(launch, name)
        if name in SCHEDULERS:
            draft.command = format_module(launched).command(launch)
            draft.files = [format_module(launched).FILENAME]
            if uses_deepspeed and launched in NAME_DEEPSPEED_FILE:
                draft.files.append(format_module("deepspeed").FILENAME)
        elif hasattr(module, "TRAINER"):
            draft.command = module.command(launch)
            _compare_steps(draft, module.TRAINER)
        configs.append(Config(name, module.FILENAME, module.write(draft)))
        if draft.substitutes:
            _compare_memory(draft)
        notices += draft.notices
    return configs, notices


def _compare_memory(draft: Draft) -> None:
    """Say what the file has in place of the plan's settings, and what that does to memory."""
    from trainplan_service.core.memory.estimate import estimate_memory  # here, since ComputeBatch needs none of it

    job, layout = draft.job or Job(), draft.launch.layout
    changes: dict[str, dict[str, Any]] = {"job": {}, "layout": {}}
    for path, (value, _) in draft.substitutes.items():
        message, name = path.split(".")
        changes[message][name] = value
    planned, written = (
        estimate_memory(EstimateMemoryRequest(*each), draft.launch.catalog)
        for each in ((job, layout), (replace(job, **changes["job"]), replace(layout, **changes["layout"])))
    )
    nearest = "; ".join(f"{words} for {path}" for path, (_, words) in draft.substitutes.items())
    draft.warn(
        "config_needs_more_memory" if written.required_bytes > planned.required_bytes else "config_differs_from_plan",
        f"The {draft.format} file has the nearest that its trainer can do: {nearest}. It needs "
        f"{gib(written.required_bytes)}{f' ({written.verdict})' if written.verdict else ''} where the plan needs "
        f"{gib(planned.required_bytes)}, and its speed may differ.",
    )


def _compare_steps(draft: Draft, trainer: Trainer) -> None:
    launch, run = draft.launch, draft.launch.run
    if launch.schedule is None or trainer in (run.trainer, "megatron"):  # Megatron's file gives the steps outright
        return
    if (run.trainer, trainer) == ("textbook", "transformers") and not run.drop_last and not (run.epochs or 0) % 1:
        return  # the two agree here, and this is ComputeBatch's usual case
    batch = Batch(launch.layout.per_device_batch_size, launch.layout.gradient_accumulation_steps, launch.ranks)
    try:
        theirs, _ = count_schedule(replace(run, trainer=trainer, trainer_version=None), batch, launch.sequence_length)
    except RefusalError:
        theirs = None
    if theirs is None or theirs.executed_steps != launch.schedule.executed_steps:
        draft.warn(
            "config_counts_steps_differently",
            f"The {draft.format} file's trainer counts steps otherwise than {run.trainer}, which gives "
            f"{launch.schedule.executed_steps:,}{f' against its {theirs.executed_steps:,}' if theirs else ''}. "
            f"Set run.trainer to {trainer} for its schedule.",
        )
