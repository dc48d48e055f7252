"""How evaluation differs from training's forward pass: its loss, and the predictions that it gathers."""

from typing import NamedTuple

from trainplan_service.core.models.config import describe
from trainplan_service.core.models.description import FULL
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Loss
from trainplan_service.core.workload import Workload


class Evaluation(NamedTuple):
    loss: Loss
    gathered_logits: int  # elements on each GPU, once the last batch is in

    def gathered_bytes(self, running: Recipe) -> int:
        """Under autocast, accelerate turns a model's outputs into fp32 (convert_outputs_to_fp32)."""
        return self.gathered_logits * (FULL if running.autocast else running.bytes_per_weight)


def evaluation_batch(workload: Workload, given: int | None) -> int:
    """0 if the run does not evaluate. One that gathers predictions does, with one example at a time at the least."""
    if given:
        return given
    return 1 if workload.job.gathered_predictions else 0


def evaluation_of(workload: Workload) -> Evaluation:
    return Evaluation(_evaluation_loss(workload), gathered_logits(workload))


def _evaluation_loss(workload: Workload) -> Loss:
    """Predictions are logits, which a fused loss never makes."""
    asked = workload.job.evaluation_loss or workload.job.loss
    loss = workload.objective.runs_as.get(asked, asked)
    return "standard" if workload.job.gathered_predictions and loss == "fused_linear" else loss


def gathered_logits(workload: Workload) -> int:
    """Those over a vocabulary. A classifier's few for each example are too small to count."""
    examples = workload.job.gathered_predictions
    if not examples:
        return 0
    description = describe(workload.architecture, workload.recipe._replace(loss="standard"))
    outputs = (op.output for block in description.blocks for op in block.ops)
    vocabulary = max((output.width for output in outputs if output.scale.part == "logits"), default=0)
    return examples * workload.rows * workload.positions * vocabulary
