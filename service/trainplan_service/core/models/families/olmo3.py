"""OLMo 3: OLMo 2, with a window in three layers of four."""

from trainplan_service.core.models.decoder import SLIDING_OR_FULL, Layer, slides_at
from trainplan_service.core.models.families.olmo2 import Olmo2
from trainplan_service.core.models.keys import list_of, one_of, window_size


class Olmo3(Olmo2):
    model_type = "olmo3"

    sliding_window: int | None = window_size(4096)
    layer_types: tuple[str, ...] = list_of(one_of(SLIDING_OR_FULL))

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        window = self.window() if slides_at(self.layer_types, index, pattern=4) else None
        return super().layer(index)._replace(mixer=self.mixer()._replace(window=window))


FAMILY = Olmo3
