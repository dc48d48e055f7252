"""Command R and Aya: attention and the MLP side by side, after one layer norm."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import flag, layer_count, positions, size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import cohere_norm


class Cohere(LlamaLike):
    model_type = "cohere"
    tasks = ("causal_lm",)

    vocab_size: int = size(256000)
    hidden_size: int = size(8192)
    intermediate_size: int = size(22528)
    num_hidden_layers: int = layer_count(40)
    num_attention_heads: int = size(64)
    max_position_embeddings: int = positions(8192)
    attention_bias: bool = flag(False)
    use_qk_norm: bool = flag(False)
    tie_word_embeddings: bool = flag(True)

    def mixer_at(self, index: int) -> SelfAttention:
        return SelfAttention(
            self.head_sizes(),
            self.attention_dropout,
            bias=self.attention_bias,
            full_width_norm=cohere_norm if self.use_qk_norm else None,
            rotary_keeps_dtype=True,
        )

    def layer(self, index: int) -> Layer:
        mlp = GatedMlp(self.intermediate_size, self.hidden_act)
        return Layer(mixer=self.mixer_at(index), mlp=mlp, norm=cohere_norm, side_by_side=True)


FAMILY = Cohere
