"""The training objectives, by `job.stage`. Memory and speed read these records, and know no stage by name."""

from trainplan_service.core.models.description import FULL, HALF, Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.parts.heads import log_softmax, pick_labels
from trainplan_service.core.models.recipe import Objective
from trainplan_service.core.schema.job import Stage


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

OBJECTIVES: dict[Stage, Objective] = {"sft": SFT, "dpo": DPO}
