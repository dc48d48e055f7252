"""Mistral: Llama with a sliding window in every layer."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, Layer, LlamaLike, type_at
from trainplan_service.core.models.keys import layer_count, list_of, one_of, optional, positions, size, window_size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class Mistral(LlamaLike):
    model_type = "mistral"

    vocab_size: int = size(32000)
    hidden_size: int = size(4096)
    intermediate_size: int = size(14336)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    num_key_value_heads: int | None = optional(8)
    max_position_embeddings: int = positions(131072)
    sliding_window: int | None = window_size(4096)
    layer_types: tuple[str, ...] = list_of(one_of(SLIDING_OR_FULL))

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        """transformers loads a config with layer_types as Ministral, which has a window in only some layers."""
        slides = not self.layer_types or type_at(self.layer_types, index) == "sliding_attention"
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window() if slides else None),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
        )


FAMILY = Mistral
