"""The part of a vision-language model that sees: a tower, and the projector into the text model."""

from typing import NamedTuple

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.towers import VisionTower
from trainplan_service.core.models.wrappers import Wrapper


class Vision(NamedTuple):
    wrapper: Wrapper
    tower: VisionTower

    def join(self, g: Graph, embedded: Tensor) -> Tensor:
        """With no image, nothing runs here and no weight gets a gradient."""
        projector = self.wrapper.projector_parameters(self.tower.hidden_size, embedded.width)
        return g.apply_in_place(g.vector(self.tower.parameters() + projector, trained=False), embedded)
