"""Seed-OSS: Llama's layers, with dropout."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import flag, layer_count, optional, positions, rate, size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class SeedOss(LlamaLike):
    model_type = "seed_oss"

    vocab_size: int = size(155136)
    hidden_size: int = size(4096)
    intermediate_size: int = size(27648)
    num_hidden_layers: int = layer_count(64)
    num_attention_heads: int = size(80)
    num_key_value_heads: int | None = optional(8)
    max_position_embeddings: int = positions(524288)
    attention_bias: bool = flag(True)
    attention_out_bias: bool = flag(False)
    mlp_bias: bool = flag(False)
    attention_dropout: float = rate(0.1)
    residual_dropout: float = rate(0.1)
    head_dim: int | None = optional(128)

    def layer(self, index: int) -> Layer:
        mixer = SelfAttention(
            self.head_sizes(), self.attention_dropout, qkv_bias=self.attention_bias, output_bias=self.attention_out_bias
        )
        mlp = GatedMlp(self.intermediate_size, self.hidden_act, bias=self.mlp_bias)
        return Layer(mixer=mixer, mlp=mlp, norm=llama_norm, dropout=self.residual_dropout)


FAMILY = SeedOss
