"""Hunyuan's dense models: norms on queries and keys, after their rotation."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import flag, layer_count, positions, size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class HunyuanDense(LlamaLike):
    model_type = "hunyuan_v1_dense"

    vocab_size: int = size(290943)
    hidden_size: int = size(4096)
    intermediate_size: int = size(11008)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(2048)
    attention_bias: bool = flag(False)

    def layer(self, index: int) -> Layer:
        mixer = SelfAttention(
            self.head_sizes(),
            self.attention_dropout,
            bias=self.attention_bias,
            head_norm=llama_norm,
            norms_after_rotary=True,
        )
        return Layer(mixer=mixer, mlp=GatedMlp(self.intermediate_size, self.hidden_act), norm=llama_norm)


FAMILY = HunyuanDense
