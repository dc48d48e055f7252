"""SmolLM3: Llama's layers."""

from trainplan_service.core.models.families.llama import Llama
from trainplan_service.core.models.keys import flag, layer_count, optional, positions, size


class SmolLm3(Llama):
    model_type = "smollm3"

    vocab_size: int = size(128256)
    hidden_size: int = size(2048)
    num_hidden_layers: int = layer_count(36)
    num_attention_heads: int = size(16)
    num_key_value_heads: int | None = optional(4)
    max_position_embeddings: int = positions(32768)
    tie_word_embeddings: bool = flag(True)


FAMILY = SmolLm3
