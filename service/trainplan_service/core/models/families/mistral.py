"""Mistral: Llama with a sliding window in every layer."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import layer_count, optional, positions, size, window_size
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

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window()),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
        )


FAMILY = Mistral
