"""Gemma 3: a window in five layers of six, and a norm on each head of the queries and keys."""

from trainplan_service.core.models.families.gemma2 import SlidingGemma
from trainplan_service.core.models.keys import cap, count, positions, size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.norms import gemma_norm


class Gemma3(SlidingGemma):
    model_type = "gemma3_text"

    vocab_size: int = size(262208)
    max_position_embeddings: int = positions(131072)
    sliding_window_pattern: int = count(6)
    final_logit_softcapping: float | None = cap(None)

    def mixer_at(self, index: int) -> SelfAttention:
        return super().mixer_at(index)._replace(head_norm=gemma_norm)


FAMILY = Gemma3
