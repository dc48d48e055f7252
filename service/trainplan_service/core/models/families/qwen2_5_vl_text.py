"""The text model of Qwen2.5-VL: Qwen2's layers."""

from trainplan_service.core.models.families.qwen2_vl_text import Qwen2VlText


class Qwen25VlText(Qwen2VlText):
    model_type = "qwen2_5_vl_text"


FAMILY = Qwen25VlText
