"""Tell from a TRL file's keys which trainer runs it. The command chooses that, so the file need not say."""

import re

from trainplan_service.core.configs.reading.options import usual
from trainplan_service.core.configs.reading.reading import Reading
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.schema.job import Stage
from trainplan_service.core.trainers.trl import STAGES, UNMODELED_KEYS, UNMODELED_LOSS_TYPES

# CPO has no reference model, as ORPO has none. Neither has a command, so neither is written.
CPO_KEYS = ("cpo_alpha", "simpo_gamma")
CPO_LOSS_TYPES = ("simpo", "alphapo")
# DPO, ORPO and CPO all take these, and ORPO has no key of its own.
PAIRWISE_KEYS = ("beta", "max_prompt_length", "max_completion_length", "label_smoothing", "generate_during_eval")
NAMING_KEYS = ("output_dir", "run_name", "hub_model_id")
NAMED_STAGES = {"dpo": "dpo", "orpo": "orpo", "cpo": "orpo", "simpo": "orpo"}


def read_stage(source: Source, reading: Reading) -> None:
    losses = source.names("loss_type")
    if key := _unmodeled_stage_key(source, losses):
        reading.mark_unmodeled(source, key, "adds")
        reading.steps_are_exact = False
        reading.warn("unmodeled_stage", f"{key} belongs to a trainer that is not modelled; this counts as SFT.")
        return
    if key := "loss_type" if set(losses) & set(CPO_LOSS_TYPES) else _first_used(source, CPO_KEYS):
        reading.set_field("job.stage", "orpo", source, key)
        return
    for name in reversed(STAGES):
        if key := _key_that_tells(name, source, losses):
            reading.set_field("job.stage", name, source, key)
            return
    if "job.stage" in reading.request:
        return
    if key := _first_used(source, PAIRWISE_KEYS):
        _guess_pairwise_stage(source, reading, key)
    else:
        reading.assumptions.append("The file is run by `trl sft`; for `trl dpo`, set job.stage.")


def _guess_pairwise_stage(source: Source, reading: Reading, key: str) -> None:
    """Go by the run's names. If they do not settle it, the verdict stands only if it holds for both stages."""
    names = " ".join(name for each in NAMING_KEYS if isinstance(name := source.peek(each), str))
    named = {NAMED_STAGES[word] for word in re.findall("[a-z]+", names.lower()) if word in NAMED_STAGES}
    stage = "orpo" if named == {"orpo"} else "dpo"
    reading.settings["job.stage"] = usual(stage, key)
    if len(named) != 1:
        reading.rival_stage = usual("orpo", key)
    message = f"{key} belongs to DPO, ORPO and CPO alike. This counts as {stage}; set job.stage to dpo or orpo."
    reading.warn("stage_assumed", message)


def _first_used(source: Source, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if source.peek(key) is not None), None)


def _unmodeled_stage_key(source: Source, losses: list[str]) -> str | None:
    if key := _first_used(source, UNMODELED_KEYS):
        return key
    if "max_completion_length" in source.tree and "max_length" not in source.tree:
        return "max_completion_length"
    if source.peek("lora_task_type") == "SEQ_CLS":  # a reward model
        return "lora_task_type"
    return "loss_type" if set(losses) & set(UNMODELED_LOSS_TYPES) else None


def _key_that_tells(name: Stage, source: Source, losses: list[str]) -> str | None:
    stage = STAGES[name]
    if not stage.own_keys:  # A file is never told to be SFT, which is only assumed.
        return None
    if key := _first_used(source, stage.own_keys):
        return key
    if stage.loss_types is None:
        claimed = {loss for each in STAGES.values() for loss in each.loss_types or ()}
        return "loss_type" if set(losses) - claimed else None
    return "loss_type" if set(losses) & set(stage.loss_types) else None
