"""The text model of Qwen3-VL: Qwen3's layers."""

from trainplan_service.core.models.families.qwen3 import Qwen3
from trainplan_service.core.models.keys import positions


class Qwen3VlText(Qwen3):
    model_type = "qwen3_vl_text"
    tasks = ("causal_lm",)

    max_position_embeddings: int = positions(128000)
    use_sliding_window = False


FAMILY = Qwen3VlText
