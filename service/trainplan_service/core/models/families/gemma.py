"""Gemma 1, 2 and 3."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, Layer, LlamaLike, type_at
from trainplan_service.core.models.family import Caveat
from trainplan_service.core.models.keys import (
    cap,
    choice,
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


class SlidingGemma(Gemma):
    """What Gemma 2 and 3 share: a sliding window in most layers, and a norm after each branch too."""

    hidden_size: int = size(2304)
    intermediate_size: int = size(9216)
    num_hidden_layers: int = layer_count(26)
    num_attention_heads: int = size(8)
    num_key_value_heads: int | None = optional(4)
    sliding_window: int | None = window_size(4096)
    layer_types: tuple[str, ...] = list_of(one_of(SLIDING_OR_FULL))
    sliding_window_pattern: int  # One layer in this many has no window.

    def window(self) -> int | None:
        return self.sliding_window or None

    def mixer_at(self, index: int) -> SelfAttention:
        if self.layer_types:
            slides = type_at(self.layer_types, index) == "sliding_attention"
        else:
            slides = (index + 1) % self.sliding_window_pattern != 0
        window = self.window() if slides else None
        return SelfAttention(self.head_sizes(), self.attention_dropout, window=window, bias=self.attention_bias)

    def layer(self, index: int) -> Layer:
        mlp = GatedMlp(self.intermediate_size, self.hidden_act)
        return Layer(mixer=self.mixer_at(index), mlp=mlp, norm=gemma_norm, norm_after=True)


class Gemma2(SlidingGemma):
    model_type = "gemma2"
    attention = ("eager", "sdpa", "flash_attention")
    attention_caveat = Caveat(
        "sdpa",
        "Gemma 2 runs on SDPA without the cap on its attention scores, and only in older releases of transformers. "
        "5.27 refuses it; set job.attention to eager there.",
    )

    sliding_window_pattern = 2
    attn_logit_softcapping: float | None = cap(50.0)
    final_logit_softcapping: float | None = cap(30.0)

    def mixer_at(self, index: int) -> SelfAttention:
        return super().mixer_at(index)._replace(capped=bool(self.attn_logit_softcapping))


class Gemma3(SlidingGemma):
    model_type = "gemma3_text"

    vocab_size: int = size(262208)
    max_position_embeddings: int = positions(131072)
    sliding_window_pattern: int = count(6)
    final_logit_softcapping: float | None = cap(None)

    def mixer_at(self, index: int) -> SelfAttention:
        return super().mixer_at(index)._replace(head_norm=gemma_norm)
