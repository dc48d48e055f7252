"""Arcee's AFM: Llama with an ungated MLP."""

from trainplan_service.core.models.decoder import Layer
from trainplan_service.core.models.families.llama import Llama
from trainplan_service.core.models.keys import choice, positions, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.mlps import PlainMlp


class Arcee(Llama):
    model_type = "arcee"

    hidden_size: int = size(2560)
    intermediate_size: int = size(18432)
    max_position_embeddings: int = positions(4096)
    hidden_act: str = choice("relu2", ACTIVATIONS)

    def layer(self, index: int) -> Layer:
        return super().layer(index)._replace(mlp=PlainMlp(self.intermediate_size, self.hidden_act, bias=self.mlp_bias))


FAMILY = Arcee
