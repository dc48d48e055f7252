"""PyTorch Lightning's Trainer, which is written as Python and not read."""

from trainplan_service.core.batch.steps import StepRule, round_warmup
from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.trainers.lightning import habits, steps
from trainplan_service.core.trainers.spec import EVERY_SHARDING, Abilities, TrainerSpec

TRAINER = TrainerSpec(
    name="lightning",
    rule=StepRule(
        count_steps=steps.count_steps,
        count_warmup=round_warmup,
        oldest_checked="2.6",
        newest_checked="2.6.6",
        max_steps_only_caps=True,
    ),
    abilities=Abilities(shardings=EVERY_SHARDING),
    default_formats=("lightning",),
)
FORMAT = FormatSpec(
    name="lightning",
    filename="train_lightning.py",
    writer=f"{__name__}.write",
    trainer=TRAINER.name,
    stages=("sft",),
    habits=habits.habits,
)
