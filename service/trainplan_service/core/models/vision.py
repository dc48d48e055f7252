"""The part of a vision-language model that sees: a tower, and the projector into the text model."""

from typing import NamedTuple

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.towers import VisionTower
from trainplan_service.core.models.wrappers import Wrapper


class Vision(NamedTuple):
    wrapper: Wrapper
    tower: VisionTower | None

    def parameters(self, text_width: int) -> int:
        """With those of any tower for sound."""
        count = self.wrapper.audio_parameters(text_width)
        if self.tower:
            count += self.tower.parameters() + self.wrapper.projector_parameters(self.tower.output_width, text_width)
        return count

    def join(self, g: Graph, embedded: Tensor) -> Tensor:
        """With no image, nothing runs here and no weight gets a gradient."""
        return g.apply_in_place(g.vector(self.parameters(embedded.width), trained=False), embedded)
