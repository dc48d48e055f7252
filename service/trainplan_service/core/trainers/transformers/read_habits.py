"""Trainer's habits. TRL's, LLaMA-Factory's and Axolotl's extend them."""

from trainplan_service.core.configs.reading.habits import Resolved
from trainplan_service.core.configs.reading.options import Setting, usual
from trainplan_service.core.launchers.accelerate.read_habits import AccelerateHabits
from trainplan_service.core.objectives import OBJECTIVES

EVERY_WEIGHT = ("embeddings", "norms", "others")  # that PEFT's prepare_model_for_kbit_training casts to fp32


class TrainerHabits(AccelerateHabits):
    def padding_mask(self, resolved: Resolved) -> Setting | None:
        """A collator pads rows to the longest of them. A row by itself needs no padding, and packed rows are full."""
        job = resolved.job
        if job.image_size or job.padding_free or resolved.run.packing:
            return None
        rows = resolved.layout.per_device_batch_size * OBJECTIVES[job.stage].rows_per_example
        return usual(rows > 1)

    def evaluation_loss(self, resolved: Resolved) -> Setting | None:
        """Liger's model skips the logits only in training, or when Trainer's `prediction_step` tells it to."""
        if resolved.job.loss != "fused_linear" or not resolved.layout.per_device_eval_batch_size:
            return None
        return None if resolved.options.trainer_applies_liger.value else usual("standard")
