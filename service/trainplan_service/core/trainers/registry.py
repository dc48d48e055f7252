"""Every trainer and every config format. Messages list them in this order."""

from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.launchers import accelerate, deepspeed, schedulers
from trainplan_service.core.schema.common import Format
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers import (
    axolotl,
    lightning,
    llama_factory,
    megatron,
    swift,
    textbook,
    torchtune,
    transformers,
    trl,
    unsloth,
)
from trainplan_service.core.trainers.spec import TrainerSpec

TRAINERS: dict[Trainer, TrainerSpec] = {
    spec.name: spec
    for spec in (
        textbook.TRAINER,
        transformers.TRAINER,
        lightning.TRAINER,
        axolotl.TRAINER,
        torchtune.TRAINER,
        megatron.TRAINER,
    )
}
FORMATS: dict[Format, FormatSpec] = {
    spec.name: spec
    for spec in (
        axolotl.FORMAT,
        llama_factory.FORMAT,
        torchtune.FORMAT,
        deepspeed.FORMAT,
        accelerate.FORMAT,
        trl.FORMAT,
        transformers.FORMAT,
        swift.FORMAT,
        unsloth.FORMAT,
        lightning.FORMAT,
        megatron.FORMAT,
        schedulers.SKYPILOT,
        schedulers.KUBERNETES,
        schedulers.SLURM,
        schedulers.REQUIREMENTS,
        llama_factory.DATASET_INFO,
    )
}
READABLE = tuple(spec.name for spec in FORMATS.values() if spec.reader)
WRITABLE = tuple(spec.name for spec in FORMATS.values() if spec.writer)

# When a run names no trainer, the calculators count by the textbook, and PlanRun and CheckConfig by transformers.
CALCULATORS_TRAINER = textbook.TRAINER.name
USUAL_TRAINER = transformers.TRAINER.name


def find_trainer(name: Trainer | None) -> TrainerSpec:
    return TRAINERS[name or CALCULATORS_TRAINER]
