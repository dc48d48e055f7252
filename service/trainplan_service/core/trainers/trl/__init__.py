"""TRL's YAML. The command picks the trainer, so a file's stage is told from its keys. Trainer counts the steps."""

from typing import Any, NamedTuple

from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.schema.job import Stage
from trainplan_service.core.trainers import transformers
from trainplan_service.core.trainers.trl import habits


class TrlStage(NamedTuple):
    script: str  # in trl.scripts
    written_keys: dict[str, Any]  # which tell a reader the stage
    own_keys: tuple[str, ...] = ()  # that no stage above it in the table has
    # The values of loss_type that belong to it. None stands for all that no other stage claims.
    loss_types: tuple[str, ...] | None = ()
    packs: bool = False
    example: str = '{"text": ...} or {"messages": [{"role": ..., "content": ...}]}'  # a line of its dataset


STAGES: dict[Stage, TrlStage] = {
    "sft": TrlStage(script="sft", written_keys={}, loss_types=("nll", "chunked_nll", "dft"), packs=True),
    "dpo": TrlStage(
        script="dpo",
        written_keys={"beta": 0.1, "precompute_ref_log_probs": False},
        own_keys=(
            "precompute_ref_log_probs",
            "f_divergence_type",
            "ld_alpha",
            "rpo_alpha",
            "use_liger_loss",
            "sync_ref_model",
        ),
        loss_types=None,
        example='{"prompt": ..., "chosen": ..., "rejected": ...}',
    ),
}
# These give away a trainer that is not modelled: GRPO and the others that generate, and KTO.
UNMODELED_KEYS = (
    "num_generations", "use_vllm", "reward_funcs", "reward_weights", "reward_model_name_or_path", "desirable_weight",
)  # fmt: skip
UNMODELED_LOSS_TYPES = ("grpo", "dr_grpo", "dapo", "bnpo", "cispo", "sapo", "kto", "apo_zero_unpaired")

FORMAT = FormatSpec(
    name="trl",
    filename="trl.yaml",
    writer=f"{__name__}.write",
    reader=f"{__name__}.read",
    trainer=transformers.TRAINER.name,
    stages=STAGES,
    names_deepspeed_file=True,
    habits=habits.habits,
)
