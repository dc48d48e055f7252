"""The text model of Qwen2-VL: Qwen2's layers."""

from trainplan_service.core.models.families.qwen2 import Qwen2
from trainplan_service.core.models.keys import count, layer_count, optional, size


class Qwen2VlText(Qwen2):
    model_type = "qwen2_vl_text"
    tasks = ("causal_lm",)

    vocab_size: int = size(152064)
    hidden_size: int = size(8192)
    intermediate_size: int = size(29568)
    num_hidden_layers: int = layer_count(80)
    num_attention_heads: int = size(64)
    num_key_value_heads: int | None = optional(8)
    max_window_layers: int = count(80, least=0)


FAMILY = Qwen2VlText
