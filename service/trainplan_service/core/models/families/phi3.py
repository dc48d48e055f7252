"""Phi-3 and Phi-4: one matrix for queries, keys and values, and one for gate and up."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import layer_count, positions, rate, size, window_size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import JointGatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class Phi3(LlamaLike):
    model_type = "phi3"

    vocab_size: int = size(32064)
    hidden_size: int = size(3072)
    intermediate_size: int = size(8192)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(4096)
    sliding_window: int | None = window_size(None)
    resid_pdrop: float = rate(0.0)

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window(), joint_qkv=True),
            mlp=JointGatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
            dropout=self.resid_pdrop,
        )


FAMILY = Phi3
