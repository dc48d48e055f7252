"""Qwen 1.5, 2 and 2.5: biases on queries, keys and values."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, Layer, LlamaLike, type_at
from trainplan_service.core.models.keys import (
    count,
    flag,
    layer_count,
    list_of,
    one_of,
    optional,
    positions,
    size,
    window_size,
)
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class Qwen(LlamaLike):
    """The keys that every Qwen has."""

    vocab_size: int = size(151936)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(32768)
    sliding_window: int | None = window_size(4096)
    use_sliding_window: bool = flag(False)

    def window(self) -> int | None:
        if self.use_sliding_window:
            return self.sliding_window or None
        return None


class Qwen2(Qwen):
    model_type = "qwen2"

    hidden_size: int = size(4096)
    intermediate_size: int = size(22016)
    num_hidden_layers: int = layer_count(32)
    num_key_value_heads: int | None = optional(32)
    max_window_layers: int = count(28, least=0)
    layer_types: tuple[str, ...] = list_of(one_of(SLIDING_OR_FULL))

    def window_at(self, index: int) -> int | None:
        if self.layer_types:
            slides = type_at(self.layer_types, index) == "sliding_attention"
        else:
            slides = index >= self.max_window_layers
        return self.window() if slides else None

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window_at(index), qkv_bias=True),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
        )


FAMILY = Qwen2
