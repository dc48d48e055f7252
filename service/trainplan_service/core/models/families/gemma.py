"""Gemma: norms that multiply in fp32, and a tied head."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import (
    choice,
    count,
    flag,
    layer_count,
    optional,
    positions,
    size,
)
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import gemma_norm


class Gemma(LlamaLike):
    model_type = "gemma"

    vocab_size: int = size(256000)
    hidden_size: int = size(3072)
    intermediate_size: int = size(24576)
    num_hidden_layers: int = layer_count(28)
    num_attention_heads: int = size(16)
    num_key_value_heads: int | None = optional(16)
    head_dim: int = count(256)
    max_position_embeddings: int = positions(8192)
    hidden_act: str = choice("gelu_pytorch_tanh", ACTIVATIONS, spelling="hidden_activation")
    tie_word_embeddings: bool = flag(True)
    attention_bias: bool = flag(False)

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, bias=self.attention_bias),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=gemma_norm,
        )


FAMILY = Gemma
