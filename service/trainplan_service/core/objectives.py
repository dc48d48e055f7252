"""The training objectives, by `job.stage`. Memory and speed read these records, and know no stage by name."""

from trainplan_service.core.models.description import FULL, HALF, Op, Tensor
from trainplan_service.core.models.graph import Graph, nothing
from trainplan_service.core.models.parts.heads import log_softmax, pick_labels
from trainplan_service.core.models.recipe import Objective
from trainplan_service.core.schema.job import Loss, Stage


def _cross_entropy(g: Graph, logits: Tensor) -> Tensor:
    return pick_labels(g, log_softmax(g, logits))


SFT = Objective(
    title="SFT",
    rows_per_example=1,
    reference_passes=0,
    loss_on_logits=_cross_entropy,
    assumptions={
        "chunked": "The chunked loss keeps 16-bit logits, as torchtune's does. TRL's keeps none, and needs less."
    },
)


def _dpo_loss(g: Graph, logits: Tensor) -> Tensor:
    """The reference's logits and their log-softmax are made while the trained model's are live."""
    log_shares = log_softmax(g, logits)
    reference = g.hold(g.new(Tensor(logits.scale, logits.width, HALF)))
    g.op(g.hold(g.cast(reference, FULL)))
    return pick_labels(g, log_shares)


DPO = Objective(
    title="DPO",
    rows_per_example=2,  # the chosen answer and the rejected one
    reference_passes=1,
    loss_on_logits=_dpo_loss,
    only_task="causal_lm",
    runs_as={"chunked": "fused_linear"},  # TRL's DPO makes its log-probabilities a tile at a time, and keeps no logits.
    unchecked_losses=("standard", "in_place"),
)


def _orpo_loss(g: Graph, logits: Tensor) -> Tensor:
    """As TRL's ORPOTrainer: cross-entropy on a copy of the chosen rows, then log-probabilities of all the rows.

    The second saves the logits. Its gather, its logsumexp and their sum each make a gradient of that size.
    """
    chosen = g.op(logits, width=logits.width // 2)
    cross_entropy = pick_labels(g, g.op(chosen, saves_output=True))
    op = Op((logits, cross_entropy), nothing(), saved=(logits,), backward_temporaries=(logits, logits), kernels=3)
    return g.record(op)


OTHER_LOSSES: tuple[Loss, ...] = ("in_place", "chunked", "fused_linear")
ORPO = Objective(
    title="ORPO",
    rows_per_example=2,
    reference_passes=0,
    loss_on_logits=_orpo_loss,
    only_task="causal_lm",
    # TRL, Axolotl and LLaMA-Factory all ask the model for its logits, so no other loss is ever run.
    runs_as=dict.fromkeys(OTHER_LOSSES, "standard"),
    assumptions={
        "standard": "The loss is TRL's ORPO on fp32 logits. LLaMA-Factory's, and SimPO, need no more.",
        **dict.fromkeys(OTHER_LOSSES, "ORPO's trainers keep the full logits, so job.loss counts as standard."),
    },
)

OBJECTIVES: dict[Stage, Objective] = {"sft": SFT, "dpo": DPO, "orpo": ORPO}
