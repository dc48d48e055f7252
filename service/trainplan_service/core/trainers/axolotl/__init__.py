"""Axolotl, and its YAML."""

from typing import NamedTuple

from trainplan_service.core.batch.steps import StepRule
from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.schema.job import Stage
from trainplan_service.core.trainers.axolotl import steps
from trainplan_service.core.trainers.spec import EVERY_SHARDING, Abilities, TrainerSpec


class AxolotlStage(NamedTuple):
    rl_values: tuple[str, ...]  # The key `rl` is read as this stage for any of these. The first is written.
    dataset_type: str
    packs: bool = False
    quantizes_under_fsdp: bool = False


STAGES: dict[Stage, AxolotlStage] = {
    "sft": AxolotlStage(rl_values=(), dataset_type="chat_template", packs=True, quantizes_under_fsdp=True),
    "dpo": AxolotlStage(rl_values=("dpo", "ipo"), dataset_type="chat_template.default"),
    "orpo": AxolotlStage(rl_values=("orpo", "simpo"), dataset_type="chat_template.argilla"),
}
TRAINER = TrainerSpec(
    name="axolotl",
    rule=StepRule(
        count_steps=steps.count_steps,
        count_warmup=steps.count_warmup,
        oldest_checked="0.19",
        newest_checked="0.21.0",
    ),
    abilities=Abilities(
        shardings=EVERY_SHARDING,
        splits=("tensor_parallel_size", "context_parallel_size"),
        shardings_when_split=("fsdp",),
    ),
    default_formats=("axolotl",),
    delays_fsdp_reduction=True,
)
FORMAT = FormatSpec(
    name="axolotl",
    filename="axolotl.yaml",
    writer=f"{__name__}.write",
    reader=f"{__name__}.read",
    trainer=TRAINER.name,
    stages=STAGES,
    names_deepspeed_file=True,
)
