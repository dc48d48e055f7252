"""Command R7B and Command A: only the layers with a window have rotary positions."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, slides_at
from trainplan_service.core.models.families.cohere import Cohere
from trainplan_service.core.models.keys import count, list_of, one_of, window_size
from trainplan_service.core.models.parts.mixers import SelfAttention


class Cohere2(Cohere):
    model_type = "cohere2"

    sliding_window: int | None = window_size(4096)
    sliding_window_pattern: int = count(4)
    layer_types: tuple[str, ...] = list_of(one_of(SLIDING_OR_FULL))
    use_qk_norm = False

    def window(self) -> int | None:
        return self.sliding_window or None

    def mixer_at(self, index: int) -> SelfAttention:
        if slides_at(self.layer_types, index, self.sliding_window_pattern):
            return super().mixer_at(index)._replace(window=self.window())
        return super().mixer_at(index)._replace(rotates="none")


FAMILY = Cohere2
