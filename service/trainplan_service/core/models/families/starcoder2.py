"""StarCoder2: layer norm, biases and an ungated MLP."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, flag, layer_count, optional, positions, rate, size, window_size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm


class Starcoder2(LlamaLike):
    model_type = "starcoder2"

    vocab_size: int = size(49152)
    hidden_size: int = size(3072)
    intermediate_size: int = size(12288)
    num_hidden_layers: int = layer_count(30)
    num_attention_heads: int = size(24)
    num_key_value_heads: int | None = optional(2)
    max_position_embeddings: int = positions(4096)
    hidden_act: str = choice("gelu_pytorch_tanh", ACTIVATIONS)
    sliding_window: int | None = window_size(None)
    use_bias: bool = flag(True)
    residual_dropout: float = rate(0.0)
    embedding_dropout: float = rate(0.0)
    tie_word_embeddings: bool = flag(True)

    def window(self) -> int | None:
        return self.sliding_window or None

    def embed(self, g: Graph, x: Tensor) -> Tensor:
        return g.dropout(super().embed(g, x), self.embedding_dropout)

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window(), bias=self.use_bias),
            mlp=PlainMlp(self.intermediate_size, self.hidden_act, "mlp.c_fc", "mlp.c_proj", bias=self.use_bias),
            norm=layer_norm,
            dropout=self.residual_dropout,
        )


FAMILY = Starcoder2
