"""Apertus: norms on queries and keys, and an ungated MLP with a learned activation."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import choice, flag, layer_count, positions, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import llama_norm


class Apertus(LlamaLike):
    model_type = "apertus"

    vocab_size: int = size(131072)
    hidden_size: int = size(4096)
    intermediate_size: int = size(14336)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(65536)
    hidden_act: str = choice("xielu", ACTIVATIONS)
    attention_bias: bool = flag(False)

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(
                self.head_sizes(), self.attention_dropout, bias=self.attention_bias, head_norm=llama_norm
            ),
            mlp=PlainMlp(self.intermediate_size, self.hidden_act, bias=False),
            norm=llama_norm,
        )


FAMILY = Apertus
