"""Gemma 2: a window in every second layer, and soft caps on scores and logits."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, Layer, slides_at
from trainplan_service.core.models.families.gemma import Gemma
from trainplan_service.core.models.family import Caveat
from trainplan_service.core.models.keys import cap, layer_count, list_of, one_of, optional, size, window_size
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import gemma_norm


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
        window = self.window() if slides_at(self.layer_types, index, self.sliding_window_pattern) else None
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


FAMILY = Gemma2
